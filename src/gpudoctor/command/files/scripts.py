"""The launches in a shell script or a Slurm batch script."""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from gpudoctor.command.command import Command, Source
from gpudoctor.command.files.found import FoundLaunch, errors_at
from gpudoctor.command.lexer import Lexer, from_environment
from gpudoctor.command.options import Option, has, scan
from gpudoctor.command.reader import lost_flag, may_launch, read
from gpudoctor.command.script import Statement, statements
from gpudoctor.command.words import Nest, Word, quote
from gpudoctor.command.wrappers import SLURM, allocated
from gpudoctor.machine.sandbox import Sandbox

_ENDS_SERVERS = re.compile(r"kill|\bwait\b|stop|\brm\b|clean|shutdown|terminate", re.IGNORECASE)
_MARKED = {
    "--gres": "--gpus",
    "--gpus-per-node": "--gpus",
    "--gpus-per-task": "--gpus",
    "--mem": "--memory",
}


def script_launches(text: str, file: str, env: Mapping[str, str]) -> Iterator[FoundLaunch]:
    job = Source((), env, expected=False)
    if options := _directives(text):
        marks = {_MARKED.get(o.name, o.name): o.value.line or 1 for o in options if o.value}
        job = replace(job, base=allocated(Sandbox(), options), marks=marks)
    turn, end = 0, 0
    with errors_at(file):
        for statement in statements(text, from_environment(env), lines=True):
            if not may_launch(statement):
                continue
            command = read(replace(job, words=_standing_alone(text, statement)))
            if command.engine is None:
                continue
            turn += bool(_ENDS_SERVERS.search(text, end, statement.start))
            group = None if statement.conditional else (file, turn)
            yield FoundLaunch(f"line {statement.line}", file, statement.line, command, group)
            turn, end = turn + (not _in_background(text, statement, command)), statement.end


def _directives(text: str) -> list[Option]:
    """sbatch reads `#SBATCH` lines up to the first command."""
    options: list[Option] = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            break
        if line.startswith("#SBATCH"):
            with suppress(ValueError):
                words = [Word(part, line=number) for part in shlex.split(line[7:], comments=True)]
                options += scan(words, 0, SLURM)[0]
    return options


def _standing_alone(text: str, statement: Statement) -> tuple[Word, ...]:
    """The command, behind what the lines above it have set up."""
    state, exports = statement.state, statement.state.exports()
    steps = [f"cd {quote(state.folder.text)} &&"] if state.folder and state.folder.known else []
    steps += [f". {quote(state.venv)}/activate &&"] if state.venv else []
    lost = lost_flag(text, statement.end)
    nest = Nest(
        "",
        line=statement.line + text.count("\n", statement.start, lost.start(1)) if lost else None,
        before=" ".join(steps),
        folder=state.folder,
        venv=state.venv,
        preceded=state.preceded,
        prepared=state.prepared,
        lost=lost[1] if lost else None,
        outermost=True,
    )
    unset = [Word(part) for name, value in exports if value is None for part in ("-u", name)]
    settings = [value.after(f"{name}=") for name, value in exports if value]
    words = statement.words[statement.words[0].text == "exec" and bool(unset) :]
    return (nest, *([Word("env"), *unset] if unset else []), *settings, *words)


def _in_background(text: str, statement: Statement, command: Command) -> bool:
    ends = (token.operator for token in Lexer(text, {}, at=statement.end).tokens())
    end = next((each for each in ends if each in ("\n", ";", "&", "&&", "||")), None)
    return end == "&" or has(command.container_options, "--detach")
