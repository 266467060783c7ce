"""Whether the engine can get at the model at all."""

import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath

from gpudoctor.command.images import parse_image
from gpudoctor.diagnosis.findings import Cause, Finding, Fix, finding, manual, undecided
from gpudoctor.diagnosis.rule import Example, rule
from gpudoctor.diagnosis.rules.model.subjects import error_if, may_be, near_names
from gpudoctor.diagnosis.scene import Scene
from gpudoctor.engines.launch import MODEL_FLAGS
from gpudoctor.memory.settings import hidden
from gpudoctor.model.hub_cache import TOKEN_VARIABLES, offline, switched_on
from gpudoctor.model.types import Model

_FOLLOWING: tuple[Cause, ...] = ("checkpoint-incomplete", "tokenizer")


def _references(scene: Scene) -> Iterator[tuple[str, Model]]:
    launch = scene.need_launch()
    named = {path: f"the adapter {name}" for name, path in launch.adapters.items()}
    draft = launch.speculation
    if draft and {draft.method, draft.model}.isdisjoint({"ngram", "[ngram]", "suffix", "mtp"}):
        named[draft.model or ""] = "the draft model"
    named |= {launch.tokenizer or "": "the tokenizer", launch.model or "": "the model"}
    for reference, role in reversed(named.items()):
        if model := scene.checkpoints.get(reference):
            yield role, model


def _surely_absent(scene: Scene, model: Model) -> bool:
    """What is absent or refused here may be at hand on another machine, or inside an image."""
    launch, sandbox, command = scene.need_launch(), scene.sandbox, scene.command
    if model.hub_id and _maybe_not_the_hubs(scene, model):
        return False
    if model.reference == launch.model and hidden(launch, *MODEL_FLAGS):
        return False
    # A wrapper such as ssh may lead elsewhere, and an earlier command may fetch the model.
    direct = command is not None and not (command.opaque or command.scripted)
    here = scene.live and direct and not sandbox.runner
    if model.reason == "path":
        same_path = sandbox.host_path(model.reference) == model.reference
        in_image = sandbox.runner == "apptainer" and same_path
        return direct and ((scene.live and not in_image) or bool(model.nearby))
    if model.reason == "repository":
        private = _brings_token(scene) and not _asked_as_the_engine(scene)
        return not private and (here or "/" in model.reference or bool(model.nearby))
    if model.reason in ("offline", "refused"):
        return here and not launch.value("--download-dir")
    return model.reason in ("file", "revision")


def _maybe_not_the_hubs(scene: Scene, model: Model) -> bool:
    """The engine may look on ModelScope, or find `a/b` in a folder mounted where it starts."""
    first = model.reference.partition("/")[0]
    mounted = any(PurePosixPath(mount.target).name == first for mount in scene.sandbox.mounts)
    return mounted or switched_on(scene.view.env, "VLLM_USE_MODELSCOPE", "SGLANG_USE_MODELSCOPE")


def _brings_token(scene: Scene) -> bool:
    """Whether the launch hands the engine a token, which may not be the one that we used."""
    sandbox = scene.sandbox
    named = {*sandbox.passed_env, *sandbox.unknown_env, *scene.view.env}
    return bool(named.intersection(TOKEN_VARIABLES) or scene.need_launch().given.get("--hf-token"))


def _asked_as_the_engine(scene: Scene) -> bool:
    """Whether the Hub was asked with the token that the engine will have."""
    if scene.need_launch().given.get("--hf-token"):
        return False
    sandbox = scene.sandbox
    shared = not sandbox.runner or not sandbox.passed_env.isdisjoint(TOKEN_VARIABLES)
    return any(map(sandbox.env.get, TOKEN_VARIABLES)) or (scene.live and shared)


def _ways_to_find(scene: Scene, model: Model) -> Iterator[Fix]:
    yield from near_names(model)
    if model.reason == "offline":
        yield manual(f"download it first: hf download {model.hub_id}, or unset HF_HUB_OFFLINE")
    elif model.reason == "revision":
        yield manual("name a branch, tag or commit of the repository, or leave out --revision")
    elif model.reason in ("repository", "refused"):
        yield manual("check the name; for a private repository set HF_TOKEN")
    elif model.reason == "hub":
        yield manual("try again, or download the model and name its folder")
    elif not model.nearby and (model.reason == "elsewhere" or not scene.live):
        yield manual(f"say what it is: --model-map {shlex.quote(model.reference)}=HUB_ID")


@rule(
    "model-not-found",
    "model-not-found",
    fails=Example("vllm serve acme/no-such-model"),
    passes=Example(model={"downloaded": False}),
)
def model_not_found(scene: Scene) -> Iterator[Finding]:
    """The model must be a folder, a GGUF file or a repository on the Hub.

    The engine reads a path that does not exist as the name of a repository, so it prints "Repo id
    must be in the form 'repo_name' or 'namespace/repo_name'". The same holds for a draft model, a
    separate tokenizer and an adapter. A Hub that is slow, throttling or out of reach makes the
    verdict `unknown` and is never an error. So does a path on another machine, or one that an
    earlier command of the script may make.
    """
    launch = scene.need_launch()
    for role, model in _references(scene):
        if model.status == "found" and model.reason == "hub" and role != "the tokenizer":
            yield finding("warning", f"the tensors of {role} were not checked: {model.detail}")
        if model.status in ("found", "gated"):
            continue
        fixes = tuple(_ways_to_find(scene, model))
        lazy = role.startswith("the adapter") and may_be(launch, vllm="<0.7")
        if _surely_absent(scene, model):
            message = f"{role} cannot be found: {model.detail}"
            yield finding("warning" if lazy else "error", message, *fixes)
        elif role.startswith("the adapter") or role == "the tokenizer":
            yield finding("warning", f"{role} was not checked: {model.detail}", *fixes)
        else:
            yield undecided(f"{role} could not be read: {model.detail}", *fixes)


@rule(
    "model-offline",
    "model-not-found",
    fails=Example(
        "docker run -e HF_HUB_OFFLINE=1 vllm/vllm-openai {model}", model={"downloaded": False}
    ),
    passes=Example("docker run vllm/vllm-openai {model}", model={"downloaded": False}),
)
def model_offline(scene: Scene) -> Iterator[Finding]:
    """In offline mode a Hub id must already be in the cache that the engine sees.

    A container starts with an empty cache unless the host's is mounted. The engine prints "Cannot
    find the requested files in the disk cache and outgoing traffic has been disabled".
    """
    scene.need_launch()
    sandbox, model = scene.sandbox, scene.model
    if not model or not model.hub_id or model.status != "found" or not offline(scene.view.env):
        return
    if sandbox.runner in ("docker", "podman") and not sandbox.mounts:
        yield finding(
            error_if(parse_image(sandbox.image or "").published),
            f"offline mode is on, and no cache that holds {model.hub_id} is mounted",
            manual("add -v ~/.cache/huggingface:/root/.cache/huggingface, or go online"),
        )
    elif not scene.live or (sandbox.runner and not model.folder):
        yield finding(
            "warning",
            f"offline mode is on, so {model.hub_id} must already be in the engine's cache",
            manual(f"on that machine: hf download {model.hub_id}"),
        )


@rule(
    "model-gated",
    "model-gated",
    fails=Example("vllm serve acme/gated"),
    passes=Example(model={"downloaded": False}),
    hides=_FOLLOWING,
)
def model_gated(scene: Scene) -> Iterator[Finding]:
    """A gated or private repository needs a token that has access to it.

    The engine prints "Cannot access gated repo" or "401 Client Error". A container does not see
    the shell's HF_TOKEN, nor the token that `hf auth login` stored, unless it is passed in.
    """
    sandbox = scene.sandbox
    for role, model in _references(scene):
        accept = manual(
            f"ask for access at huggingface.co/{model.hub_id}, and set HF_TOKEN to a token "
            "of that account"
        )
        message = f"{role} cannot be downloaded: {model.detail}"
        mounted = any("huggingface" in m.target or "cache" in m.target for m in sandbox.mounts)
        brings = _brings_token(scene) or mounted
        if model.status == "gated":
            if (brings and not _asked_as_the_engine(scene)) or _maybe_not_the_hubs(scene, model):
                yield undecided(message, manual("set HF_TOKEN for this check too"))
            else:
                yield finding("error", message, accept)
        elif model.reason == "token" and _asked_as_the_engine(scene):
            yield finding("warning", model.detail, manual("renew HF_TOKEN, or unset it"))
        elif model.restricted and sandbox.runner in ("docker", "podman") and not brings:
            yield finding(
                "warning" if sandbox.mounts else "error",
                f"{model.hub_id} needs a token, and the container is given none",
                manual("export HF_TOKEN, and add -e HF_TOKEN"),
            )
