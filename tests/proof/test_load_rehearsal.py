import sys
from contextlib import ExitStack

import pytest

from gpudoctor.proof import load, passes, prove
from gpudoctor.proof.child import Site
from gpudoctor.proof.outcomes import ended
from gpudoctor.proof.types import ProofOptions
from tests.support.cases import staged

OPTIONS = ProofOptions(sys.executable)
SERVE = "vllm serve {model}"
MTP = SERVE + """ --speculative-config '{"method": "mtp", "num_speculative_tokens": 1}'"""
NORM = "^model.norm.weight$"
ON_HUB = {
    "zoo": "deepseek-ai/DeepSeek-V2-Lite-Chat",
    "resize": {"num_hidden_layers": 2},
    "downloaded": False,
}


def added(name, size, **more):
    return {"damage": {"add_tensors": {name: {"dtype": "BF16", "shape": [size]}}, **more}}


TRIALS = {
    "sound": (SERVE, {}, "passed", None),
    "four ranks": (
        SERVE + " --tensor-parallel-size 2 --pipeline-parallel-size 2",
        {},
        "passed",
        None,
    ),
    "on the hub": (SERVE, ON_HUB, "passed", None),
    "trusted code": (SERVE + " --trust-remote-code", ON_HUB, "passed", None),
    "mtp": (MTP, added("mtp.norm.weight", 896), "passed", None),
    "bad mtp unused": (SERVE, added("mtp.norm.weight", 7), "passed", None),
    "bad mtp": (MTP, added("mtp.norm.weight", 7), "failed", "checkpoint-shape"),
    "unknown flag": (SERVE + " --enforce-eager", {}, "failed", "flag-invalid"),
    "faked card": (SERVE + " --dtype bfloat16", {}, "failed", "dtype-unsupported"),
    "a platform that is never asked": (SERVE + " --dtype float64", {}, "passed", None),
    "faked count": (SERVE + " --tensor-parallel-size 8", {}, "failed", "parallel-gpus"),
    "missing key": (SERVE, {"damage": {"drop_keys": [NORM]}}, "failed", "checkpoint-keys"),
    "misshapen": (
        SERVE,
        added("model.norm.weight", 7, drop_keys=[NORM]),
        "failed",
        "checkpoint-shape",
    ),
    "key of a layer": (SERVE, added("a.layer", 2), "failed", "checkpoint-keys"),
    "needs a kernel": (SERVE + " --dtype float32", {}, "inconclusive", "unknown"),
    "needs values": (SERVE, added("needs.values", 2), "inconclusive", "unknown"),
}


@pytest.fixture(scope="module")
def outcomes(lasting_engine):
    """One import of torch serves all the trials. The last Hub to start serves both its users."""
    ordered = sorted(TRIALS, key=lambda name: TRIALS[name][1] is ON_HUB)
    with ExitStack() as stack:
        cases = (lasting_engine.case(TRIALS[name][0], **TRIALS[name][1]) for name in ordered)
        scenes = [stack.enter_context(staged(case, lasting_engine.place())) for case in cases]
        events = load.rehearse_all(scenes, OPTIONS)
    return dict(zip(ordered, map(load.judged, scenes, events), strict=True))


@pytest.mark.parametrize("name", TRIALS)
def test_the_engines_errors_fail_and_our_own_limits_do_not(outcomes, name):
    status, cause = TRIALS[name][2:]
    [proof] = outcomes[name].proofs
    assert proof.status == status, proof.summary
    assert "4 GPUs faked: Tesla T4" in proof.summary
    severity = "error" if status == "failed" else "warning"
    expected = [(severity, cause)] if cause else []
    assert [(found.severity, found.cause) for found in outcomes[name].findings] == expected


def test_the_summary_says_whether_a_draft_was_loaded(outcomes):
    assert "mtp draft" in outcomes["mtp"].proofs[0].summary
    assert "draft" not in outcomes["bad mtp unused"].proofs[0].summary


def test_moved_internals_are_inconclusive(engine):
    (engine.site / "vllm/engine/arg_utils/__init__.py").write_text("")
    outcome = prove(engine.scene(SERVE), "load", OPTIONS)
    assert [(proof.kind, proof.status) for proof in outcome.proofs] == [("load", "inconclusive")]
    assert "AsyncEngineArgs" in outcome.proofs[0].summary
    assert [found.severity for found in outcome.findings] == ["warning"]


def test_a_time_limit_is_inconclusive(engine):
    scene = engine.scene(SERVE)
    [proof] = load.prove_load(scene, ProofOptions(sys.executable, timeout=0.05)).proofs
    assert (proof.status, "--timeout" in proof.summary) == ("inconclusive", True)


def test_an_interpreter_without_the_engine_is_skipped(engine, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    [proof] = load.prove_load(engine.scene(SERVE), OPTIONS).proofs
    assert (proof.status, "not installed" in proof.summary) == ("skipped", True)


def test_a_pass_is_remembered_until_something_that_it_depends_on_changes(engine):
    def runs(scene, status="passed"):
        site = Site(scene, sys.executable)
        outcome = passes.remembered("load", site, lambda: ended("load", status, "ran"))
        return outcome.proofs[0].summary == "ran"

    scene = engine.scene(SERVE)
    assert [runs(scene, "failed"), runs(scene), runs(scene)] == [True, True, False]
    for changed in (engine.site / "vllm/all.py", f"{scene.model.folder}/tokenizer.json"):
        with open(changed, "a") as file:  # noqa: PTH123
            file.write("\n")
        assert [runs(scene), runs(scene)] == [True, False]
    for before, after in (
        ("VLLM_USE_V1=0 ", ""),
        ("CUDA_VISIBLE_DEVICES=0 ", ""),
        ("", " --port 1"),
    ):
        assert runs(engine.scene(f"{before}vllm serve {scene.model.folder}{after}"))
