"""Bring a machine file as a person wrote it to the schema's spelling.

Mistakes raise ValueError, with the place in the file.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

from packaging.utils import canonicalize_name

from gpudoctor.base.errors import did_you_mean
from gpudoctor.machine.schema import MAX_GPUS, Gpu, Machine, MigInstance, Process

_WORDS = ("vendor", "compute_mode", "container", "fabric_manager", "kfd", "nvidia_devices")
_MAY_BE_ABSENT = ("nvidia_driver", "nvidia_library", "cuda_compat")
_VERSIONS = (*_MAY_BE_ABSENT, "rocm", "python")
_TEXTS = ("name", "uuid", "pci", "profile", "link_group", "node")
_LISTS = ("container_runtimes", "ports_in_use", "cdi_devices")
_CPU_NAMES = {"amd64": "x86_64", "x64": "x86_64", "arm64": "aarch64"}
_UNIT_MIB = {"k": 1 / 1024, "m": 1, "g": 1024, "t": 1024 * 1024}
_SIZE = r"(\d{1,3}(?:[, \u00a0\u202f]\d{3})+|\d+(?:\.\d+)?)\s*(?:([kmgt])i?b?)?"


def machine_fields(data: Any) -> dict[str, Any]:
    fields = _fields(data, Machine.model_fields, "")
    if "gpus" in fields:
        listed = enumerate(_items(fields["gpus"], "gpus"))
        fields["gpus"] = [card for i, gpu in listed for card in _cards(gpu, f"gpus[{i}].")]
        if len(fields["gpus"]) > MAX_GPUS:
            raise ValueError(f"gpus: more than the limit of {MAX_GPUS} cards")
    tables: dict[str, tuple[Callable[[str], str], Callable[[Any], Any]]] = {
        "env": (_name, _variable),
        "image_env": (_name, _variable),
        "interfaces": (str, _listed),
        "packages": (canonicalize_name, lambda v: None if v in (None, False) else _version(v)),
        "builds": (canonicalize_name, _build),
        "kernel_archs": (canonicalize_name, lambda v: [_target(t) for t in _listed(v)]),
        "links": (canonicalize_name, _listed),
        "libraries": (str, lambda v: v or False),
        "programs": (str.lower, lambda v: v if isinstance(v, bool) else bool(v) and str(v)),
    }
    for name, (key, value) in tables.items():
        if (table := fields.pop(name, None)) is not None:
            fields[name] = {key(str(k)): value(v) for k, v in _mapping(table, name).items()}
    return fields


def _cards(data: Any, place: str) -> list[dict[str, Any]]:
    fields = _fields(data, (*Gpu.model_fields, "count"), place)
    count = str(fields.pop("count", 1))
    if not re.fullmatch(r"[0-9]{1,4}", count) or not 0 < int(count) <= MAX_GPUS:
        raise ValueError(f"{place}count: {count} is not a whole number from 1 to {MAX_GPUS}")
    if "arch" in fields:
        fields["arch"] = _arch(fields["arch"], place)
    if fields.get("mig") is False:
        del fields["mig"]
    for name, model in (("mig", MigInstance), ("processes", Process)):
        if name in fields:
            rows = enumerate(_items(fields[name], place + name))
            fields[name] = [_fields(v, model.model_fields, f"{place}{name}[{i}].") for i, v in rows]
    # Only the first of several alike can have the UUID and the address that were given.
    others = {key: value for key, value in fields.items() if key not in ("uuid", "pci")}
    return [fields, *[others] * (int(count) - 1)]


def _fields(data: Any, known: Iterable[str], place: str) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for written, value in _mapping(data, place.rstrip(".") or "the file").items():
        key = re.sub(r"[- ]", "_", str(written).strip().lower())
        if key not in known:
            raise ValueError(f"unknown key {place}{written}{did_you_mean(key, known)}")
        if value is None and key in _MAY_BE_ABSENT:
            fields[key] = None
        elif value is not None and (value != "unknown" or key.endswith("fault")):
            fields[key] = _value(key, value, place)
    return fields


def _value(key: str, value: Any, place: str) -> Any:
    if key.endswith(("_mib", "_gib")):
        return _size(key, value, place)
    if key in _VERSIONS:
        return _dotted(value, place + key)
    if key == "device_id" and isinstance(value, int | str):
        return f"{value:#06x}" if isinstance(value, int) else value.lower()
    if key in _LISTS and isinstance(value, int | str):
        return _listed(value)
    if isinstance(value, dict | list):
        return value
    word = re.sub(r"[- ]", "_", str(value).strip().lower())
    if key == "default_runtime" and word in ("nvidia", "amd", "runc"):
        return word
    if key == "cpu_arch":
        return _CPU_NAMES.get(word, word)
    return word if key in _WORDS else str(value) if key in _TEXTS else value


def _size(key: str, value: Any, place: str) -> float:
    """GB is read as GiB: that is what the makers of cards and memory mean by it."""
    match = re.fullmatch(_SIZE, str(value).strip().lower())
    if match is None or len(match[1]) > 30:
        raise ValueError(f"{place}{key}: {value} is not a size, such as 81920 or 80 GiB")
    own = key[-3]
    size = float(re.sub(r"[^\d.]", "", match[1])) * _UNIT_MIB[match[2] or own] / _UNIT_MIB[own]
    return round(size) if own == "m" else size


def _dotted(value: Any, place: str) -> str | None:
    if value is False or str(value).lower() == "none":
        return None
    if not re.match(r"[0-9]", version := _version(value)):
        raise ValueError(f"{place}: {value} is not a version")
    return version


def _version(value: Any) -> str:
    if len(str(value)) > 200:
        raise ValueError(f"{str(value)[:20]}... is too long to be a version")
    return re.sub(r"^(==|v(?=\d))", "", str(value).strip().lower())


def _arch(value: Any, place: str) -> str:
    arch = re.sub(r"(?<=\d)[af]$", "", name) if (name := _target(value))[:2] == "sm" else name
    if arch.startswith(("sm", "gfx")) and not re.fullmatch(r"sm_[0-9]{2,3}|gfx[0-9a-f]{3,4}", arch):
        raise ValueError(f"{place}arch: {value} is not a target, such as sm_90 or gfx942")
    return arch


def _target(value: Any) -> str:
    """Also `SM90`, `9.0`, and `gfx90a:xnack-`."""
    text = str(value).strip().lower().partition(":")[0]
    return re.sub(r"^(?:sm[-_ ]?)?(\d{1,2})\.?(\d[af]?)$", r"sm_\1\2", text)


def _build(value: Any) -> str:
    return re.sub(r"^cu(?:da)? ?(\d+)\.?(\d?)$", r"cu\1\2", str(value).strip().lower())


def _name(key: str) -> str:
    """Between braces, YAML reads `A: 0,1` as two entries."""
    if key.isdecimal():
        raise ValueError(f'{key} is no variable; put a value with commas in quotes, as in "0,1"')
    return key


def _variable(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else re.findall(r"[^\s,;]+", str(value or ""))


def _mapping(value: Any, place: str) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{place} must hold `key: value` pairs")
    return value


def _items(value: Any, place: str) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"{place} must be a list")
    return value
