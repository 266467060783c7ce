"""No empty pass: a launch that could not be identified is not a launch that passed."""

from collections.abc import Iterator

from gpudoctor.diagnosis.findings import Finding, finding, manual, undecided
from gpudoctor.diagnosis.rule import Example, rule
from gpudoctor.diagnosis.scene import NotApplicable, Scene

_JUDGED_FROM = {"vllm": "0.6", "sglang": "0.4"}


@rule("launch-unknown", "unknown", fails=Example("ollama serve"), passes=Example())
def launch_unknown(scene: Scene) -> Iterator[Finding]:
    """The command must start an engine that gpudoctor knows.

    Those are `vllm serve`, `python -m vllm.entrypoints...`, `sglang serve` and
    `python -m sglang.launch_server`, behind any wrapper. For anything else the verdict is
    `unknown`.
    """
    if scene.command is None:
        raise NotApplicable
    if scene.command.engine is None:
        yield undecided(
            "no vLLM or SGLang launch was found in this command",
            manual("give the line that starts the server, such as `vllm serve MODEL`"),
        )


@rule(
    "release-too-old",
    "unknown",
    fails=Example(machine={"packages": {"vllm": "0.2.7"}}),
    passes=Example(),
)
def release_too_old(scene: Scene) -> Iterator[Finding]:
    """Little is known of vLLM before 0.6 and of SGLang before 0.4.

    The machine and the checkpoint are still checked, but most faults of such a release are not.
    """
    launch = scene.need_launch("vllm", "sglang")
    oldest = _JUDGED_FROM[launch.engine]
    if launch.release and launch.release.within(f"<{oldest}"):
        yield finding(
            "note", f"{scene.facts} is older than {oldest}, so few of its faults are known"
        )


@rule(
    "model-unknown",
    "unknown",
    fails=Example("vllm serve --config elsewhere.yaml"),
    passes=Example(),
)
def model_unknown(scene: Scene) -> Iterator[Finding]:
    """The launch must say which model it serves.

    The name may sit in a file, or among arguments, that cannot be read here.
    Without it most rules cannot run, so the verdict is `unknown`.
    """
    scene.need_launch()
    if scene.model is None:
        yield undecided(
            "the model that this launch serves cannot be told from the command",
            manual("write the model's name in the command itself"),
        )
