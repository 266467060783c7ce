"""Trials that start the real server. They need a build that runs on this machine."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import psutil

from fixtures.zoo import build
from gpudoctor.base.units import GIB
from gpudoctor.check import Options
from gpudoctor.check.gather import Gatherer
from gpudoctor.command import parse_command
from gpudoctor.diagnosis.scene import Scene
from gpudoctor.proof import engine, load, weights
from gpudoctor.proof.cut import layers_to_keep
from gpudoctor.proof.scaled import free_port
from gpudoctor.proof.types import Outcome, ProofOptions
from scripts.trials.bench import Bench, supply_remote_code

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
EAGER = f"{CHAT} --enforce-eager"
NGRAM = '{"method": "ngram", "num_speculative_tokens": 2, "prompt_lookup_max": 3}'
# The variables before `vllm serve`, and the words after it. Some of these cannot start.
LAUNCHES = {
    "chat": ("", f"{EAGER} --api-key trial-key"),
    "compiled": ("", CHAT),
    "completion": ("", "distilbert/distilgpt2 --enforce-eager"),
    "embedding": ("", "sentence-transformers/all-MiniLM-L6-v2 --enforce-eager"),
    "reranking": ("", "cross-encoder/ms-marco-MiniLM-L6-v2 --enforce-eager"),
    "speculation": ("", f"{EAGER} --speculative-config '{NGRAM}'"),
    "pipeline": ("", f"{EAGER} --pipeline-parallel-size 2"),
    "offload": ("", f"{EAGER} --cpu-offload-gb 0.1"),
    "FP8 cache": ("", f"{EAGER} --kv-cache-dtype fp8"),
    "odd block size": ("", f"{EAGER} --block-size 8"),
    "missing import": ("", f"{EAGER} --worker-extension-cls absent.Extension"),
    "no compiler": ("CXX=absent-compiler", CHAT),
}
# Without the first, a CPU build claims most of the machine's memory for its cache.
VARIABLES = ("VLLM_CPU_KVCACHE_SPACE=1", "VLLM_HOST_IP=127.0.0.1", "VLLM_NO_USAGE_STATS=1")
SECONDS = 900
LARGEST_CUT = 6 * GIB


def _command(bench: Bench, before: str, after: str) -> list[str]:
    """Caches of its own: what an earlier start compiled would hide a missing compiler."""
    caches = [f"{name}={bench.place()}" for name in ("VLLM_CACHE_ROOT", "TORCHINDUCTOR_CACHE_DIR")]
    program = str(Path(bench.python).with_name("vllm"))
    address = ["--host", "127.0.0.1", "--port", str(free_port())]
    return [*VARIABLES, *caches, *before.split(), program, "serve", *shlex.split(after), *address]


def _scene(bench: Bench, words: Sequence[str]) -> Scene:
    return Gatherer(Options(), None).scene(parse_command(words, os.environ), bench.python)


def _rehearsed(bench: Bench, scene: Scene, *, load_first: bool) -> Outcome:
    """Without the rules, so that the verdict is the engine's alone."""
    options = ProofOptions(bench.python, timeout=SECONDS)
    with bench.timed():
        if load_first and (loaded := load.prove_load(scene, options)).proofs[0].status != "passed":
            return loaded
        return engine.prove_engine(scene, options)


def _launched(words: Sequence[str], log: Path) -> bool:
    """Whether `gpudoctor launch` gets the whole model, with its real weights, to answer."""
    launch = [sys.executable, "-m", "gpudoctor", "launch", "--depth", "rules", "--log", str(log)]
    argv = [*launch, "--timeout", str(SECONDS), "--", *words]
    with subprocess.Popen(
        argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        ready = any(line.startswith("ready at") for line in server.stdout or ())
        server.terminate()
    if not log.exists():
        raise SystemExit(f"gpudoctor launch did not try {shlex.join(words)}")
    return ready


def _left_running(bench: Bench) -> list[int]:
    """Whatever a trial starts inherits a variable that names the trial's folder."""
    return [
        process.pid
        for process in psutil.process_iter(["environ"])
        if any(str(bench.folder) in value for value in (process.info["environ"] or {}).values())
    ]


def served(bench: Bench) -> None:
    """`--depth engine` passes just where `launch` gets the whole model to answer"""
    for name in filter(bench.wants, LAUNCHES):
        scene = _scene(bench, _command(bench, *LAUNCHES[name]))
        outcome = _rehearsed(bench, scene, load_first=True)
        proof = outcome.proofs[0]
        ready = _launched(_command(bench, *LAUNCHES[name]), bench.place() / "log")
        verdict = {
            ("passed", True): "both answer",
            ("failed", False): "both fail",
            ("passed", False): "MISSED",
            ("failed", True): "FALSE ALARM",
        }.get((proof.status, ready), f"{proof.status}, and it {'answers' if ready else 'fails'}")
        causes = "".join(f" [{found.cause}]" for found in outcome.findings)
        bench.count(verdict, f"{name}, at {proof.kind}{causes}: {proof.summary}")
        if left := _left_running(bench):
            bench.count("LEFT RUNNING", f"{name}: processes {left}")


def started(bench: Bench) -> None:
    """the server answers on the cut of each family that has room here"""
    for name in bench.families():
        folder = build({"zoo": name}, bench.place() / "model")
        after = f"{folder} --enforce-eager --max-model-len 512 --max-num-seqs 4"
        scene = _scene(bench, _command(bench, "", after))
        supply_remote_code(scene)
        spec = scene.need_spec()
        if weights.size(spec, layers_to_keep(spec), 2) > LARGEST_CUT:
            bench.count("too large")
            continue
        proof = _rehearsed(bench, scene, load_first=False).proofs[0]
        bench.count(proof.status, f"{name}: {proof.summary}")
