"""All that a choice may know about the machine. `_search` answers, and so do tests, with values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Protocol

from .._catalog.artifacts import Artifact
from .._catalog.consumers import Consumer
from .._model import Build, Candidate, Hardware, Need, Settings
from .._records import Gpu
from .._versions import Version


class Facts(Protocol):
    @property
    def settings(self) -> Settings: ...

    def order(self, artifact: Artifact) -> Sequence[str]:
        """The strategies that apply to an artifact."""

    def copies(
        self,
        artifact: Artifact,
        *,
        strategy: str | None = None,
        major: int | None = None,
        on_path: bool = True,
    ) -> Iterator[Candidate]:
        """In search order, and lazily.

        `major` may skip a file whose name shows another. Without `on_path`, what only the entries
        of PATH lead to is left out.
        """

    def beside(self, anchor: Candidate, artifact: Artifact) -> Iterator[Candidate]:
        """The copies in another component's install, and those that its own paths lead to."""

    def loader_gives(self, need: Need) -> Candidate | None:
        """The copy that the system's loader, left alone, would take."""

    def loads_unaided(self, copy: Candidate) -> bool:
        """Whether the loader, left alone, would find a whole file for each of a library's links."""

    def build_of(self, consumer: Consumer, imported: bool) -> Build | None:
        """The consumer, if it is installed, and with `imported`, if it is imported too."""

    def wheel_majors(self) -> list[int]:
        """The CUDA major of each of NVIDIA's wheels on sys.path."""

    def conda_release(self) -> Version:
        """The CUDA release of the interpreter's conda environment, or ()."""

    def kernel_module(self) -> str:
        """The version of the driver's kernel module, or ""."""

    def has_only_geforces(self) -> bool:
        """Whether the kernel module lists GPUs, and calls each of them a GeForce."""

    def wsl_directory(self, artifact: Artifact) -> str | None:
        """How the path of WSL's own copy of a driver file starts, if this is WSL."""


class Linkage(Protocol):
    """How a copy suits a binary that links to it."""

    def is_bundled(self, copy: Candidate) -> bool:
        """Whether it is a package's own copy, and no part of an install of CUDA."""

    def carried(self, need: Need, owner: str) -> Candidate | None:
        """The copy that lies somewhere in the package which has the file `owner`."""

    def lacking(self, need: Need, copy: Candidate) -> list[str]:
        """The symbols and symbol versions for want of which the loader would refuse the pair."""


class Probe(Protocol):
    """What only the driver can tell. Asking loads it, so it is a last resort."""

    assumed: Hardware | None  # another machine's, which stands for this one's

    def gpus(self, libraries: Sequence[Candidate]) -> tuple[Gpu, ...]:
        """Load these in turn, and ask the last, which is NVML. () if any of that fails."""

    def driver_release(self, driver: Candidate) -> Version:
        """The newest CUDA release that it supports, or ()."""
