"""Finds the line that sets a variable, in the files that a shell reads before Python starts.

It reads the loaded environment modules, the activation scripts, the start-up files of bash, zsh,
fish and csh, and the files that those source directly. It runs none of them, so it misses a value
that a command computes.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from cuda_pathfinder._target import Target

from .finding import Finding

# A file that the shell reads later is listed earlier, since it has the last word.
FILES_IN_THE_HOME = (
    ".bashrc", ".zshrc", ".config/fish/config.fish", ".config/fish/conf.d/*.fish", ".tcshrc",
    ".cshrc", ".bash_profile", ".bash_login", ".profile", ".zprofile", ".zshenv",
)  # fmt: skip
FILES_IN_A_PREFIX = ("etc/conda/activate.d/*", "conda-meta/state", "bin/activate")
FILES_OF_THE_SYSTEM = (
    "etc/bash.bashrc", "etc/bashrc", "etc/zsh/zsh*", "etc/profile.d/*", "etc/profile",
    "etc/environment",
)  # fmt: skip
# The three alternatives are the syntax of sh; that of csh, fish and a module's Tcl or Lua; and the
# JSON of `conda env config vars`.
ASSIGNMENT = (
    r"(?:(?<![\w$]){0}\+?=|\b(?:set|setenv|pushenv|(?:pre|ap)pend[-_]path)[\s(]+(?:-\S+\s+)*"
    r"""["']?{0}\b["']?|"{0}":)(.*)"""
)
INCLUSION = re.compile(r"""(?:^|[\s;&])(?:source|\.)\s+["']?([^\s"';]+)""")
REFERENCE = re.compile(r"\$(?:\{(\w+)[^}]*\}|(\w+))|(?<![\w/])~(?=/)")
UNKNOWN = "\0"  # This stands for the value of a variable that only the file itself knows.


def add_places(target: Target, finding: Finding) -> Finding:
    """Return a finding that also says where each variable that it blames is set, if that shows."""
    home = target.environ.get("HOME", "").rstrip("/")
    for variable in dict.fromkeys([*(fix.variable for fix in finding.fixes), finding.variable]):
        if variable in target.environ and (place := _find_place(target, finding, variable)):
            kind, path, line = place
            file = f"~{path.removeprefix(home)}" if home and path.startswith(f"{home}/") else path
            finding = finding.with_note(kind, name=variable, file=file, line=line)
    return finding


def _find_place(target: Target, finding: Finding, variable: str) -> tuple[str, str, int] | None:
    """Return the kind of note, the file and the line number for the assignment that is to blame."""
    entries = [entry.rstrip("/") for entry in _list_blamed_entries(target, finding, variable)]
    likely = None
    for path, number, value in _list_assigned_values(target, variable):
        if value in entries:
            return "set-in", path, number
        _, is_partly_known, ending = value.rpartition(UNKNOWN)
        if is_partly_known and ending and any(entry.endswith(ending) for entry in entries):
            likely = likely or ("probably-set-in", path, number)
    return likely


def _list_blamed_entries(target: Target, finding: Finding, variable: str) -> list[str]:
    """Return the entries of a variable that a finding's fix drops, or else that hold its path."""
    entries = target.environ[variable].split(os.pathsep)
    for fix in reversed(finding.fixes):
        if fix.variable == variable:
            kept = fix.value.split(os.pathsep) if fix.value else []
            return [entry for entry in entries if entry not in kept]
    holders = [entry for entry in entries if entry and finding.path.startswith(entry)]
    return holders if len(entries) > 1 else entries


def _list_assigned_values(target: Target, variable: str) -> Iterator[tuple[str, int, str]]:
    """Yield each path or word that a line puts into a variable, with its file and line number."""
    assignment = re.compile(ASSIGNMENT.format(re.escape(variable)))
    # A reference to the variable itself only separates the new entries from the old.
    others = {**target.environ, variable: ":"}
    for path in _list_files(target):
        for number, line in enumerate(_read_lines(target, path), 1):
            if match := assignment.search(line):
                text = re.sub(r"""pathJoin\(\s*\w+\s*,\s*["']""", f"{UNKNOWN}/", match[1])
                words = re.findall(r"""[^\s:;,"'()]+""", _expand(text, others)) or [""]
                yield from ((path, number, word.rstrip("/")) for word in words)


def _list_files(target: Target) -> Iterator[str]:
    """Yield the files of loaded modules, the environment and the shells, and what they source."""
    environ = dict(target.environ)
    yield from filter(None, reversed(environ.get("_LMFILES_", "").split(":")))
    places = (
        (environ.get("CONDA_PREFIX"), FILES_IN_A_PREFIX),
        (environ.get("VIRTUAL_ENV"), FILES_IN_A_PREFIX),
        (environ.get("HOME"), FILES_IN_THE_HOME),
        (target.fs.root, FILES_OF_THE_SYSTEM),
    )
    patterns = [(pattern, root) for root, patterns in places if root for pattern in patterns]
    for path in (path for pattern in patterns for path in target.fs.glob(*pattern)):
        names = INCLUSION.findall("\n".join(_read_lines(target, path)))
        files = [path, *(_expand(name, environ) for name in names)]
        yield from (file for file in files if os.path.isabs(file) and UNKNOWN not in file)


def _read_lines(target: Target, path: str) -> list[str]:
    """Return a file's lines without their comments."""
    lines = target.fs.text(path, 1 << 20).split("\n")
    return [re.sub(r"(^|\s)(#|--\s).*", "", line) for line in lines]


def _expand(text: str, environ: dict[str, str]) -> str:
    """Return a text with the values of its variables, and with the home directory for a tilde."""
    return REFERENCE.sub(lambda match: environ.get(match[1] or match[2] or "HOME", UNKNOWN), text)
