"""The command line."""

import gc
import io
import sys
from itertools import takewhile
from typing import Annotated

import typer

from gpudoctor.base.errors import InputError
from gpudoctor.base.secrets import mask
from gpudoctor.base.text import plain
from gpudoctor.cli import check, explain, launch, rules, snapshot
from gpudoctor.cli.settings import defaults

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (check.check, launch.launch, explain.explain, snapshot.snapshot, rules.rules):
    app.command()(_command)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"gpudoctor {version('gpudoctor')}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Say whether an LLM server will start, why not, and which command will.

    Exit status: 0 pass, 1 fail, 2 bad usage or unreadable input, 3 unknown.
    """
    settings = defaults()
    # `launch` and `explain` are about this machine, and `--gpu` describes one itself.
    here = {name: value for name, value in settings.items() if name != "machine"}
    ours = takewhile(lambda word: word != "--", sys.argv)
    planning = any(word.partition("=")[0] == "--gpu" for word in ours)
    context.default_map = dict.fromkeys(("launch", "explain", "rules"), here)
    context.default_map["check"] = here if planning else settings


def main() -> None:
    gc.set_threshold(100_000)  # rules and tensor headers are many objects, and none is garbage
    if isinstance(sys.stdout, io.TextIOWrapper):  # few other encodings have a report's symbols
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        app()
    except InputError as error:
        print(f"gpudoctor: {mask(plain(str(error)))}", file=sys.stderr)
        sys.exit(2)
