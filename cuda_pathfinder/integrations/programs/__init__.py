"""Works out which CUDA libraries a package or a binary needs, and which ones to supply.

`reader` and `groups` read the needs from files. `simulation` predicts what the loader would give
for each, and picks a better copy if there is one. `supply` withholds what the machine cannot use.
`quick_check` lets the hooks skip all of that for a binary with no sign of CUDA.
"""

from __future__ import annotations

from ..._model import Binary, Candidate, Fault, Frozen, Rejection, Requirement

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..._catalog.consumers import Builds, Consumer
    from ..._versions import Version


class Group(Frozen):
    """Libraries that are useful only together, such as all that one extension module links to."""

    needs: Sequence[Requirement] = ()
    cuda: Version = ()  # Their CUDA major, if their names show it.
    library: Candidate | None = None  # A CUDA library opened by path, whose own needs count.
    owner: str = ""  # A file in the package that needs them.
    is_backend: bool = False  # The package also works without this group.
    is_guess: bool = False  # A binary only holds the name as text, and may never open it.
    needs_driver: bool = False  # They are opened only for a GPU, so they need a driver.
    is_plugin: bool = False  # The owner is not an extension module, so C code may open it.

    def needs_loader_path(self, outcome: Outcome) -> bool:
        """Return whether only C code asks for a need. The hooks cover the driver even then."""
        return (self.is_plugin or self.is_guess) and not outcome.need.artifact.is_part_of_driver


class Program(Frozen):
    """An installed package or a binary, with the CUDA libraries that it needs."""

    name: str  # A package's import name, or a binary's path.
    groups: Sequence[Group] = ()
    cuda: Version = ()  # The CUDA major that it is built for.
    distribution: str = ""
    version: str = ""
    consumer: Consumer | None = None
    binaries: Sequence[Binary] = ()
    skipped: Sequence[Fault] = ()  # The files that could not be read.
    after: Program | None = None  # A package that it imports first, such as torch.
    has_finder: bool = False  # It gets its libraries from `cuda.pathfinder`.
    is_native: bool = False  # It is an executable, and is not loaded into Python.

    @property
    def builds(self) -> Builds | None:
        """Return the package's builds for each CUDA major, if the consumer table has them."""
        return self.consumer.builds if self.consumer else None

    @property
    def links(self) -> set[str]:
        """Return the names of the libraries that its binaries link to."""
        return {name for binary in self.binaries for name in binary.image.needed}

    @property
    def package_name(self) -> str:
        """Return the name to show in a report, which is the distribution's if there is one."""
        return self.distribution or self.name


class Outcome(Frozen):
    """What the loader would give for one need, and what we would load instead."""

    need: Requirement
    default: Candidate | None  # The copy that the loader takes without us.
    rejection: Rejection | None = None  # Why that copy would fail.
    rescue: Candidate | None = None  # The copy to supply instead.
    parent: Candidate | None = None  # The CUDA library that has this need, if any.

    @property
    def is_fine(self) -> bool:
        """Return whether the need is met with no help from us."""
        return self.default is not None and self.rejection is None

    @property
    def copy(self) -> Candidate | None:
        """Return the copy that meets the need, with or without our help."""
        return self.default if self.is_fine else self.rescue

    @property
    def is_carried(self) -> bool:
        """Return whether the package contains a copy that it will load by path itself."""
        return self.rescue is not None and self.rescue.origin.route == "carried"

    @property
    def is_own(self) -> bool:
        """Return whether the program finds a sound copy itself, by an RPATH or a full path."""
        by_its_rpath = bool(self.default and self.default.origin.route == "rpath")
        return self.is_carried or (self.is_fine and by_its_rpath)

    @property
    def is_beyond_a_loader_path(self) -> bool:
        """Return whether the loader finds its copy by an RPATH, which beats LD_LIBRARY_PATH."""
        default, needed_by = self.default, self.need.needed_by
        return bool(
            default
            and default.origin.route == "rpath"
            and needed_by
            and not needed_by.image.runpath
        )

    @property
    def breaks_program(self) -> bool:
        """Return whether this outcome would break an ordinary program that we do not help."""
        need = self.need
        is_unversioned_driver = need.artifact.is_part_of_driver and need.soname.endswith(".so")
        if self.is_fine or self.is_carried or need.rarely_used or is_unversioned_driver:
            return False
        return bool(not need.optional or self.default or self.rescue)
