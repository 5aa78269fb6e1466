"""What a package or a binary needs of CUDA, and what to preload so that it gets that."""

from __future__ import annotations

from ..._model import Binary, Candidate, Fault, Frozen, Rejection, Requirement

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..._catalog.consumers import Builds, Consumer
    from ..._versions import Version


class Group(Frozen):
    """A Group is needs that stand or fall together, such as all of one extension module's."""

    needs: Sequence[Requirement] = ()
    cuda: Version = ()  # the major that they are built for, as far as their names tell
    library: Candidate | None = None  # one that is opened by its path, and has needs of its own
    owner: str = ""  # a file of the package that has the needs
    is_backend: bool = False  # the package works without it
    is_guess: bool = False  # a binary holds the name as text, and may never open it
    is_for_the_gpu: bool = False  # opened only once a GPU is used, so of no use without a driver
    is_plugin: bool = False  # its owner is no extension module, so C code may be what opens it

    def needs_loader_path(self, outcome: Outcome) -> bool:
        """Return whether the hooks may miss one of its needs. They never miss the driver."""
        return (self.is_plugin or self.is_guess) and not outcome.need.artifact.is_part_of_driver


class Program(Frozen):
    """A Program is an installed package or a binary, with its needs."""

    name: str  # the import name, or the path
    groups: Sequence[Group] = ()
    cuda: Version = ()  # the major that it is built for
    distribution: str = ""
    version: str = ""
    consumer: Consumer | None = None
    binaries: Sequence[Binary] = ()
    skipped: Sequence[Fault] = ()  # files that could not be read
    after: Program | None = None  # a package that it imports before it loads anything
    has_finder: bool = False  # it asks `cuda.pathfinder` for its libraries
    is_native: bool = False  # it is a process of its own

    @property
    def builds(self) -> Builds | None:
        """These are its builds for each CUDA major, if its row names them."""
        return self.consumer.builds if self.consumer else None

    @property
    def links(self) -> set[str]:
        """Return the names of the libraries that its binaries link to."""
        return {name for binary in self.binaries for name in binary.image.needed}

    @property
    def package_name(self) -> str:
        """Return the name that a report has for it: its distribution's, or else its own."""
        return self.distribution or self.name


class Outcome(Frozen):
    """An Outcome is what the loader would give for one need, and what we would load instead."""

    need: Requirement
    default: Candidate | None
    rejection: Rejection | None = None  # to the default
    rescue: Candidate | None = None
    parent: Candidate | None = None  # the CUDA library that has the need, if one has

    @property
    def is_fine(self) -> bool:
        """Whether the need is met with no help from us."""
        return self.default is not None and self.rejection is None

    @property
    def copy(self) -> Candidate | None:
        """The copy that meets the need, with our help if it takes any."""
        return self.default if self.is_fine else self.rescue

    @property
    def is_carried(self) -> bool:
        """Whether the package holds a copy that the loader does not see, and will load that."""
        return self.rescue is not None and self.rescue.origin.route == "carried"

    @property
    def is_own(self) -> bool:
        """Whether the program gets a sound copy by its own means: an RPATH, or a file's path."""
        by_its_rpath = bool(self.default and self.default.origin.route == "rpath")
        return self.is_carried or (self.is_fine and by_its_rpath)

    @property
    def is_beyond_a_loader_path(self) -> bool:
        """Whether the loader takes its copy by an RPATH, which comes before LD_LIBRARY_PATH."""
        default, needed_by = self.default, self.need.needed_by
        return bool(
            default
            and default.origin.route == "rpath"
            and needed_by
            and not needed_by.image.runpath
        )

    @property
    def matters(self) -> bool:
        """Whether an ordinary program suffers from it, left alone."""
        need = self.need
        is_a_bare_name = need.artifact.is_part_of_driver and need.soname.endswith(".so")
        if self.is_fine or self.is_carried or need.rarely_used or is_a_bare_name:
            return False
        return bool(not need.optional or self.default or self.rescue)
