"""The read-only results that the public functions return."""

from __future__ import annotations

from ._model import Frozen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import ClassVar

    from ._types import FoundVia, Kind, Verdict


class Record(Frozen):
    """A public result. Two of them are equal if their classes and their fields are."""

    __match_args__: ClassVar[tuple[str, ...]] = ()

    def _values(self) -> tuple[object, ...]:
        return tuple(getattr(self, field) for field in self.__match_args__)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(self._values())


class Found(Record):
    """One CUDA component, and how it was found."""

    name: str
    kind: Kind
    path: str  # for headers, the directory to pass to the compiler
    found_via: FoundVia
    detail: str  # such as the variable or the package that led to it
    version: str | None
    cuda_version: tuple[int, ...] | None  # (13, 5), or (13,) if only the major is known


class Step(Record):
    """One decision of a search: what a place held, and what became of it."""

    strategy: str
    path: str | None
    verdict: Verdict
    reason: str


class Trace(Record):
    """The result of one search and all of its decisions, in search order."""

    found: Found | None
    steps: tuple[Step, ...]


class DriverInfo(Record):
    """The version of the NVIDIA driver, and the newest CUDA release that it supports."""

    version: str | None
    cuda_version: tuple[int, ...]
    source: str  # the library that answered: "nvml" or "driver"


class Gpu(Record):
    """The model of one GPU."""

    name: str
    architecture: tuple[int, int]  # its compute capability: (9, 0) is sm_90
