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
# By whether a fix needs a reboot, and whether it needs root.
WARNINGS = {
    (False, True): "This needs root:",
    (True, False): "This needs a reboot:",
    (True, True): "This needs root and a reboot:",
}


class Wanted(Frozen):
    """A package, and which versions of it will do."""

    name: str
    specifier: str = ""


class Fix(Frozen):
    action: Literal["install", "remove", "reinstall", "set", "unset", "run", "evaluate"]
    packages: tuple[Wanted, ...] = ()
    source: Literal["pip", "conda"] = "pip"
    release: Version = ()  # the CUDA that conda should pick the builds of
    index: str = ""  # the URL of a package index other than PyPI
    target: str = ""  # the directory of a `pip install --target`
    with_dependencies: bool = False  # for a reinstall
    unrecorded: bool = False  # it has no RECORD, without which pip will not uninstall
    variable: str = ""
    value: str = ""
    command: tuple[str, ...] = ()
    ours: bool = False  # the command is one of this package's, such as ("enable",)
    needs_root: bool = False
    needs_reboot: bool = False


def render(fixes: Iterable[Fix | None], shell: str) -> str | None:
    """One line to paste."""
    return "; ".join(_commands(fixes, shell)) or None


def script(fixes: Iterable[Fix], shell: str) -> list[str]:
    """Lines to paste. What needs root or a reboot comes last, under a comment that says so."""
    groups: dict[tuple[bool, bool], list[Fix]] = {}
    for fix in fixes:
        groups.setdefault((fix.needs_reboot, fix.needs_root), []).append(fix)
    lines = []
    for needs in sorted(groups):
        if needs in WARNINGS:
            lines.append(f"# {WARNINGS[needs]}")
        lines += _commands(groups[needs], shell)
    return lines


def _commands(fixes: Iterable[Fix | None], shell: str) -> list[str]:
    """Fixes that differ only in their packages share a command."""
    commands: dict[str, dict[str, None]] = {}
    for fix in filter(None, fixes):
        packages = commands.setdefault(_command(fix, shell), {})
        packages.update(dict.fromkeys(_quoted(text, shell) for text in _requirements(fix)))
    return [" ".join((start, *rest)) for start, rest in commands.items()]


def with_fix(message: str, command: str | None) -> str:
    return f"{message}. To fix it: {command}" if command else message


def _command(fix: Fix, shell: str) -> str:
    """All but the packages."""
    if fix.action == "set":
        return shells.assign(shell, fix.variable, fix.value)
    if fix.action == "unset":
        return shells.unset(shell, fix.variable)
    if fix.action in ("run", "evaluate"):
        command = ("python", "-m", "cuda_pathfinder", *fix.command) if fix.ours else fix.command
        words = " ".join(_word(word, shell) for word in command)
        return words if fix.action == "run" else shells.evaluate(shell, words)
    if fix.source == "conda":
        install = "conda install -c conda-forge"
        return f"{install} --force-reinstall" if fix.action == "reinstall" else install
    if fix.action == "remove":
        return "pip uninstall -y"
    if fix.action == "install" and fix.index:
        return f"pip install --index-url {shells.quote(shell, fix.index)}"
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
