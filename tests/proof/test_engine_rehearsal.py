import sys
from pathlib import Path

import psutil
import pytest

from gpudoctor.check import Options, examine
from gpudoctor.proof import load
from gpudoctor.proof.engine import prove_engine
from gpudoctor.proof.types import ProofOptions

OPTIONS = ProofOptions(sys.executable, timeout=60)
SERVE = "vllm serve {model}"


@pytest.fixture(autouse=True)
def control(monkeypatch):
    """What the load rehearsal says of the cut model. The real one would import torch each time."""
    event = {"status": "passed"}
    monkeypatch.setattr(load, "rehearse_all", lambda *_: [event])
    return event


def is_gone(pid):
    try:
        psutil.Process(pid).wait(2)
    except psutil.TimeoutExpired:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        pass
    return True


def test_the_cut_model_answers_in_private_and_nothing_is_left(engine):
    flags = " --host 0.0.0.0 --port 8000 --api-key secret-key --cpu-offload-gb 12 --dtype half"
    [proof] = prove_engine(engine.live(SERVE + flags), OPTIONS).proofs
    seen = engine.record
    assert (proof.status, proof.layers, proof.weights) == ("passed", 2, "generated")
    assert (seen["layers"], seen["load_format"], seen["dtype"]) == (2, "dummy", "half")
    assert (seen["host"], seen["api_key"], seen["cpu_offload_gb"]) == ("127.0.0.1", None, 1)
    assert seen["port"] != 8000
    assert seen["env"]["VLLM_NO_USAGE_STATS"] == seen["env"]["HF_HUB_OFFLINE"] == "1"
    assert is_gone(seen["worker"])
    assert not Path(seen["model_tag"]).exists()


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ("import", "failed", "package-missing"),
        ("kernel", "failed", "arch-not-built"),
        ("memory", "inconclusive", "unknown"),
        ("request", "inconclusive", "unknown"),
    ],
)
def test_faults(engine, fault, status, cause):
    outcome = prove_engine(engine.live(f"STAND_IN_FAULT={fault} {SERVE}"), OPTIONS)
    [found] = outcome.findings
    assert (outcome.proofs[0].status, found.cause) == (status, cause)
    assert (found.severity == "error") == (status == "failed")
    assert is_gone(engine.record["worker"])


def test_a_fault_some_tokens_into_the_answer_is_met_and_quoted(engine):
    [proof] = prove_engine(engine.live(f"STAND_IN_FAULT=late {SERVE}"), OPTIONS).proofs
    assert proof.status == "failed"
    assert proof.summary.endswith("answered with status 500: TypeError: a draft's guess")


def test_a_failure_that_the_cut_brought_about_is_inconclusive(engine, control):
    control.update(status="failed", error="too few layers")
    [proof] = prove_engine(engine.live(f"STAND_IN_FAULT=import {SERVE}"), OPTIONS).proofs
    assert (proof.status, proof.summary) == ("inconclusive", "too few layers")


def test_a_container_is_stripped_of_what_would_disturb_and_is_removed_after_a_hang(engine):
    command = (
        "sudo docker run -d --name prod --restart always --pull always -p 8000:8000 --gpus all "
        "-e STAND_IN_FAULT=hang -v {model}:/model vllm/vllm-openai:v0.35.0 /model"
    )
    scene = engine.live(command, {"container_runtimes": ["nvidia"]})
    [proof] = prove_engine(scene, ProofOptions(None, timeout=4)).proofs
    *_, run, remove = engine.docker_calls
    assert proof.status == "inconclusive"
    assert not {"-d", "prod", "always", "-p"} & set(run)
    assert {"--gpus", "none", "never", "--rm"} <= set(run)
    assert remove == ["rm", "-f", run[run.index("--name") + 1]]
    assert f"{engine.record['model_tag']}:{engine.record['model_tag']}:ro" in run
    assert is_gone(engine.record["worker"])


@pytest.mark.parametrize(
    "flags",
    [
        "--headless",
        "--distributed-executor-backend ray",
        "--nnodes 2",
        "--data-parallel-size 2 --data-parallel-rank 0",
        """--kv-transfer-config '{"kv_connector": "NixlConnector", "kv_role": "kv_both"}'""",
    ],
)
def test_a_launch_that_joins_others_is_not_started(engine, flags):
    [proof] = prove_engine(engine.live(f"{SERVE} {flags}"), OPTIONS).proofs
    assert (proof.status, proof.summary.startswith("stopped after load")) == ("skipped", True)
    assert not (engine.root / "record.json").exists()


def test_a_plan_for_another_environment_starts_that_environments_engine(engine):
    other = engine.root / "other"
    other.mkdir()
    (other / "python").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    (other / "python").chmod(0o755)
    (other / "vllm").touch()
    options = Options(depth="rules", engine="vllm", python=str(other / "python"))
    scene = examine(engine.scene(SERVE).model.folder, None, options).scene
    assert str(other / "vllm") in scene.command.words
