"""Drafts that come inside a checkpoint, or beside it in a class of their own."""

from collections.abc import Iterator

from gpudoctor.diagnosis.findings import Finding, finding, manual
from gpudoctor.diagnosis.rule import Example, rule
from gpudoctor.diagnosis.rules.config.common import (
    gpu_name,
    in_releases,
    install,
    machine,
    need_facts,
    need_gpu,
    other_release,
)
from gpudoctor.diagnosis.rules.config.speculative import (
    FLAG,
    amended,
    need_speculation,
    speculating,
    without_speculation,
)
from gpudoctor.diagnosis.scene import Scene, need
from gpudoctor.engines.history import name_life
from gpudoctor.model.types import Model

_DSPARK_MODEL = {"config": {"model_type": "deepseek_v4", "dspark_block_size": 5}}
_DSPARK = speculating('"method": "dspark", "num_speculative_tokens": 5')
_MTP = speculating('"method": "mtp", "num_speculative_tokens": 1')
_DFLASH = speculating('"method": "dflash", "model": "{draft}", "num_speculative_tokens": 7')
_DFLASH2 = {"config": {"architectures": ["DFlash2DraftModel"]}}
_MIXED = {"zoo": "nvidia/Qwen3.6-35B-A3B-NVFP4"}
_WORKSTATION = "RTX PRO 6000 Blackwell Server Edition:4"
# Kernels for quantised experts only, with the releases that refuse them for plain ones.
_PASSED_OVER = {"humming": "<0.25", "marlin": "<0.33", "rdna3": "<0.35", "rdna3_int4_int8": "<0.35"}


@rule(
    "mtp-on-dspark-checkpoint",
    "speculative",
    fails=Example(_MTP, model=_DSPARK_MODEL),
    passes=Example(_DSPARK, model=_DSPARK_MODEL),
)
def mtp_on_dspark_checkpoint(scene: Scene) -> Iterator[Finding]:
    """A checkpoint whose draft is DSpark has no multi-token prediction layer.

    DeepSeek's later V4 checkpoints keep the name `mtp.*` and `num_nextn_predict_layers` for it.
    vLLM's MTP loader stops with a KeyError for `mtp_block.main_norm.weight`.
    """
    speculation = need_speculation(scene)
    if speculation.method != "mtp" or speculation.model:
        return
    if block := scene.need_spec().text.get("dspark_block_size"):
        yield finding(
            "error" if scene.need_launch().engine == "vllm" else "warning",
            "the checkpoint's draft is DSpark, and the method is multi-token prediction",
            without_speculation(scene),
            manual(f"name the method dspark, with {block} tokens"),
            evidence=[f"config.json: dspark_block_size = {block}"],
            about=FLAG,
        )


@rule(
    "dspark-block",
    "speculative",
    fails=Example(
        _DSPARK.replace(": 5", ": 3"), model=_DSPARK_MODEL, machine=machine("vllm", "0.27.1")
    ),
    passes=Example(_DSPARK, model=_DSPARK_MODEL, machine=machine("vllm", "0.27.1")),
)
def dspark_block(scene: Scene) -> Iterator[Finding]:
    """In vLLM 0.26 and 0.27, DSpark must draft at least the block that it was trained on.

    They print `DSpark requires num_speculative_tokens >= dspark_block_size`.
    """
    scene.need_launch("vllm")
    speculation = need_speculation(scene)
    if speculation.method != "dspark" or not (severity := in_releases(scene, ">=0.26,<0.28")):
        return
    spec = (scene.draft and scene.draft.spec) if speculation.model else scene.need_spec()
    block = spec.text.get("dspark_block_size") if spec else None
    if isinstance(block, int) and speculation.tokens and speculation.tokens < block:
        yield finding(
            severity,
            f"DSpark is to draft {speculation.tokens} tokens, and its block is {block}",
            *amended(scene, f"draft {block} tokens", num_speculative_tokens=block),
            about=FLAG,
        )


@rule(
    "dspark-on-workstation-blackwell",
    "speculative",
    fails=Example(
        _DSPARK, gpus=_WORKSTATION, model=_DSPARK_MODEL, machine=machine("vllm", "0.27.1")
    ),
    passes=Example(
        _DSPARK, gpus=_WORKSTATION, model=_DSPARK_MODEL, machine=machine("vllm", "0.28.0")
    ),
)
def dspark_on_workstation_blackwell(scene: Scene) -> Iterator[Finding]:
    """Before vLLM 0.28, DeepSeek-V4's DSpark draft has no attention kernel on sm_120 and sm_121.

    The draft attends to more tokens than the model's own window, and FlashInfer was not compiled
    for that width. Builds for the DGX Spark often patch it in, so they get a warning.
    """
    launch = scene.need_launch("vllm")
    if need_speculation(scene).method != "dspark" or not in_releases(scene, "<0.28"):
        return
    gpu = need_gpu(scene)
    if scene.need_spec().model_type == "deepseek_v4" and (gpu.capability or 0) // 10 == 12:
        yield finding(
            "error" if scene.need_release().official else "warning",
            f"vLLM {launch.release} has no attention kernel for a DSpark draft on {gpu_name(gpu)}",
            without_speculation(scene),
            install(scene, ">=0.28"),
            about=FLAG,
        )


@rule(
    "draft-architecture",
    "architecture-unsupported",
    fails=Example(_DFLASH, draft=_DFLASH2, machine=machine("vllm", "0.27.1")),
    passes=Example(_DFLASH, draft=_DFLASH2, machine=machine("vllm", "0.28.0")),
)
def draft_architecture(scene: Scene) -> Iterator[Finding]:
    """The release must have an implementation of the draft's architecture too.

    vLLM prints `Model architectures [...] are not supported for now`. It renames the classes of
    EAGLE heads and of drafts in the speculators format, so those are not judged.
    """
    scene.need_launch("vllm")
    facts, draft = need_facts(scene), scene.draft
    if need_speculation(scene).method in ("eagle", "eagle3") or not draft or not draft.spec:
        return
    names = draft.spec.architectures
    if not names or "speculators_config" in (draft.config or {}):
        return
    if any(name in facts["architectures"] for name in names):
        return
    if (life := name_life(facts, "architectures", names[0])).added:
        yield finding(
            facts.severity("architectures"),
            f"{facts} has no implementation of the draft's {names[0]}: {life}",
            *other_release(scene, life),
            without_speculation(scene),
            about=FLAG,
        )


def _plain_draft_experts(model: Model) -> bool:
    """Whether the prediction layer has experts, and stores them in 16 bits."""
    spec, tensors = model.spec, model.tensors or ()
    own = f".layers.{len(spec.layers) if spec else -1}."
    dtypes = {
        tensor.dtype
        for tensor in tensors
        if ".experts." in tensor.name and (tensor.name.startswith("mtp.") or own in tensor.name)
    }
    return bool(dtypes) and dtypes <= {"BF16", "F16"}


@rule(
    "draft-moe-backend",
    "speculative",
    fails=Example(f"{_MTP} --moe-backend marlin", model=_MIXED, machine=machine("vllm", "0.27.1")),
    passes=Example(f"{_MTP} --moe-backend marlin", model=_MIXED),
)
def draft_moe_backend(scene: Scene) -> Iterator[Finding]:
    """`--moe-backend` also runs the prediction layer's experts, which are often unquantised.

    vLLM prints `moe_backend='marlin' is not supported for unquantized MoE`. The draft can be
    given a `moe_backend` of its own in `--speculative-config`.
    """
    launch, speculation = scene.need_launch("vllm"), need_speculation(scene)
    forced = speculation.options.get("moe_backend") or launch.given.get("--moe-backend")
    backend = str(forced or "auto").lower().replace("-", "_")
    if speculation.method != "mtp" or speculation.model or backend == "auto":
        return
    takes = need_facts(scene)["moe_backends"].get("unquantized")
    if not takes or backend in takes or not scene.need_spec().quant_method:
        return
    severity = in_releases(scene, _PASSED_OVER.get(backend, ">=0.17"))
    need(scene.need_model().tensors, "the tensor headers")
    plain = scene.need_model().derive(_plain_draft_experts)
    if severity and plain:
        yield finding(
            severity,
            f"{backend} has no kernel for the unquantised experts of the prediction layer",
            *amended(scene, "run the draft's experts with Triton", moe_backend="triton"),
            without_speculation(scene),
            about="--moe-backend",
        )
