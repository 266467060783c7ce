"""A time-limited all-reduce, tried again without peer-to-peer transfers if it hangs."""

from collections.abc import Sequence
from dataclasses import replace

from gpudoctor.command.edits import SetEnv
from gpudoctor.diagnosis.findings import Finding, manual, tradeoff
from gpudoctor.proof.child import Run, Site, progress
from gpudoctor.proof.outcomes import doubt, explained
from gpudoctor.proof.types import Outcome, Status

PATIENCE = 60.0  # NCCL takes up to half of this to set up eight GPUs
START_SECONDS = 60.0
NO_P2P = "NCCL_P2P_DISABLE"  # RCCL reads it too


def add_all_reduce(
    proved: Outcome, site: Site, devices: Sequence[str], timeout: float | None
) -> Outcome:
    """Extend a passed device proof."""
    status, words, found = _judge(site, devices, min(PATIENCE, timeout or PATIENCE))
    launch = site.scene.launch
    if found and status == "failed" and (launch is None or launch.tp * launch.pp == 1):
        # Independent replicas work without it.
        status, found = "inconclusive", found.model_copy(update={"severity": "warning"})
    proof = proved.proofs[0]
    proof = proof.model_copy(update={"status": status, "summary": f"{proof.summary}; {words}"})
    return Outcome((proof,), proved.findings + ((found,) if found else ()))


def _attempt(site: Site, devices: Sequence[str], patience: float) -> tuple[str | None, Run]:
    request = {"devices": devices, "patience": patience}
    run = site.run("all_reduce.py", request, patience + START_SECONDS)
    return (run.events[-1]["outcome"] if run.events else None), run


def _judge(
    site: Site, devices: Sequence[str], patience: float
) -> tuple[Status, str, Finding | None]:
    progress(f"all-reduce over {len(devices)} devices")
    outcome, run = _attempt(site, devices, patience)
    if outcome == "passed":
        return "passed", "all-reduce works", None
    if outcome is None:
        warning = doubt("device", "the all-reduce could not be tried", run.ending)
        return "inconclusive", "all-reduce not tried", warning
    what = f"hung for {patience:.0f} s" if outcome == "hung" else "failed"
    problem = f"an all-reduce over {len(devices)} GPUs {what}"
    if site.variables().get(NO_P2P) != "1":
        progress(f"it {what}; trying again with {NO_P2P}=1")
        again, _ = _attempt(replace(site, env={**site.env, NO_P2P: "1"}), devices, patience)
        if again == "passed":
            return "failed", f"all-reduce {what}, and works with {NO_P2P}=1", _no_p2p(problem)
    line = explained("device", site.scene, run.log, problem, "interconnect")
    warning = doubt(
        "device", f"{problem}, also without peer-to-peer transfers", cause="interconnect"
    )
    if outcome == "failed":
        warning = line.model_copy(update={"severity": "warning"})
    return "inconclusive", f"all-reduce {what}", warning


def _no_p2p(problem: str) -> Finding:
    return Finding(
        rule="proof-device",
        cause="interconnect",
        severity="error",
        message=f"{problem}, and works without peer-to-peer transfers",
        fixes=(
            tradeoff(
                f"{NO_P2P}=1 (GPUs talk through host memory, more slowly)", SetEnv(NO_P2P, "1")
            ),
            manual("to keep peer-to-peer, turn off ACS in the firmware, or boot with iommu=pt"),
        ),
        about=NO_P2P,
    )
