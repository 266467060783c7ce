"""Rules written as YAML: defects of certain releases, and a site's own policies."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from gpudoctor.base import cache
from gpudoctor.base.files import parse_yaml, read_text
from gpudoctor.base.frozen import Frozen, validated
from gpudoctor.base.secrets import MASK, is_secret
from gpudoctor.command.edits import DropFlag, Edit, SetEnv, set_flag
from gpudoctor.diagnosis import conditions
from gpudoctor.diagnosis.findings import Cause, Finding, Fix, FixKind, Severity, finding
from gpudoctor.diagnosis.rule import Example, Rule
from gpudoctor.diagnosis.scene import Needs, Scene


class WrittenFix(Frozen):
    kind: FixKind
    text: str
    flags: dict[str, str | int | float | None] = Field({}, alias="set")
    drop: tuple[str, ...] = ()
    env: dict[str, str | int | None] = {}

    def fix(self) -> Fix:
        edits: list[Edit] = [DropFlag(flag) for flag in self.drop]
        edits += [set_flag(f) if v is None else set_flag(f, v) for f, v in self.flags.items()]
        edits += [SetEnv(name, v if v is None else str(v)) for name, v in self.env.items()]
        return Fix(kind=self.kind, text=self.text, edits=tuple(edits))


class Defect(Frozen):
    id: str
    cause: Cause
    severity: Severity = "error"
    message: str
    explanation: str = ""
    source: str | None = None
    about: str | None = None
    when: dict[str, Any] = Field(min_length=1)
    fixes: tuple[WrittenFix, ...] = ()
    hides: tuple[Cause, ...] = ()
    fails: Example = Example()
    passes: Example = Example()

    @field_validator("when")
    @classmethod
    def _known_facts(cls, when: dict[str, Any]) -> dict[str, Any]:
        for fact, condition in when.items():
            conditions.validate(fact, condition)
        return when

    def check(self, scene: Scene) -> Iterator[Finding]:
        """One condition that fails settles it, even if others cannot be known."""
        missing, certain, evidence = None, True, []
        for fact, condition in self.when.items():
            try:
                value = conditions.read(scene, fact)
            except Needs as unknown:
                missing = missing or unknown
                continue
            answer = conditions.holds(condition, value)
            if answer is False:
                return
            certain = certain and answer is True
            if fact != "engine":
                evidence.append(f"{fact.removeprefix('package.')} = {_shown(fact, value)}")
        if missing:
            raise missing
        lines = [", ".join(evidence)] if evidence else []
        if not certain:
            lines.append("this is not a numbered release, so it may not have the defect")
        severity = "warning" if self.severity == "error" and not certain else self.severity
        fixes = (written.fix() for written in self.fixes)
        yield finding(severity, self.message, *fixes, evidence=lines, about=self.about)

    def rule(self) -> Rule:
        return Rule(
            id=self.id,
            cause=self.cause,
            title=self.message,
            explanation=self.explanation.strip(),
            check=self.check,
            fails=self.fails,
            passes=self.passes,
            hides=self.hides,
            source=self.source,
        )


def read_defects(file: Path) -> list[Rule]:
    text = read_text(file)
    if (entries := cache.load("defects", text)) is None:  # JSON reads twenty times as fast
        entries = parse_yaml(text, str(file)) or []
        cache.store("defects", text, entries)
    return [
        validated(Defect, entry, f"{file}, entry {number}").rule()
        for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1)
    ]


def _shown(fact: str, value: object) -> str:
    if value and is_secret(fact.partition(".")[2]):
        return MASK
    return "absent" if value is None else "yes" if value is True else str(value)
