"""Finds what a model reference names: a folder, a GGUF file, or a repository on the Hub."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from gpudoctor.model import hub_cache
from gpudoctor.model.header import BadFile, refuse_placeholder
from gpudoctor.model.reader import read_model
from gpudoctor.model.sources import Folder, Unavailable
from gpudoctor.model.types import Damage, Model
from gpudoctor.model.weights import POINTER_BYTES

_WORD = r"\w(?:[\w.-]*\w)?"
HUB_ID = re.compile(
    rf"(?P<id>(?:{_WORD}/)?{_WORD})(?::(?P<quant>[\w.-]+)|/(?P<file>.+\.gguf))?", re.A
)
CONFIG_FILES = ("config.json", "params.json", "adapter_config.json")
MAX_NEIGHBOURS = 2000


def load_model(
    reference: str,
    *,
    path: str | None,
    revision: str | None = None,
    env: Mapping[str, str],
    cache: bool = True,
) -> Model:
    """Read a checkpoint's small files and headers, and none of its weights.

    `path` is where `reference` would be on this machine; None if that cannot be seen from here.
    With `cache=False` the Hub's local cache does not count as downloaded. What is wrong with the
    checkpoint is recorded on the result; only a file past our limits raises InputError.
    """
    if path and os.path.isdir(path):  # noqa: PTH112
        return _from_folder(reference, Path(path))
    if path and os.path.isfile(path):  # noqa: PTH113
        return _from_file(reference, Path(path))
    if len(reference) < 400 and (match := HUB_ID.fullmatch(reference)):
        model = Model(reference, "found", hub_id=match["id"], revision=revision)
        model = _from_hub(model, env, cache)
        if model.status == "missing" and model.reason == "repository":
            known = get_close_matches(reference, hub_cache.cached_ids(env), cutoff=0.85)
            return replace(model, nearby=(*_neighbours(reference, path), *known))
        return _as_gguf(model, match["file"] or match["quant"] or "")
    if page := re.match(r"https?://huggingface\.co/([\w.-]+/[\w.-]+)", reference):
        detail = f"{reference} is a web address, and the engine needs the repository's id"
        return Model(reference, "missing", detail, reason="file", nearby=(page[1],))
    if path is None or "://" in reference:
        detail = f"{reference} cannot be read from here"
        return Model(reference, "unreachable", detail, reason="elsewhere")
    nearby = _neighbours(reference, path)
    return Model(reference, "missing", f"{reference} does not exist", reason="path", nearby=nearby)


def _from_folder(reference: str, path: Path) -> Model:
    model = read_model(Model(reference, "found", folder=str(path)), Folder(path))
    if any(name in model.files for name in CONFIG_FILES):
        return model
    inside = (*_checkpoints(path.glob("snapshots/*")), *_checkpoints(path.glob("*")))
    nearby = (f"{reference.rstrip('/')}/{folder.relative_to(path)}" for folder in inside)
    return replace(model, nearby=tuple(nearby))


def _from_file(reference: str, path: Path) -> Model:
    folder = Folder(path.parent)
    start = folder.read(path.name, 0, POINTER_BYTES)
    if path.suffix != ".gguf" and not start.startswith(b"GGUF"):
        nearby = tuple(str(Path(reference).parent) for _ in _checkpoints([path.parent]))
        detail = f"{reference} is a file, and the engine needs the model's folder"
        return Model(reference, "missing", detail, reason="file", nearby=nearby)
    model = Model(reference, "found", folder=str(path.parent), format="gguf")
    try:
        refuse_placeholder(start)
    except BadFile as error:
        model = replace(model, damage=(Damage(path.name, error.harm, str(error)),))
    return replace(model, files={path.name: folder.files[path.name]}, weight_files=(path.name,))


def _as_gguf(model: Model, wanted: str) -> Model:
    """A repository of GGUF files holds many copies of the model, of which one is used."""
    if not wanted or model.status != "found":
        return model
    names = [n for n in model.files if n.endswith(".gguf") and wanted.lower() in n.lower()]
    if not names and not model.folder:
        detail = f"{model.hub_id} has no GGUF file for {wanted}; a branch is named by --revision"
        return replace(model, status="missing", reason="file", detail=detail)
    size = 0 if model.folder else sum(model.files[name] for name in names)
    return replace(
        model, format="gguf", tensors=None, weight_files=tuple(names), download_bytes=size
    )


def _checkpoints(folders: Iterable[Path]) -> list[Path]:
    with suppress(OSError, ValueError):
        some = sorted(islice(folders, MAX_NEIGHBOURS))
        return [path for path in some if any((path / name).is_file() for name in CONFIG_FILES)]
    return []


def _neighbours(reference: str, path: str | None) -> tuple[str, ...]:
    """The checkpoint that an absent folder would be in, or those beside it with a similar name."""
    if not path or Path(path).name != Path(reference).name:
        return ()
    if Path(reference).is_absolute():
        for typed, real in islice(
            zip(Path(reference).parents, Path(path).parents, strict=False), 2
        ):
            if _checkpoints([real]):
                return (str(typed),)
    names = {
        folder.name.lower(): folder.name for folder in _checkpoints(Path(path).parent.glob("*"))
    }
    close = get_close_matches(Path(path).name.lower(), names)
    return tuple(str(Path(reference).with_name(names[name])) for name in close)


def _from_hub(model: Model, env: Mapping[str, str], cache: bool) -> Model:
    hub_id = str(model.hub_id)
    snapshot = hub_cache.snapshot(hub_id, model.revision, env)
    cached = None
    if snapshot:
        # The cache is read as a folder: there, every shard that the index lists must be present.
        cached = read_model(replace(model, hub_id=None, folder=str(snapshot)), Folder(snapshot))
        size = 0 if cache else _weight_bytes(cached, {})
        cached = replace(cached, hub_id=hub_id, download_bytes=size)
        if _complete(cached) or (hub_cache.offline(env) and cache and cached.files):
            return cached
    if hub_cache.offline(env):
        detail = f"{hub_id} is not in the Hub's cache, and offline mode is on"
        return replace(model, status="unreachable", reason="offline", detail=detail)
    try:
        remote = _from_repository(model, env)
    except Unavailable as error:
        if cached and _runnable(cached):
            return cached  # the engine falls back on its cache too
        return replace(model, status=error.status, reason=error.reason, detail=str(error))
    on_disk = cached.files if cached and cache else {}
    return replace(remote, download_bytes=_weight_bytes(remote, on_disk))


def _from_repository(model: Model, env: Mapping[str, str]) -> Model:
    from gpudoctor.model import hub  # a local model need not pay for importing HTTP

    source, refusal = hub.repository(model, env)
    if refusal:
        model = replace(model, reason="token", detail=refusal)
    return read_model(replace(model, restricted=source.restricted), source)


def _runnable(model: Model) -> bool:
    return bool(model.config and model.weight_files and not model.damage)


def _complete(model: Model) -> bool:
    """Whether a cached snapshot holds all that an engine needs, so the Hub need not be asked."""
    vocabulary = {"tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt", "tekken.json"}
    multimodal = model.spec and model.spec.multimodal
    return bool(
        _runnable(model)
        and vocabulary & model.files.keys()
        and (model.chat_template or model.task != "generate")
        and (not multimodal or any("processor_config" in name for name in model.files))
        and ("auto_map" not in (model.config or {}) or any(n.endswith(".py") for n in model.files))
    )


def _weight_bytes(model: Model, on_disk: Mapping[str, int]) -> int:
    return sum(model.files.get(name, 0) for name in model.weight_files if name not in on_disk)
