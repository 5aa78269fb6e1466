"""Reads the requirements and the file lists of the installed distributions."""

from __future__ import annotations

import os

from .._model import Frozen, cached
from .._target import Target
from .._target.distributions import Distribution, normalise
from .._versions import Version, parse_version

LARGEST_RECORD = 1 << 24
BINARY_SUFFIXES = (".so", ".pyd", ".dll")
DIGITS = "0123456789"
NAME_CHARACTERS = f"abcdefghijklmnopqrstuvwxyz{DIGITS}_.-"


class RecordEntry(Frozen):
    """One line of a RECORD. The fields stay text, since a damaged file may hold anything."""

    file: str  # from site-packages, with forward slashes
    digest: str
    size: str


class Metadata:
    """Reads the files in the .dist-info directories of one Target."""

    def __init__(self, target: Target) -> None:
        self._fs = target.fs

    def read(self, distribution: Distribution, file: str, limit: int = 1 << 15) -> str:
        """Return the text of a file such as INSTALLER, or "" if there is none."""
        return self._fs.text(os.path.join(distribution.dist_info, file), limit)

    def record(self, distribution: Distribution, *parts: str) -> list[RecordEntry] | None:
        """Return the entries of a RECORD. With `parts`, only lines that contain one are returned.

        The result is None if there is no readable RECORD, as under Bazel.
        """
        lines = self.read(distribution, "RECORD", LARGEST_RECORD).splitlines()
        if not any(line.count(",") >= 2 for line in lines):
            return None
        if parts:
            lines = list(dict.fromkeys(line for part in parts for line in lines if part in line))
        # The hooks read this, and `csv` would import `re`. Only the file's name is ever quoted.
        rows = [line.rsplit(",", 2) for line in lines if line.count(",") >= 2]
        return [RecordEntry(_unquote(file), digest, size) for file, digest, size in rows]

    def is_editable(self, distribution: Distribution) -> bool:
        """Return whether a distribution was installed with `-e`."""
        return '"editable":true' in "".join(self.read(distribution, "direct_url.json").split())

    def is_from_conda(self, distribution: Distribution) -> bool:
        """Return whether conda has installed a distribution."""
        return self.read(distribution, "INSTALLER").strip() == "conda"

    def modules(self, distribution: Distribution) -> list[str]:
        """Return a distribution's import names. This serves where no RECORD lists its files."""
        listed = filter(str.isidentifier, self.read(distribution, "top_level.txt").split())
        return list(listed) or [distribution.name.replace("-", "_")]

    @cached
    def requirements(self, distribution: Distribution) -> list[tuple[str, str]]:
        """Return the normalised name of each requirement, and its whole line with that name.

        The hooks call this inside other programs, where importing `importlib.metadata` would take
        45 ms, and could run a module of the program that has a standard module's name.
        """
        text = self.read(distribution, "METADATA", 0) or self.read(distribution, "PKG-INFO", 0)
        lines = _read_header(text, "requires-dist")
        lines = lines or _convert_requires_txt(self.read(distribution, "requires.txt", 0))
        return list(map(_split_off_name, lines))

    def requires(self, distribution: Distribution, name: str) -> bool:
        """Return whether a distribution requires another, and not only under an extra."""
        lines = [line for required, line in self.requirements(distribution) if required == name]
        return any("extra" not in line.partition(";")[2] for line in lines)

    def oldest_allowed(self, distribution: Distribution, wheel: str) -> Version:
        """Return a distribution's lower bound on one of NVIDIA's wheels, of any CUDA major."""
        for name, line in self.requirements(distribution):
            if wheel in (name, name.rstrip(DIGITS).removesuffix("-cu")):
                for clause in line.removeprefix(name).partition(";")[0].strip(" ()").split(","):
                    if clause.strip().startswith((">=", "==", "~=")):
                        return parse_version(clause.strip(" >=~"))
        return ()


def metadata_of(target: Target) -> Metadata:
    """Return the one reader of a Target's metadata."""
    return target.once(Metadata)


def _unquote(field: str) -> str:
    return field[1:-1].replace('""', '"') if field.startswith('"') else field


def _read_header(text: str, field: str) -> list[str]:
    """Return the values of one field in e-mail style headers, which end at the first empty line."""
    headers = text.replace("\r\n", "\n").partition("\n\n")[0]
    unfolded = headers.replace("\n ", " ").replace("\n\t", " ")
    fields = (line.partition(":") for line in unfolded.split("\n"))
    return [value for name, _, value in fields if name.lower() == field]


def _convert_requires_txt(text: str) -> list[str]:
    """Return an .egg-info's requirements, with each [extra:marker] heading turned into a marker."""
    requirements, markers = [], []
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            markers = [f"({marker})"] if marker else []
            markers += [f'extra == "{extra}"'] if extra else []
        elif not line.startswith("#"):
            requirements.append(f"{line} ; {' and '.join(markers)}" if markers else line)
    return requirements


def _split_off_name(requirement: str) -> tuple[str, str]:
    """Return a requirement's normalised name, and the requirement with its name so spelt."""
    text = requirement.strip()
    end = len(text) - len(text.lower().lstrip(NAME_CHARACTERS))
    name = normalise(text[:end])
    return name, name + text[end:]
