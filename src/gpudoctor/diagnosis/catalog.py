"""Find the rules: the built-in laws and defects, and a site's own."""

import importlib
import pkgutil
import runpy
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from gpudoctor.base.errors import InputError, did_you_mean
from gpudoctor.base.resources import RULES
from gpudoctor.diagnosis import rules as laws
from gpudoctor.diagnosis.defects import read_defects
from gpudoctor.diagnosis.rule import Rule


@cache
def builtin_rules() -> tuple[Rule, ...]:
    found: list[Rule] = []
    for module in pkgutil.walk_packages(laws.__path__, f"{laws.__name__}."):
        found += _rules_among(vars(importlib.import_module(module.name)).values())
    for file in sorted((RULES / "defects").glob("*.yaml")):
        found += read_defects(file)
    return _distinct(found)


def load_rules(sites: Iterable[str | Path] = (), ignore: Iterable[str] = ()) -> tuple[Rule, ...]:
    """The built-in rules and those in the `sites` folders, less the ids in `ignore`."""
    rules = _distinct([*builtin_rules(), *(rule for site in sites for rule in _site(Path(site)))])
    known, skipped = [rule.id for rule in rules], set(ignore)
    for name in sorted(skipped.difference(known)):
        raise InputError(f"--ignore {name}: there is no such rule{did_you_mean(name, known)}")
    return tuple(rule for rule in rules if rule.id not in skipped)


def _site(folder: Path) -> Iterator[Rule]:
    if not folder.is_dir():
        raise InputError(f"--rules {folder}: not a folder")
    for file in sorted(folder.iterdir()):
        if file.suffix in (".yaml", ".yml"):
            yield from read_defects(file)
        elif file.suffix == ".py":
            try:
                names = runpy.run_path(str(file))
            except InputError as error:
                raise InputError(f"{file}: {error}") from None
            except (Exception, SystemExit) as error:
                raise InputError(f"{file} cannot be loaded: {error!r}") from None
            yield from _rules_among(names.values())


def _rules_among(values: Iterable[object]) -> list[Rule]:
    return [value for value in values if isinstance(value, Rule)]


def _distinct(rules: list[Rule]) -> tuple[Rule, ...]:
    """A rule that a second module imports is still one rule; two rules may not share an id."""
    unique = tuple({id(rule): rule for rule in rules}.values())
    for name, count in Counter(rule.id for rule in unique).items():
        if count > 1:
            raise InputError(f"two rules have the id {name}")
    return unique
