"""Finds the line that sets a variable, in the files that a shell reads before Python starts."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from cuda_pathfinder._target import Target

from .finding import (
    Fact,
    Finding,
    Note,
)

# What is read last comes first, since it has the last word.
IN_THE_HOME = (
    ".bashrc", ".zshrc", ".config/fish/config.fish", ".config/fish/conf.d/*.fish", ".tcshrc",
    ".cshrc", ".bash_profile", ".bash_login", ".profile", ".zprofile", ".zshenv",
)  # fmt: skip
IN_A_PREFIX = ("etc/conda/activate.d/*", "conda-meta/state", "bin/activate")
OF_THE_SYSTEM = (
    "etc/bash.bashrc", "etc/bashrc", "etc/zsh/zsh*", "etc/profile.d/*", "etc/profile",
    "etc/environment",
)  # fmt: skip
# In sh; in csh, fish and a module's Tcl or Lua; and in the JSON of `conda env config vars`.
ASSIGNMENT = (
    r"(?:(?<![\w$]){0}\+?=|\b(?:set|setenv|pushenv|(?:pre|ap)pend[-_]path)[\s(]+(?:-\S+\s+)*"
    r"""["']?{0}\b["']?|"{0}":)(.*)"""
)
INCLUSION = re.compile(r"""(?:^|[\s;&])(?:source|\.)\s+["']?([^\s"';]+)""")
REFERENCE = re.compile(r"\$(?:\{(\w+)[^}]*\}|(\w+))")
UNKNOWN = "\0"  # stands for a variable of the file's own


def add_places(target: Target, finding: Finding) -> Finding:
    """Return a finding that also says where each variable that it blames is set, if that shows."""
    for variable, entries in _find_blamed(target, finding).items():
        places = (_find_place(target, variable, entry) for entry in entries)
        if place := next(filter(None, places), None):
            finding = replace(finding, notes=(*finding.notes, place))
    return finding


def _find_blamed(target: Target, finding: Finding) -> dict[str, list[str]]:
    """Return the entries of variables that a finding's fixes drop, or that hold its path."""
    after = {fix.variable: fix.value for fix in finding.fixes if fix.variable}
    blamed = {}
    for variable in filter(target.environ.__contains__, (*after, finding.variable)):
        entries = target.environ[variable].split(os.pathsep)
        if variable in after:
            kept = after[variable].split(os.pathsep) if after[variable] else []
            entries = [entry for entry in entries if entry not in kept]
        elif len(entries) > 1:
            entries = [entry for entry in entries if entry and finding.path.startswith(entry)]
        blamed[variable] = entries
    return blamed


def _find_place(target: Target, variable: str, entry: str) -> Note | None:
    """Return the note that names the line which put an entry into a variable, if one shows."""
    assignment, home = re.compile(ASSIGNMENT.format(re.escape(variable))), _find_home(target)
    likely = None
    for path in _list_files(target):
        shown = f"~{path.removeprefix(home)}" if home and path.startswith(f"{home}/") else path
        for number, line in enumerate(_read_lines(target, path), 1):
            if not (match := assignment.search(line)):
                continue
            place: dict[str, Fact] = {"name": variable, "file": shown, "line": number}
            values = _split_values(target, variable, match[1])
            if entry.rstrip("/") in values:
                return Note("set-in", place)
            endings = [value.rpartition(UNKNOWN)[2] for value in values if UNKNOWN in value]
            if any(entry.rstrip("/").endswith(ending) for ending in endings if ending):
                likely = likely or Note("probably-set-in", place)
    return likely


def _split_values(target: Target, variable: str, text: str) -> list[str]:
    """Return the paths or the words that the right side of an assignment holds."""
    text = re.sub(r"""pathJoin\(\s*(\w+)\s*,\s*["']""", f"{UNKNOWN}/", text)
    words = re.split(r"""[\s:;"'()]+""", _expand(target, text, variable))
    return [word.strip(",").rstrip("/") for word in words if word.strip(",")] or [""]


def _expand(target: Target, text: str, unexpanded: str = "") -> str:
    def look_up(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return ":" if name == unexpanded else target.environ.get(name, UNKNOWN)

    return re.sub(r"(?<![\w/])~(?=/)", lambda _: _find_home(target), REFERENCE.sub(look_up, text))


def _find_home(target: Target) -> str:
    return target.environ.get("HOME", "").rstrip("/")


def _read_lines(target: Target, path: str) -> list[str]:
    """Return a file's lines without their comments."""
    lines = target.fs.text(path, 1 << 20).split("\n")
    return [re.sub(r"(^|\s)(#|--\s).*", "", line) for line in lines]


def _list_files(target: Target) -> Iterator[str]:
    """Yield the loaded modules' files, the environment's and the shells', and what each sources."""
    environ, fs = target.environ, target.fs
    yield from reversed([path for path in environ.get("_LMFILES_", "").split(":") if path])
    roots = [(environ.get(name, ""), IN_A_PREFIX) for name in ("CONDA_PREFIX", "VIRTUAL_ENV")]
    for root, patterns in (*roots, (_find_home(target), IN_THE_HOME), (fs.root, OF_THE_SYSTEM)):
        if not root:
            continue
        for path in (path for pattern in patterns for path in fs.glob(pattern, root)):
            yield path
            for line in _read_lines(target, path):
                for name in INCLUSION.findall(line):
                    if os.path.isabs(included := _expand(target, name)) and UNKNOWN not in included:
                        yield included
