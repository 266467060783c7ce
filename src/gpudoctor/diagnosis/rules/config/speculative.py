"""Speculative decoding: the method against the release, and the draft against the model."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from gpudoctor.command.edits import DropFlag, Edit
from gpudoctor.core.spec import Spec
from gpudoctor.diagnosis.findings import Finding, Fix, finding, manual, safe, tradeoff
from gpudoctor.diagnosis.rule import Example, rule
from gpudoctor.diagnosis.rules.config.common import (
    doubt,
    in_releases,
    install,
    machine,
    need_facts,
    other_release,
    set_json,
    with_life,
)
from gpudoctor.diagnosis.scene import NotApplicable, Scene, need
from gpudoctor.engines.history import life
from gpudoctor.engines.launch import Speculation
from gpudoctor.engines.runtime import near

FLAG = "--speculative-config"
_NAMES_DRAFT = re.compile(r"--spec(ulative)?-(config|method|model|draft-model-path)$")
_SAME = {"zoo": "Qwen/Qwen2.5-0.5B-Instruct"}


def speculating(settings: str) -> str:
    return f"vllm serve {{model}} {FLAG} '{{{settings}}}'"


_WITH_DRAFT = speculating('"model": "{draft}", "num_speculative_tokens": 3')
_NGRAM = Example(speculating('"method": "ngram", "num_speculative_tokens": 3'))


def need_speculation(scene: Scene) -> Speculation:
    launch = scene.need_launch("vllm", "sglang")
    if (speculation := launch.speculation) is None:
        raise NotApplicable
    scene.need_readable(*filter(_NAMES_DRAFT.match, launch.unknown))
    return speculation


def without_speculation(scene: Scene) -> Fix:
    given = scene.need_launch().given
    edits: list[Edit] = [
        DropFlag(f) for f in given if re.search("speculative|^--spec-|^--ngram-", f)
    ]
    return tradeoff("leave out speculation (decoding is slower)", *edits)


def amended(scene: Scene, text: str, **settings: Any) -> list[Fix]:
    given: Mapping[str, Any] = scene.need_launch().mapping(FLAG)
    return [safe(text, set_json(FLAG, {**given, **settings}))] if given else []


def _draft(scene: Scene) -> Spec:
    return need(scene.draft.spec if scene.draft else None, "the draft's dimensions")


def has_mtp(scene: Scene) -> bool:
    spec = scene.need_spec()
    marks = (
        value for key, value in {**spec.config, **spec.text}.items() if re.search("mtp|nextn", key)
    )
    if spec.draft_layers or any(marks):
        return True
    return any(
        "mtp" in tensor.name for tensor in need(scene.need_model().tensors, "the tensor headers")
    )


def _is_ordinary(scene: Scene, speculation: Speculation) -> bool:
    """Whether the draft is a whole language model, not a head that reads the target's states."""
    if speculation.method == "draft_model" or not speculation.model:
        return speculation.method == "draft_model"
    if speculation.method:
        return False
    draft = _draft(scene)
    heads = re.search(
        "(?i)eagle|medusa|speculator|mtp|draft|assistant",
        " ".join((draft.model_type, *draft.architectures)),
    )
    return not heads and len(draft.layers) > 1 and not draft.draft_layers


@rule(
    "speculation-method",
    "speculative",
    fails=Example(_WITH_DRAFT, draft=_SAME, machine=machine("vllm", "0.13.0")),
    passes=Example(_WITH_DRAFT, draft=_SAME),
)
def speculation_method(scene: Scene) -> Iterator[Finding]:
    """The release must have the speculation method.

    Ordinary draft models left vLLM with the V0 engine in 0.10 and came back in 0.15. In between it
    prints `Speculative decoding with draft model is not supported yet`. EAGLE-3 was long limited
    to a list of families.
    """
    launch, speculation, facts = (
        scene.need_launch("vllm"),
        need_speculation(scene),
        need_facts(scene),
    )
    method, known = (
        speculation.options.get("method"),
        facts["configs"].get("SpeculativeConfig.method"),
    )
    if method and known and method not in known and near(launch, ">=0.10"):
        its_life = life(
            facts,
            "configs",
            lambda name, names: name == "SpeculativeConfig.method" and method in (names or ()),
        )
        twin = next(
            (
                name
                for name in ("mtp", "deepseek_mtp")
                if name in known and speculation.method == "mtp"
            ),
            None,
        )
        yield finding(
            facts.severity("configs"),
            with_life(f"{facts} has no speculation method {method!r}", its_life),
            *(amended(scene, f"call it {twin}", method=twin) if twin else []),
            without_speculation(scene),
            *other_release(scene, its_life),
            evidence=doubt(facts, "configs"),
            about=FLAG,
        )
    elif method == "eagle3" and (families := facts["eagle3_targets"]):
        family = str(scene.need_spec().text.get("model_type", scene.need_spec().model_type))
        if not any(part in family for part in families):
            message = f"{facts} has EAGLE-3 only for {', '.join(families)} models, not {family}"
            yield finding(
                facts.severity("eagle3_targets"), message, without_speculation(scene), about=FLAG
            )
    elif (severity := in_releases(scene, ">=0.10,<0.15")) and _is_ordinary(scene, speculation):
        tokens = speculation.tokens or 5
        ngram = set_json(
            FLAG, {"method": "ngram", "num_speculative_tokens": tokens, "prompt_lookup_max": 4}
        )
        yield finding(
            severity,
            f"{facts} cannot speculate with an ordinary draft model",
            tradeoff(
                "draft from n-grams of the prompt (it helps only where answers repeat it)", ngram
            ),
            install(scene, ">=0.15"),
            about=FLAG,
        )


@rule(
    "speculation-incomplete",
    "speculative",
    fails=Example(speculating('"method": "ngram"')),
    passes=_NGRAM,
)
def speculation_incomplete(scene: Scene) -> Iterator[Finding]:
    """Speculation needs a number of tokens and, for most methods, a draft.

    vLLM prints `num_speculative_tokens must be provided`, or that it `was provided but without
    speculative model`. A draft runs on one GPU or on as many as the model.
    """
    launch, speculation = scene.need_launch("vllm"), need_speculation(scene)
    method, options = speculation.method, speculation.options
    if not launch.unknown.isdisjoint(("*", "--config")):
        return
    scene.need_readable("--spec-tokens", "--num-speculative-tokens")
    drafted = method in (None, "eagle", "eagle3", "draft_model", "medusa")
    counted = method == "ngram" or (
        method in ("eagle", "eagle3", "draft_model") and near(launch, "<0.34")
    )
    if counted and not any(
        key.replace("-", "_") in ("num_speculative_tokens", "speculative_token_tree")
        for key in options
    ):
        fixes = amended(scene, "draft 3 tokens a step", num_speculative_tokens=3)
        yield finding("error", "speculation needs num_speculative_tokens", *fixes, about=FLAG)
    elif drafted and not (speculation.model or "subfolder" in options or has_mtp(scene)):
        message = f"{method or 'this'} speculation needs a draft model, and none is named"
        yield finding(
            "error",
            message,
            manual(f'add "model" to {FLAG}'),
            without_speculation(scene),
            about=FLAG,
        )
    ranks = options.get("draft_tensor_parallel_size")
    if speculation.model and isinstance(ranks, int) and ranks not in (1, launch.tp):
        fixes = amended(
            scene, f"run the draft on {launch.tp}", draft_tensor_parallel_size=launch.tp
        )
        yield finding(
            "error",
            f"the draft cannot run on {ranks} GPUs beside a model on {launch.tp}",
            *fixes,
            about=FLAG,
        )


@rule(
    "draft-against-model",
    "speculative",
    fails=Example(_WITH_DRAFT, draft={"zoo": "HuggingFaceTB/SmolLM2-135M-Instruct"}),
    passes=Example(_WITH_DRAFT, draft=_SAME),
)
def draft_against_model(scene: Scene) -> Iterator[Finding]:
    """A draft must share the model's vocabulary, and an EAGLE head its hidden size.

    vLLM prints `Target and draft model should have the same vocabulary size`. Sizes differ even
    within a family, where small models are padded less: Qwen2.5-0.5B has 151,936 rows and
    Qwen2.5-7B 152,064.
    """
    launch, speculation = scene.need_launch(), need_speculation(scene)
    if not speculation.model or speculation.method in ("ngram", "mtp", "suffix", "custom_class"):
        return
    spec, draft = scene.need_spec(), _draft(scene)
    mapped = speculation.options.get("use_heterogeneous_vocab")
    other = manual("use a draft that was made for this model")
    if speculation.method in ("eagle", "eagle3"):
        reads = draft.config.get("target_hidden_size") or draft.hidden
        if reads != spec.hidden:
            message = (
                f"the EAGLE head reads states of size {reads}, and the model's are {spec.hidden}"
            )
            yield finding("error", message, without_speculation(scene), other)
    elif draft.vocab != spec.vocab and not mapped and _is_ordinary(scene, speculation):
        message = f"the draft's vocabulary has {draft.vocab:,} rows and the model's {spec.vocab:,}"
        yield finding(
            "error" if launch.engine == "vllm" else "warning",
            message,
            without_speculation(scene),
            other,
        )
