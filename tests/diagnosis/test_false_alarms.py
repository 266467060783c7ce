"""Launches that start, each close to one that a rule is right to refuse."""

import pytest

from gpudoctor.diagnosis.catalog import builtin_rules
from gpudoctor.diagnosis.engine import diagnose
from gpudoctor.diagnosis.rule import SGLANG, Example
from tests.support.cases import from_example, staged

VLLM = "vllm serve {model}"
UNLIKE = [
    {"vendor": "nvidia", "name": "Tesla T4", "arch": "sm_75", "memory_mib": 15360},
    {"vendor": "nvidia", "name": "NVIDIA L40S", "arch": "sm_89", "memory_mib": 46068},
]
LINKS = {"interfaces": {"ens5": ["192.0.2.7/24"]}}


def launch(command=VLLM, gpus="H100 80GB HBM3", machine=(), **packages):
    return Example(command, gpus, {**dict(machine), "packages": packages or {"vllm": "0.35.0"}})


LAUNCHES = {
    "a draft in a variable": launch(
        f'{VLLM} --speculative-model "$DRAFT" --num-speculative-tokens 3', vllm="0.7.3"
    ),
    "SGLang's draft in a variable": launch(
        f'{SGLANG} --speculative-algorithm EAGLE --speculative-draft-model-path "$DRAFT"',
        sglang="0.5.9",
    ),
    "a dtype in a variable": launch(f'{VLLM} --dtype "$DTYPE" --kv-cache-dtype float16'),
    "a role in a variable": launch(
        f'{VLLM} --kv-transfer-config.kv_connector X --kv-transfer-config.kv_role "$ROLE"'
    ),
    "an adaptive draft": launch(
        f'{SGLANG} --speculative-algorithm EAGLE --speculative-draft-model-path "$DRAFT" '
        "--speculative-adaptive --speculative-num-draft-tokens 4",
        sglang="0.5.20",
    ),
    "no setproctitle": launch(vllm="0.19.1", setproctitle=None),
    "Turing without xformers on V1": launch(gpus="T4", vllm="0.10.2", xformers=None),
    "a newer NumPy on V0": launch(
        f"{VLLM} --dtype half", "T4", vllm="0.9.2", numba="0.61.2", numpy="2.3.4"
    ),
    "a newer Triton with nothing to compile": launch(
        f"TORCH_COMPILE_DISABLE=1 {VLLM}", vllm="0.11.0", torch="2.8.0", triton="3.5.0"
    ),
    "replicas that need no NCCL": launch(
        f"NCCL_SOCKET_IFNAME=eth0 {SGLANG} --dp 2", "H100 80GB HBM3:2", LINKS, sglang="0.5.9"
    ),
    "unlike cards in an order that is not known": Example(
        f'CUDA_DEVICE_ORDER="$ORDER" CUDA_VISIBLE_DEVICES=1 {VLLM} --dtype bfloat16',
        machine={"gpus": UNLIKE, "packages": {"vllm": "0.35.0"}},
    ),
    "the CPU beside a hung driver": launch(
        "python -m gpudoctor.core.server {model} --device cpu",
        machine={"gpus": None, "nvidia_fault": "hung"},
    ),
}


@pytest.mark.parametrize("example", LAUNCHES.values(), ids=LAUNCHES)
def test_it_gets_no_error(example, tmp_path):
    with staged(from_example(example), tmp_path) as scene:
        assert [found.rule for found in diagnose(scene, builtin_rules()).errors] == []
