"""Takes the names of users, projects, hosts and clusters out of a report."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import groupby

from cuda_pathfinder._catalog import ARTIFACTS
from cuda_pathfinder._catalog.consumers import CONSUMERS
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.filesystem import FileSystem

# The words that a path may keep. Any other could be somebody's name.
COMMON_WORDS = """
    a aarch64 amd64 anaconda appdata apps arm aws azure bash bashrc bin bit builtins c cache compat
    computing conda conf cpython csh cu cuda d default dev dist dll download drivers engines env
    envs etc exe extras files fish forge fp gcc gcp generic gnu gpu graph h home hpc hpp include kit
    ld lib libc libdevice libs libstdc linux local mamba math micromamba microsoft miniconda
    miniforge mnt module modulefiles modules nvidia nvidiactl ops opt org origin packages pathfinder
    pixi proc profile program programs py pyenv pypoetry pyproject python pytorch root sbin sbsa
    scratch scripts sdk sh share site so software src srv standard stubs sys system targets tegra
    tmp toml toolkit ubuntu users usr uv uvm v var venv versions virtualenvs whl windows wsl x zsh
    zshrc
"""
IN_A_PATH = r"""[^\s"':;,=()\[\]]"""
SEPARATOR = r"([/\\]+)"
# A word, or a whole version. A bare number of three digits or more may be a user's or a project's.
WORD = r"((?<![^\W_])v?\d+(?:\.\d+)+|[^\W_]+)"
VERSION = r"v?\d+(\.\d+)+|\d\d?"
IN_A_PACKAGE = r"((?:site|dist)-packages[/\\](?!.*\.\.[/\\]).*)"  # an RPATH may climb out again
PATH_START = r"(?<![\w./])(?:/|[A-Za-z]:\\)"


def find_paths(fs: FileSystem, line: str) -> Iterator[str]:
    """Yield the paths in a line that exist. Only the disk can tell if a space is part of one."""
    for start in re.finditer(PATH_START, line):
        for end in re.compile(r"\W|$").finditer(line, start.end()):
            path = line[start.start() : end.start()]
            if fs.has_entry(path):
                yield path
            elif end[0] in ("/", "\\"):
                break


class Anonymiser:
    """An Anonymiser replaces each private name by `name1`, `name2` and so on, the same each time.

    `paths` are those that may hold spaces or quotes. `names` are replaced outside paths too.
    """

    def __init__(self, target: Target, paths: Iterable[str], names: Iterable[str]) -> None:
        self._aliases: dict[str, str] = {}
        ours = " ".join(f"{each.name} {each.file} lib{each.file}" for each in ARTIFACTS)
        ours += " " + " ".join(name for each in CONSUMERS for name in each.distributions)
        self._common = {*COMMON_WORDS.split(), *re.findall("[a-z]+", ours.lower())}
        self._common.update(re.findall("[a-z0-9]+", ours.lower()))
        self._home = target.environ.get("USERPROFILE" if target.windows else "HOME", "")
        self._homes = {self._home, repr(self._home)[1:-1], target.fs.real(self._home)} - {"", "/"}

        real_paths = [each for path in paths for each in (path, target.fs.real(path))]
        parts = {part for path in real_paths for part in re.split(r"[/\\]", path) if part}
        spellings = {
            spelling
            for part in parts
            if not re.fullmatch(f"{IN_A_PATH}+|[A-Za-z]:", part)
            for spelling in (part, repr(part)[1:-1], shlex.quote(part).strip("'"))
        }
        piece = "|".join([*map(re.escape, sorted(spellings, key=len, reverse=True)), IN_A_PATH])
        self._run = re.compile(f"(?:{piece})+")
        private = [name for name in names if len(name) > 2 and not self._is_common(name)]
        forms = [re.sub(r"\\?[-_.]", "[-_.]", re.escape(name)) for name in private]
        forms.sort(key=len, reverse=True)
        self._name = re.compile(rf"(?<![^\W_])(?:{'|'.join(forms) or '(?!)'})(?![^\W_])", re.I)

    def hide(self, text: str) -> str:
        """Return a line with `~` for the home directory, and without private names."""
        for home in sorted(self._homes, key=len, reverse=True):
            text = re.sub(rf"(?<![\w.-]){re.escape(home.rstrip('/'))}(?![\w.-])", "~", text)
        text = re.sub(r"(?<=://)[^/\s]*@", "", text)  # a URL's user and password
        text = self._name.sub(lambda match: self._choose_alias(match[0]), text)
        return self._run.sub(
            lambda match: self.hide_path(match[0]) if re.search(SEPARATOR, match[0]) else match[0],
            text,
        )

    def hide_path(self, path: str) -> str:
        """Return a path with only its common words and versions, and all below site-packages."""
        head, *package = re.split(IN_A_PACKAGE, path, maxsplit=1)
        return "".join([*map(self._hide_part, re.split(SEPARATOR, head)), *package])

    def _hide_part(self, part: str) -> str:
        pieces = re.split(WORD, part)  # the words are at the odd places
        is_private = [i % 2 == 1 and not self._is_common(each) for i, each in enumerate(pieces)]
        for i in range(2, len(pieces) - 1, 2):  # acme-labs is one name
            is_private[i] = is_private[i - 1] and is_private[i + 1]
        runs = groupby(zip(pieces, is_private, strict=True), key=lambda pair: pair[1])
        texts = [("".join(piece for piece, _ in run), hidden) for hidden, run in runs]
        return "".join(self._choose_alias(text) if hidden else text for text, hidden in texts)

    def _is_common(self, word: str) -> bool:
        word = word.lower()
        stem = word.rstrip("0123456789")  # lib64, x86 and cu126 are common, and c123 is somebody
        is_numbered = stem in self._common and len(word) - len(stem) <= (3 if stem[1:] else 2)
        is_ours = word in self._common or word in self._aliases.values()
        return is_numbered or is_ours or bool(re.fullmatch(VERSION, word))

    def _choose_alias(self, name: str) -> str:
        key = re.sub(r"[\W_]+", "-", name.lower())
        return self._aliases.setdefault(key, f"name{len(self._aliases) + 1}")
