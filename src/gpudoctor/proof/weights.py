"""Which model the device proof runs: the whole of it, a few layers, or a small substitute."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpudoctor.base.units import GIB, MIB
from gpudoctor.core.families import unsupported
from gpudoctor.core.spec import Spec
from gpudoctor.model.types import Model
from gpudoctor.proof.cut import layers_to_keep

DOWNLOAD_LIMIT = GIB
# About 30 s of reading or generating, shared among the devices.
GPU_LIMIT, CPU_LIMIT = 8 * GIB, 4 * GIB
WORKING_ROOM = 512 * MIB  # beside the weights: activations, cache and the runtime's own


@dataclass(frozen=True)
class Choice:
    config: Mapping[str, Any]
    head_size: int
    words: str  # for the report
    folder: Path | None = None  # None: seeded weights
    layers: int | None = None  # None: all
    download: bool = False  # `folder` is known once that is done


def choose(model: Model | None, item_bytes: int, room: int, *, may_download: bool = True) -> Choice:
    """The most faithful model that takes no more than `room` bytes."""
    if model is None or model.status != "found" or model.spec is None:
        return substitute(None, "no model to run")
    spec = model.spec
    if reason := unsupported(dict(spec.config)):
        return substitute(spec, reason)
    choice = Choice(spec.config, spec.head_dim, "")
    readable = model.format == "safetensors" and bool(model.tensors)
    local = Path(model.folder) if readable and model.folder and not model.download_bytes else None
    small = (
        readable and model.hub_id and sum(t.nbytes for t in model.tensors or ()) < DOWNLOAD_LIMIT
    )
    total = len(spec.layers)
    if size(spec, total, item_bytes) <= room and (local or (small and may_download)):
        return replace(
            choice, words=f"all {total} layers, real weights", folder=local, download=not local
        )
    few = layers_to_keep(spec)
    if size(spec, few, item_bytes) > room:
        return substitute(spec, f"{few} of the model's layers are too large for a proof here")
    why = "not downloaded" if readable else "not in safetensors files"
    weights = "real weights" if local else f"generated weights (model {why})"
    return replace(choice, words=f"{few} of {total} layers, {weights}", folder=local, layers=few)


def substitute(spec: Spec | None, reason: str) -> Choice:
    head = spec.head_dim if spec and spec.head_dim % 2 == 0 and spec.head_dim <= 512 else 64
    config = {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "hidden_size": 4 * head,
        "intermediate_size": 8 * head,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "num_hidden_layers": 2,
        "vocab_size": 512,
        "max_position_embeddings": 1 << 17,
    }
    return Choice(
        config, head, f"a small substitute with heads of {head}, generated weights ({reason})"
    )


def size(spec: Spec, layers: int, item_bytes: int) -> int:
    """From above: quantised weights count as unpacked."""
    attention = 2 * spec.hidden * spec.head_dim * (spec.heads + spec.kv_heads)
    experts = spec.experts
    routed = experts.count * experts.width + experts.shared_width if experts else 0
    widths = sum(routed if layer.routed else spec.intermediate for layer in spec.layers[:layers])
    embeddings = spec.vocab * spec.hidden * (1 if spec.tied else 2)
    return (layers * attention + 3 * spec.hidden * widths + embeddings) * item_bytes
