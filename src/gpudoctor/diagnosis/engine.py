"""Run rules over a scene."""

from collections.abc import Iterable
from dataclasses import dataclass

from gpudoctor.command.edits import SetEnv, SetFlag
from gpudoctor.diagnosis.findings import CAUSES, Finding, Unchecked, ranked
from gpudoctor.diagnosis.rule import Rule
from gpudoctor.diagnosis.scene import Needs, NotApplicable, Scene
from gpudoctor.engines.launch import Launch

_BEYOND_FLAGS = frozenset(CAUSES[: CAUSES.index("flag-invalid") + 1])
_CURED_BY_OTHER_FLAGS = frozenset(
    {"parallel-gpus", "context-too-long", "feature-conflict", "weights-too-big", "kv-too-small"}
)

# The budget of a split that cannot be made says nothing.
_ALWAYS_HIDES = {"parallel-shape": ("weights-too-big", "kv-too-small")}


@dataclass(frozen=True)
class Diagnosis:
    findings: tuple[Finding, ...]
    unchecked: tuple[Unchecked, ...]
    held: tuple[str, ...]  # the rules that applied and found nothing

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(found for found in self.findings if found.severity == "error")

    @property
    def passes(self) -> bool:
        return not self.errors and not any(found.undecided for found in self.findings)


def diagnose(scene: Scene, rules: Iterable[Rule]) -> Diagnosis:
    found: list[tuple[Rule, Finding]] = []
    unchecked, held = [], []
    for rule in rules:
        before = len(found)
        try:
            for each in rule.check(scene):  # what it yields before it gives up still stands
                cause = rule.cause if each.cause == "unknown" else each.cause
                named = each.model_copy(update={"rule": rule.id, "cause": cause})
                found.append((rule, _allowing_for_hidden_flags(named, scene)))
        except NotApplicable:
            pass
        except Needs as missing:
            unchecked.append(Unchecked(rule=rule.id, needs=str(missing)))
        except Exception as error:  # a bug in one rule must not cost the user all the others
            unchecked.append(Unchecked(rule=rule.id, needs=f"a fix: the rule crashed ({error!r})"))
        else:
            if len(found) == before:
                held.append(rule.id)
    return Diagnosis(_root_causes(found), tuple(unchecked), tuple(held))


def _allowing_for_hidden_flags(found: Finding, scene: Scene) -> Finding:
    """What cannot be read of a command may be the very thing that cures a fault."""
    if scene.launch is None or found.severity != "error":
        return found
    if (hidden := _hidden_cure(found, scene.launch, scene.sandbox.unknown_env)) is None:
        return found
    evidence = (*found.evidence, f"{hidden} cannot be read, and may cure this")
    return found.model_copy(update={"severity": "warning", "evidence": evidence})


def _hidden_cure(found: Finding, launch: Launch, variables: frozenset[str]) -> str | None:
    if any(found.about == mistake.typed for mistake in launch.mistakes):
        return None
    flags = launch.unknown - {mistake.flag for mistake in launch.mistakes}
    for edit in (edit for fix in found.fixes for edit in fix.edits):
        if isinstance(edit, SetFlag) and launch.spellings.get(edit.flag) in flags:
            return f"the value of {edit.flag}"
        if isinstance(edit, SetEnv) and edit.value is not None and edit.name in variables:
            return f"the value of {edit.name}"
    # `$EXTRA_ARGS` or an unreadable --config may hold any flag.
    if launch.unknown.isdisjoint({"*", "--config"}) or found.cause in _BEYOND_FLAGS:
        return None
    if found.about in launch.given and found.cause not in _CURED_BY_OTHER_FLAGS:
        return None
    return "some of the command's flags"


def _root_causes(found: list[tuple[Rule, Finding]]) -> tuple[Finding, ...]:
    """Drop the findings that an error already accounts for."""
    rules = {rule.id: rule for rule, _ in found}
    shown = list(ranked(finding for _, finding in found))
    for error in [finding for finding in shown if finding.severity == "error"]:
        if error in shown:
            hidden = {*rules[error.rule].hides, *_ALWAYS_HIDES.get(error.cause, ())}
            shown = [f for f in shown if f.rule == error.rule or f.cause not in hidden]
    return tuple(shown)
