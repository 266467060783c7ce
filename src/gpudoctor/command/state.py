"""What a script's shell holds at one point, and the commands that change it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from gpudoctor.command.lexer import OPEN, Variables
from gpudoctor.command.words import NAME, Word, quote_open, texts

PARAMETERS = tuple("123456789")

_DECLARATIONS = {"export", "declare", "typeset", "local", "readonly"}
_READERS = {"read", "mapfile", "readarray", "getopts", "let"}
_SETS_UP_TOOLS = re.compile(r"activate|conda|mamba|pyenv|bashrc|profile|module|setvars")
_HOLDS_SETTINGS = re.compile(r"env|conf|cfg|setting|vars|param", re.IGNORECASE)
_CHANGES_PACKAGES = re.compile(
    r"\b(?:conda|mamba|micromamba) (?:activate|install)|\bpip3? install|\buv (?:sync|add)\b"
    r"|^(?:module|spack) (?:load|add)|^(?:ml|workon|pyenv) "
)


def _is_output(word: Word) -> bool:
    return word.text.startswith(("$(", "`"))


class State:
    def __init__(self, variables: Variables) -> None:
        self.variables = dict(variables)
        self.folder: Word | None = None
        self.venv: str | None = None
        self.preceded = False  # another program has run
        self.prepared = False  # one has installed packages, or chosen an environment that is unseen
        self.assigned: list[str] = []  # in order
        self.branches: list[dict[str, Sequence[Word]]] = []  # what each open one has replaced
        self._inherited = set(variables)
        self._exported: dict[str, None] = {}  # in order; one without a value is unset
        self._export_all = False

    def exports(self) -> tuple[tuple[str, Word | None], ...]:
        values = ((name, self.variables.get(name)) for name in self._exported)
        return tuple((name, value[0] if value else None) for name, value in values)

    def set(self, name: str, value: Sequence[Word]) -> None:
        if self.branches:
            self.branches[-1].setdefault(name, self.variables.get(name, ()))
        self.variables[name] = value
        self.assigned.append(name)
        if (name in self._inherited or self._export_all) and re.fullmatch(NAME, name):
            self._exported[name] = None

    def forget(self, names: Iterable[str]) -> None:
        """Whether these were assigned, or to what, depends on how the script runs."""
        for name in list(names):
            line = next((word.line for word in self.variables.get(name, ())), None)
            self.set(name, [Word(f"${name}", False, f'"${name}"', line)])

    def doubt(self, replaced: Variables) -> None:
        """A branch may not have run. Where it only added words, those before them still hold."""
        for name, old in list(replaced.items()):
            new, rest = self.variables[name], f"${name}_REST"
            if not any(texts(old)) or len(new) < len(old):
                self.forget([name])
            elif len(new) > len(old) and texts(new[: len(old)]) == texts(old):
                self.set(name, [*old, *[Word(rest, False, rest)] * (old[-1].text != rest)])
            elif len(new) == 1 and new[0].text.startswith(f"{old[0].text} "):
                text = f"{old[0].text.removesuffix(f' {rest}')} {rest}"
                self.set(name, [replace(old[0], text=text, known=False, spelling=quote_open(text))])
            else:
                self.forget([name])

    def apply(self, words: Sequence[Word]) -> bool:
        """Follow a command that changes only the shell's own state. False for any other."""
        first, rest = words[0].text, [word for word in words[1:] if not word.text.startswith("-")]
        options = [word.text for word in words[1:] if word.text.startswith("-")]
        if all(re.match(rf"{NAME}(?:\[.*\])?\+?=", word.text) for word in words):
            for word in words:
                self._assign(word)
        elif first in _DECLARATIONS:
            self._declare(rest, "".join(options), first)
        elif first == "unset":
            for word in rest:
                self.set(word.text, ())
                self._exported[word.text] = None
        elif first in _READERS or (first == "printf" and "-v" in options):
            self.forget(match[0] for word in rest if (match := re.match(NAME, word.text)))
        elif first == "set":
            self._set_options(options, texts(rest))
        elif first in ("cd", "pushd", "popd"):
            self._change_folder(rest[0] if rest else Word("", known=False))
        elif rest and (first in ("source", ".") or (first == "eval" and _is_output(rest[0]))):
            self._sourced(rest[0])
        else:
            return False
        return True

    def ran(self, words: Sequence[Word]) -> None:
        """Take note of any other command."""
        if words[0].text not in ("echo", "printf"):
            self.preceded = True
            self.prepared |= bool(_CHANGES_PACKAGES.search(" ".join(texts(words))))

    def _assign(self, word: Word) -> str | None:
        if appended := re.match(rf"({NAME})\+=", word.text):
            old = next(iter(self.variables.get(appended[1], ())), Word(""))
            joined = replace(
                word, known=word.known and old.known, spelling=word.spelling or old.spelling
            )
            self.set(appended[1], [joined.part(old.text + word.text[appended.end() :])])
            return appended[1]
        if element := re.match(rf"({NAME})\[", word.text):
            self.forget([element[1]])
        elif assignment := word.assignment():
            self.set(assignment[0], [assignment[1]])
            return assignment[0]
        return None

    def _declare(self, words: Sequence[Word], options: str, builtin: str) -> None:
        for word in words:
            name = self._assign(word) or word.text
            if _is_output(word):  # such as the lines of an env file
                self._sourced(word)
            elif "n" in options and builtin == "export":
                self._exported.pop(name, None)
            elif (builtin == "export" or "x" in options) and name in self.variables:
                self._exported[name] = None
            if "i" in options and not "".join(texts(self.variables.get(name, ()))).isdigit():
                self.forget([name])  # arithmetic

    def _set_options(self, options: Sequence[str], rest: Sequence[str]) -> None:
        self._export_all = "a" in "".join(options) or (self._export_all and "+a" not in rest)
        if "--" in options:
            self.forget(PARAMETERS)

    def _sourced(self, path: Word) -> None:
        """The file is not read. Unless it only sets up tools, it may override any setting."""
        if path.text.endswith("bin/activate") and path.known:
            self.venv = str(PurePosixPath(path.text).parent)
            return
        self.prepared, self.venv = True, self.venv if "activate" not in path.text else None
        if not _SETS_UP_TOOLS.search(path.text):
            self.forget(self.variables.keys() - self._inherited - {OPEN})
            if _HOLDS_SETTINGS.search(path.text):
                self.variables[OPEN] = ()

    def _change_folder(self, word: Word) -> None:
        old = self.folder or Word("")
        known = word.known and (old.known or word.text.startswith("/")) and not self.branches
        self.folder = Word(str(PurePosixPath(old.text, word.text)), known)
        self.variables.pop("PWD", None)
        if self.venv and not self.venv.startswith("/"):  # it was named from the old folder
            self.venv, self.prepared = None, True
