"""What the proofs need of a model's files: a download, or a stand-in folder without weights."""

import os
from pathlib import Path, PurePosixPath

from gpudoctor.base.text import shorten
from gpudoctor.base.units import MIB, gib
from gpudoctor.diagnosis.scene import Scene
from gpudoctor.model import hub_cache
from gpudoctor.model.hub import DEFAULT_ENDPOINT, Repository
from gpudoctor.model.sources import Folder, Source, Unavailable
from gpudoctor.model.types import Model
from gpudoctor.proof.child import CannotRun, progress, share

SMALL_SUFFIXES = (".json", ".txt", ".model", ".jinja", ".tiktoken", ".yaml", ".spm")
LARGEST_FILE = 100 * MIB  # also the limit of a safetensors header


def download(model: Model, scene: Scene) -> Path:
    """Fetch the config, tokenizer and weights into the Hub cache, with its progress bar."""
    from huggingface_hub import snapshot_download

    env = scene.hub_settings(os.environ)
    wanted = [
        *model.weight_files,
        *(n for n in model.files if n.endswith(".json") and "/" not in n),
    ]
    progress(f"downloading {model.hub_id} ({gib(model.download_bytes)})")
    try:
        folder = snapshot_download(
            str(model.hub_id),
            revision=model.revision,
            allow_patterns=wanted,
            endpoint=env.get("HF_ENDPOINT"),
            token=hub_cache.token(env),
            cache_dir=hub_cache.root(env),
        )
    except Exception as error:  # the errors are those of whichever HTTP library this release uses
        reason = shorten(" ".join(str(error).split()), 200)
        raise CannotRun(f"{model.hub_id} could not be downloaded: {reason}") from error
    return Path(folder)


def folders_behind(folder: Path | None) -> list[Path]:
    """What a container must have mounted to read `folder`, whose files may be links elsewhere."""
    if folder is None:
        return []
    real = folder.resolve()
    return sorted({real, *(file.resolve().parent for file in real.iterdir() if file.is_file())})


def stand_in(model: Model, scene: Scene, root: Path, *, headers: bool) -> Path:
    """A folder under `root` with the model's small files, and perhaps its safetensors headers.

    It keeps the model's name, from which an engine may guess at its kind. The model's own code is
    left behind unless the command trusts it.
    """
    folder = root / ("--".join(PurePosixPath(model.reference).parts[-2:]).lstrip("/.-") or "model")
    folder.mkdir(parents=True, exist_ok=True)
    trusted = scene.need_launch().trust_remote_code

    def copy(name: str) -> None:
        size = source.files[name]
        if name.endswith(".safetensors"):
            size = min(size, 8 + int.from_bytes(source.read(name, 0, 8), "little"))
        if size <= LARGEST_FILE:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(source.read(name, 0, size))

    try:
        source = _source(model, scene)
        list(source.each(copy, [name for name in source.files if _wanted(name, trusted, headers)]))
    except Unavailable as trouble:
        raise CannotRun(f"the model's files could not be fetched: {trouble}") from trouble
    for path in (root, *root.rglob("*")):
        share(path)
    return folder


def _source(model: Model, scene: Scene) -> Source:
    if model.folder and not model.download_bytes:
        folder = Folder(Path(model.folder))
        for file in folder.path.glob("*/config.json"):  # a sentence embedder's pooling, say
            folder.size(str(file.relative_to(folder.path)))
        return folder
    env = scene.hub_settings(os.environ)
    endpoint = env.get("HF_ENDPOINT") or DEFAULT_ENDPOINT
    return Repository(str(model.hub_id), model.revision, endpoint, hub_cache.token(env))


def _wanted(name: str, trusted: bool, headers: bool) -> bool:
    if name.startswith("/") or ".." in name.split("/"):
        return False
    if name.endswith((".safetensors", ".index.json")):
        return headers
    if name.endswith(".py"):
        return trusted
    return name.endswith(SMALL_SUFFIXES) or name.startswith("tokenizer.model")
