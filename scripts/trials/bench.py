"""What the trials share: scenes for the installed release, batches, and the tally."""

import os
import re
import resource
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from fixtures.zoo import build, load_config, names
from gpudoctor import machine
from gpudoctor.check import Options
from gpudoctor.check.gather import Gatherer
from gpudoctor.command import parse_command
from gpudoctor.core.spec import Spec
from gpudoctor.diagnosis.scene import Scene
from gpudoctor.proof import load
from gpudoctor.proof.types import ProofOptions

K = TypeVar("K")
Event = dict[str, Any]

SECONDS = 7200


class Bench:
    def __init__(self, python: str, folder: Path, only: str) -> None:
        self.python, self.folder, self._only = python, folder, only
        packages = machine.probe_stack(python).packages
        self.engine = "vllm" if packages.get("vllm") else "sglang"
        self.version = packages.get(self.engine)
        if self.version is None:
            raise SystemExit(f"{python} has neither vLLM nor SGLang")
        self.pinned = f"{self.engine}=={self.version}"
        self._tally: Counter[str] = Counter()
        self._events: list[Event] = []
        self._start = _cpu_seconds()

    def wants(self, name: str) -> bool:
        return re.search(self._only, name) is not None

    def zoo(self) -> list[str]:
        return [name for name in names() if self.wants(name)]

    def families(self) -> list[str]:
        """The first model of each architecture and quantisation."""
        specs = {name: Spec.from_config(load_config(name)) for name in reversed(self.zoo())}
        return list({(s.model_type, s.quant_method): name for name, s in specs.items()}.values())

    def place(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def scene(self, spec: dict[str, Any], *flags: str, gpus: str = "H100 80GB HBM3:8") -> Scene:
        gatherer = Gatherer(Options(gpu=gpus, engine=self.pinned), None)
        folder = build(spec, self.place() / "model")
        return gatherer.scene(parse_command([self.engine, "serve", str(folder), *flags]), None)

    def rehearse(
        self, scenes: Mapping[K, Scene], *, until: str = "load"
    ) -> Iterator[tuple[K, Event]]:
        options = ProofOptions(self.python, timeout=SECONDS)
        for scene in scenes.values():
            supply_remote_code(scene)
        for keys in _batches(scenes):
            events = load.rehearse_all([scenes[key] for key in keys], options, until=until)
            self._events += events
            yield from zip(keys, events, strict=True)

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Count the child processes of one command, where no probe reports on itself."""
        start = _cpu_seconds()
        yield
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
        self._events.append({"cpu_seconds": _cpu_seconds() - start, "peak_mib": peak})

    def count(self, outcome: str, line: str = "") -> None:
        """An outcome in capitals is a disagreement."""
        self._tally[outcome] += 1
        if line:
            print(f"{outcome}: {line.replace(str(self.folder), '')[:420]}", flush=True)

    def finish(self) -> int:
        counts = ", ".join(f"{number} {outcome}" for outcome, number in self._tally.most_common())
        seconds = sorted(event.get("cpu_seconds", 0) for event in self._events) or [0]
        peak = max((event.get("peak_mib", 0) for event in self._events), default=0)
        print(
            f"-- {counts or 'nothing to try'}; {_cpu_seconds() - self._start:.0f} CPU s; "
            f"a command takes {seconds[len(seconds) // 2]:.1f} s (median), {seconds[-1]:.1f} s at "
            f"most; peak {peak} MiB",
            flush=True,
        )
        return sum(number for outcome, number in self._tally.items() if outcome.isupper())


def _cpu_seconds() -> float:
    """With the children's: unlike the clock, it means the same on a busy machine."""
    return sum(os.times()[:4])


def supply_remote_code(scene: Scene) -> None:
    """A zoo model's own code only raises. For a command that trusts it, write a config class."""
    model, launch = scene.model, scene.need_launch()
    if model and model.folder and model.config and launch.trust_remote_code:
        module, _, name = model.config.get("auto_map", {}).get("AutoConfig", "").rpartition(".")
        if module:
            Path(model.folder, f"{module}.py").write_text(
                "from transformers import PretrainedConfig\n"
                f"class {name}(PretrainedConfig):\n"
                f"    model_type = {model.config['model_type']!r}\n"
            )


def _batches(scenes: Mapping[K, Scene]) -> Iterable[list[K]]:
    """Commands can share an import of the engine if it would see the same."""
    alike = defaultdict(list)
    for key, scene in scenes.items():
        variables = {k: v for k, v in scene.view.env.items() if not k.startswith("CUDA_")}
        devices = [device.arch for device in scene.view.devices or ()]
        alike[repr((load.entry(load.subject(scene)[0]), variables, devices))].append(key)
    return alike.values()
