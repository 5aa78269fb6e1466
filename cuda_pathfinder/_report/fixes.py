"""A fix as data, and as a command for an installer and a shell."""

from __future__ import annotations

import re

from .._model import Frozen
from .._versions import Version, dotted
from . import shells

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Literal

# Double quotes keep these characters as they are, in every shell that is supported.
PLAIN_REQUIREMENT = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.,<>=~*+\[\] -]*")


class Wanted(Frozen):
    """A package, and which versions of it will do."""

    name: str
    specifier: str = ""


class Fix(Frozen):
    action: Literal["install", "remove", "reinstall", "set", "unset", "run", "evaluate"]
    packages: tuple[Wanted, ...] = ()
    source: Literal["pip", "conda"] = "pip"
    release: Version = ()  # the CUDA that conda should pick the builds of
    target: str = ""  # the directory of a `pip install --target`
    with_dependencies: bool = False  # for a reinstall
    unrecorded: bool = False  # it has no RECORD, without which pip will not uninstall
    variable: str = ""
    value: str = ""
    command: tuple[str, ...] = ()


def render(fixes: Iterable[Fix | None], shell: str) -> str | None:
    """One line to paste. Fixes that differ only in their packages share a command."""
    commands: dict[str, dict[str, None]] = {}
    for fix in filter(None, fixes):
        packages = commands.setdefault(_command(fix, shell), {})
        packages.update(dict.fromkeys(_quoted(text, shell) for text in _requirements(fix)))
    return "; ".join(" ".join((start, *rest)) for start, rest in commands.items()) or None


def with_fix(message: str, command: str | None) -> str:
    return f"{message}. To fix it: {command}" if command else message


def _command(fix: Fix, shell: str) -> str:
    """All but the packages."""
    if fix.action == "set":
        return shells.assign(shell, fix.variable, fix.value)
    if fix.action == "unset":
        return shells.unset(shell, fix.variable)
    if fix.action in ("run", "evaluate"):
        words = " ".join(_word(word, shell) for word in fix.command)
        return words if fix.action == "run" else shells.evaluate(shell, words)
    if fix.source == "conda":
        install = "conda install -c conda-forge"
        return f"{install} --force-reinstall" if fix.action == "reinstall" else install
    if fix.action == "remove":
        return "pip uninstall -y"
    if fix.action == "install":
        return "pip install"
    if fix.target:
        return f"pip install --upgrade --no-deps --target {shells.quote(shell, fix.target)}"
    how = "--ignore-installed" if fix.unrecorded else "--force-reinstall"
    return f"pip install {how}" if fix.with_dependencies else f"pip install {how} --no-deps"


def _requirements(fix: Fix) -> list[str]:
    texts = [package.name + package.specifier for package in fix.packages]
    return [*texts, f"cuda-version={dotted(fix.release)}"] if fix.release else texts


def _quoted(requirement: str, shell: str) -> str:
    """A version may come from a directory's name, and so be any text."""
    if PLAIN_REQUIREMENT.fullmatch(requirement.replace("!=", "")):
        return f'"{requirement}"'
    return shells.quote(shell, requirement)


def _word(word: str, shell: str) -> str:
    return word if re.fullmatch(r"[A-Za-z_+-]+", word) else shells.quote(shell, word)
