"""Values in config.json that no engine, or not this release, can build a model from."""

import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from gpudoctor.command.edits import set_flag
from gpudoctor.core.spec import text_config
from gpudoctor.diagnosis.findings import Finding, Fix, finding, manual, safe
from gpudoctor.diagnosis.rule import Example, rule
from gpudoctor.diagnosis.rules.model.code import transformers_from
from gpudoctor.diagnosis.rules.model.subjects import configs, error_if, in_range, may_be
from gpudoctor.diagnosis.scene import Scene
from gpudoctor.engines.launch import Launch
from gpudoctor.model.layouts.families import TEXT_FAMILIES, class_parts

SIZES = (
    "hidden_size", "num_hidden_layers", "num_attention_heads", "vocab_size",
    "max_position_embeddings", "intermediate_size",
)  # fmt: skip
SILU_ONLY = (
    "llama",
    "mistral",
    "qwen2",
    "qwen3",
    "qwen3_moe",
    "granite",
    "deepseek_v2",
    "deepseek_v3",
)
# The releases that take a `head_dim` of null for a number, by model type.
NULL_HEAD_DIM = {
    "mistral": {"vllm": ">=0.4,<0.9", "sglang": "<0.4.7"},
    "mixtral": {"vllm": ">=0.4,<0.9", "sglang": "<0.4.7"},
    "qwen2": {"vllm": ">=0.4,<0.9", "sglang": "<0.5.14"},
}
_GEMMA = {"zoo": "google/gemma-3-1b-it"}


def override(launch: Launch, name: str, **values: object) -> list[Fix]:
    """Ways to give config.json these top-level values: the engine's flag first, if it has one."""
    by_hand = manual(f"set {json.dumps(values)[1:-1]} in config.json")
    if name != "the model" or not (flag := launch.flags.get("overrides")):
        return [by_hand]
    text = json.dumps({**launch.overrides, **values})
    return [safe(f"{flag} {shlex.quote(text)}", set_flag(flag, text)), by_hand]


@rule(
    "architectures-missing",
    "model-config",
    fails=Example(model={"config": {"architectures": None}}),
    passes=Example(),
)
def architectures_missing(scene: Scene) -> Iterator[Finding]:
    """config.json must name the model's class in `architectures`.

    Older engines print "No model architectures are specified" or "'NoneType' object is not
    iterable". vLLM from 0.11.1 assumes the base class, and serves embeddings in place of text.
    """
    launch = scene.need_launch("vllm", "sglang")
    for name, model, config in configs(scene):
        if config.get("architectures") or model.format == "gguf":
            continue
        wanted = str(config.get("model_type")).removesuffix("_text").replace("_", "")
        known = [f"{stem}ForCausalLM" for stem in TEXT_FAMILIES if stem.lower() == wanted]
        if known:
            yield finding(
                error_if(not may_be(launch, vllm=">=0.11.1")),
                f"config.json of {name} names no architectures",
                *override(launch, name, architectures=known),
            )
        elif in_range(launch, vllm="<0.11.1"):
            fix = manual("copy architectures from the base model's config.json")
            yield finding("error", f"config.json of {name} names no architectures", fix)


@rule(
    "config-text-only",
    "model-config",
    fails=Example(
        model={**_GEMMA, "config": {"architectures": ["Gemma3ForConditionalGeneration"]}}
    ),
    passes=Example(model=_GEMMA),
    hides=("checkpoint-keys",),
)
def config_text_only(scene: Scene) -> Iterator[Finding]:
    """A multimodal class cannot be built from a text-only config.

    Tools that save only the language model sometimes keep the multimodal name in `architectures`.
    vLLM prints "Invalid type of HuggingFace config", or an AttributeError for `vision_config`.
    """
    launch = scene.need_launch("vllm")
    for name, model, _ in configs(scene):
        spec = model.spec
        parts = class_parts(spec.architectures[0]) if spec and spec.architectures else None
        if not spec or not parts or parts[1] != "ForConditionalGeneration":
            continue
        if parts[0] in TEXT_FAMILIES and spec.model_type.endswith("_text"):
            yield finding(
                error_if(in_range(launch, vllm="<=0.35")),
                f"{name} has a text-only config ({spec.model_type}) under a multimodal class",
                *override(launch, name, architectures=[f"{parts[0]}ForCausalLM"]),
            )


@rule(
    "config-values",
    "model-config",
    fails=Example(model={"config": {"num_key_value_heads": 5}}),
    passes=Example(),
    hides=("checkpoint-shape", "checkpoint-keys", "parallel-shape"),
)
def config_values(scene: Scene) -> Iterator[Finding]:
    """The dimensions in config.json must be whole numbers that agree with each other.

    These faults come from editing the file by hand, or from pruning and merging tools that change
    one value and not those that depend on it.
    """
    launch = scene.need_launch()
    for name, _, config in configs(scene):
        names = config.get("architectures")
        parts = class_parts(names[0]) if isinstance(names, list) and names else None
        if parts and parts[0] in TEXT_FAMILIES:
            for problem in _problems(scene, launch, text_config(config)):
                fix = manual("compare config.json with the base model's")
                yield finding("error", f"config.json of {name} {problem}", fix)


def _problems(scene: Scene, launch: Launch, text: Mapping[str, Any]) -> Iterator[str]:
    for key in SIZES:
        value, lenient = text.get(key, 1), key == "intermediate_size"
        if not (type(value) in (int, float) and value > 0) and (not lenient or type(value) is str):
            yield f"gives {key} as {json.dumps(value)}, which is not a positive number"
            return
    heads, kv_heads = text.get("num_attention_heads"), text.get("num_key_value_heads")
    if heads and type(kv_heads) is int and kv_heads > 0 and heads % kv_heads:
        yield f"has {heads} attention heads, which {kv_heads} KV heads do not divide"
    activation = text.get("hidden_act", "silu")
    fixed = text.get("model_type") in SILU_ONLY and in_range(launch, vllm="<0.35", sglang=">=0")
    if fixed and activation != "silu" and launch.value("--model-impl") != "transformers":
        yield f"gives hidden_act as {activation}, and {scene.facts} has only silu for this family"
    types, layers = text.get("layer_types"), text.get("num_hidden_layers")
    strict = text.get("model_type") in ("qwen2", "qwen3", "gemma2", "gemma3_text", "gpt_oss")
    if strict and isinstance(types, list) and layers and len(types) != layers:
        edited = not launch.overrides.keys().isdisjoint({"num_hidden_layers", "text_config"})
        if not edited and transformers_from(scene, "4.57.0"):
            yield f"has {layers} layers, but {len(types)} entries in layer_types"


@rule(
    "head-dim-null",
    "model-config",
    fails=Example(
        model={"zoo": "mistralai/Mistral-7B-Instruct-v0.1"},
        machine={"packages": {"vllm": "0.8.5", "transformers": "4.52.4"}},
    ),
    passes=Example(
        model={"zoo": "mistralai/Mistral-7B-Instruct-v0.1"},
        machine={"packages": {"vllm": "0.8.5", "transformers": "4.51.3"}},
    ),
)
def head_dim_null(scene: Scene) -> Iterator[Finding]:
    """Older engines need `head_dim` to be a number if it is there at all.

    From 4.52, transformers leaves it null in a Mistral or Mixtral config that does not give it.
    The engine prints "unsupported operand type(s) for *: 'int' and 'NoneType'".
    """
    launch = scene.need_launch("vllm", "sglang")
    for name, model, config in configs(scene):
        spec = model.spec
        if not spec or spec.text.get("head_dim") or spec.model_type not in NULL_HEAD_DIM:
            continue
        affected = in_range(launch, **NULL_HEAD_DIM[spec.model_type])
        if affected is False:
            continue
        null = "head_dim" in config if spec.model_type == "qwen2" else _left_null(scene, config)
        if null is not False:
            yield finding(
                error_if(affected and null),
                f"head_dim of {name} is null, and {scene.facts} has no fallback for that",
                *override(launch, name, head_dim=spec.head_dim),
            )


def _left_null(scene: Scene, config: Mapping[str, Any]) -> bool | None:
    installed = scene.machine.release("transformers")
    if installed is None:
        return None if "head_dim" in config else False
    filled = "5" if config.get("model_type") == "mistral" else "999"
    return installed.within(f">=4.52,<{filled}")
