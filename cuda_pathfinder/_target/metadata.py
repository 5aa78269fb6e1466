"""What the installed distributions say of themselves: their requirements and their files."""

from __future__ import annotations

import os

from .._model import Frozen
from .._versions import parse_version
from .distributions import normalise

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._versions import Version
    from . import Target
    from .distributions import Distribution

LARGEST_RECORD = 1 << 24
DIGITS = "0123456789"
IN_A_NAME = f"abcdefghijklmnopqrstuvwxyz{DIGITS}_.-"


class RecordEntry(Frozen):
    """A RecordEntry is a line of a RECORD, kept as text since a damaged one may hold anything."""

    file: str  # from site-packages, with forward slashes
    digest: str
    size: str


class Metadata:
    """Metadata is the part of a Target that reads the files in each .dist-info directory."""

    def __init__(self, target: Target) -> None:
        self._fs = target.fs
        self._requirements: dict[str, list[tuple[str, str]]] = {}
        self._mentions: dict[str, str] = {}

    def read(self, distribution: Distribution, file: str, limit: int = 1 << 15) -> str:
        """Return the text of a file such as INSTALLER, or "" if there is none."""
        return self._fs.text(os.path.join(distribution.dist_info, file), limit)

    def record(self, distribution: Distribution, *parts: str) -> list[RecordEntry] | None:
        """Return the entries of a RECORD, or only those that hold one of some texts.

        The result is None if it has no readable RECORD, as under Bazel.
        """
        lines = self.read(distribution, "RECORD", LARGEST_RECORD).splitlines()
        if not any(line.count(",") >= 2 for line in lines):
            return None
        if parts:
            lines = list(dict.fromkeys(line for part in parts for line in lines if part in line))
        # A load reads this too, and `csv` imports `re`. Only the file's name is ever quoted.
        rows = [line.rsplit(",", 2) for line in lines if line.count(",") >= 2]
        return [RecordEntry(_unquoted(file), digest, size) for file, digest, size in rows]

    def is_editable(self, distribution: Distribution) -> bool:
        """Return whether a distribution was installed with `-e`."""
        return '"editable":true' in "".join(self.read(distribution, "direct_url.json").split())

    def is_from_conda(self, distribution: Distribution) -> bool:
        """Return whether conda has installed a distribution."""
        return self.read(distribution, "INSTALLER").strip() == "conda"

    def modules(self, distribution: Distribution) -> list[str]:
        """Return a distribution's import names, for where no RECORD leads to its files."""
        listed = filter(str.isidentifier, self.read(distribution, "top_level.txt").split())
        return list(listed) or [distribution.name.replace("-", "_")]

    def requirements(self, distribution: Distribution) -> list[tuple[str, str]]:
        """Return the normalised name in each requirement, and the requirement with that name."""
        if distribution.dist_info not in self._requirements:
            from importlib import metadata

            # Its own `read_text` would go past the Target's file system.
            methods = {
                "read_text": lambda _, file: self.read(distribution, file, 0),
                "locate_file": lambda _, path: path,
            }
            lines = type("Installed", (metadata.Distribution,), methods)().requires or ()
            self._requirements[distribution.dist_info] = list(map(_split, map(str, lines)))
        return self._requirements[distribution.dist_info]

    def may_require(self, distribution: Distribution, name: str) -> bool:
        """Return False if no requirement names a package. This is quicker than parsing them."""
        if distribution.dist_info not in self._mentions:
            headers = self.read(distribution, "METADATA", 0) or self.read(
                distribution, "PKG-INFO", 0
            )
            text = " ".join(each[:200] for each in headers.lower().split("requires-dist:")[1:])
            text = text or self.read(distribution, "requires.txt").lower()
            self._mentions[distribution.dist_info] = text.replace("_", "-").replace(".", "-")
        return name in self._mentions[distribution.dist_info]

    def requires(self, distribution: Distribution, name: str) -> bool:
        """Return whether a distribution requires another, and not only under an extra."""
        if not self.may_require(distribution, name):
            return False
        # `run` asks this inside a program, whose own `random.py` an import of ours could run.
        headers = list(self.read_requirement_headers(distribution))
        lines = [line for each, line in headers or self.requirements(distribution) if each == name]
        return any("extra" not in line.partition(";")[2] for line in lines)

    def oldest_allowed(self, distribution: Distribution, wheel: str) -> Version:
        """Return a distribution's lower bound on one of NVIDIA's wheels, of any CUDA major.

        The hooks ask this, and they may import neither `importlib.metadata` nor `packaging`.
        """
        for name, line in self.read_requirement_headers(distribution):
            if wheel in (name, name.rstrip(DIGITS).removesuffix("-cu")):
                for clause in line.removeprefix(name).partition(";")[0].strip(" ()").split(","):
                    if clause.strip().startswith((">=", "==", "~=")):
                        return parse_version(clause.strip(" >=~"))
        return ()

    def read_requirement_headers(self, distribution: Distribution) -> Iterator[tuple[str, str]]:
        """Yield what `requirements` returns for a wheel, without importing any module."""
        for line in self.read(distribution, "METADATA", 0).split("\n"):
            if line in ("", "\r"):  # the description follows
                return
            if line.startswith("Requires-Dist:"):
                yield _split(line.partition(":")[2])


def _split(requirement: str) -> tuple[str, str]:
    text = requirement.strip()
    end = len(text) - len(text.lower().lstrip(IN_A_NAME))
    name = normalise(text[:end])
    return name, name + text[end:]


def _unquoted(field: str) -> str:
    return field[1:-1].replace('""', '"') if field.startswith('"') else field
