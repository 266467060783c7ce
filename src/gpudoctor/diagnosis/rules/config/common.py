"""What the rules of this package share."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gpudoctor.command.edits import SetFlag
from gpudoctor.diagnosis.findings import Fix, Severity, manual
from gpudoctor.diagnosis.scene import Needs, NotApplicable, Scene
from gpudoctor.engines import Facts
from gpudoctor.engines.history import Life
from gpudoctor.machine.view import JUDGED_VENDORS, Device


def need_facts(scene: Scene) -> Facts:
    """On another vendor's accelerator the engine has a plugin, whether or not it is listed."""
    facts = scene.facts
    if facts is None:
        raise NotApplicable
    vendor = scene.view.vendor
    if vendor in (*JUDGED_VENDORS, "cpu", None) or facts.foreign_plugins:
        return facts
    return replace(facts, plugins=(*facts.plugins, f"the one for {vendor}"))


def need_gpu(scene: Scene) -> Device:
    """The oldest of the launch's devices."""
    device = min(scene.need_devices(), key=lambda device: device.capability or 0)
    if device.arch is None:
        raise Needs("the GPU's architecture")
    return device


def gpu_name(device: Device) -> str:
    return f"{device.gpu.name} ({device.arch})" if device.gpu.name else str(device.arch)


def in_releases(scene: Scene, specifier: str) -> Severity | None:
    """The severity of a defect of these releases: None outside them, a warning if in doubt."""
    inside = scene.need_release().within(specifier)
    return None if inside is False else "error" if inside else "warning"


def doubt(facts: Facts, section: str) -> list[str]:
    """Evidence that says why a finding which rests on the section is only a warning."""
    if facts.foreign_plugins:
        return [f"a plugin may add it: {', '.join(facts.foreign_plugins)}"]
    if section not in facts.complete:
        return ["judged by the nearest official release, which this build may differ from"]
    return []


def with_life(message: str, life: Life) -> str:
    return f"{message}: {life}" if str(life) else message


def other_release(scene: Scene, life: Life) -> list[Fix]:
    """The fix of changing to a release that has what this one lacks."""
    if not (life.added or life.removed):
        return []
    wanted = f">={life.added}" if life.added else f"<{life.removed}"
    return [install(scene, wanted)]


def install(scene: Scene, wanted: str) -> Fix:
    engine = scene.need_launch().engine
    if scene.sandbox.image:
        return manual(f"use an image with {engine}{wanted}")
    return manual(f"pip install '{engine}{wanted}'")


def set_json(flag: str, value: Mapping[str, Any]) -> SetFlag:
    return SetFlag(flag, (json.dumps(value, separators=(",", ":")),))


def machine(engine: str, release: str, **more: Any) -> dict[str, Any]:
    """An example's machine."""
    return {"packages": {engine: release}, **more}
