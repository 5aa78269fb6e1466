"""The nouns that the layers share: requirements, what is known of each copy, and the resolution.

They hold codes and values, never sentences. `_explain` makes the words.
"""

from __future__ import annotations

import os

from ._versions import abi_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Mapping, Sequence
    from functools import cached_property as cached_property
    from typing import Any, Literal, TypeVar

    from packaging.specifiers import SpecifierSet
    from typing_extensions import dataclass_transform

    from ._catalog import Artifact
    from ._catalog.consumers import Consumer
    from ._formats import Flaw, Image
    from ._records import Gpu
    from ._versions import Version

    T = TypeVar("T", bound="Frozen")
    # It loads some libraries in turn, and puts a question of `_gpu.queries` to the last.
    Ask = Callable[[str, Sequence["Candidate"]], Sequence[Any]]

    Route = Literal[
        "variable", "loader-path", "cache", "default-directory", "dll-order", "toolkit", "wheel",
        "own-conda", "nvcc", "usual-location", "installer", "driver-directory", "beside", "rpath",
        "carried", "other-code", "by-name", "pickle",
    ]  # fmt: skip
    FaultCode = Literal[
        Flaw, "other-library", "stub", "unreadable", "not-executable", "refused", "missing-need",
        "broken-need", "pinned-away", "empty-pin",
    ]  # fmt: skip
    VersionSource = Literal[
        "setting", "empty-setting", "imported", "in-use", "loaded", "pinned", "installed",
        "own-packages", "variable", "machine", "nothing", "caller", "parent",
    ]  # fmt: skip
    Tiebreak = Literal["driver", "gpu", "toolchain", "order", "set"]
    RejectionCode = Literal[
        "unusable", "other-soname", "other-version", "old-driver", "unknown-minor", "other-release",
        "other-build", "soname-taken", "old-soname", "other-major", "unknown-major", "parts-loaded",
        "old-linker", "new-feeder", "older-than-own", "only-by-default", "displaces-linker",
        "other-install", "not-wsl", "older-than-module", "newer-than-module", "older-than-required",
        "lacks-symbol",
    ]  # fmt: skip
    GapCode = Literal[
        "no-directory", "no-file", "no-toolkit", "no-wheel", "no-conda", "no-cache-entry",
        "bad-cache", "left-to-conda", "unset", "stale", "not-made",
    ]  # fmt: skip
else:

    class cached_property:
        """A cached_property works as that of `functools` does, which takes 5 ms to import."""

        def __init__(self, compute: object) -> None:
            self._compute = compute

        def __get__(self, instance: object, owner: type) -> object:
            return vars(instance).setdefault(self._compute.__name__, self._compute(instance))

    def dataclass_transform(**_: object) -> object:
        return lambda cls: cls


@dataclass_transform(frozen_default=True, eq_default=False)
class Frozen:
    """A subclass is a frozen dataclass, without the 18 ms that `dataclasses` takes to import."""

    def __init__(self, *values: object, **fields: object) -> None:
        # A load makes a hundred of these, and zip's keyword would add a third to the time of each.
        self.__dict__.update(zip(type(self).__annotations__, values), **fields)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is read-only")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"


def replace(value: T, **changes: object) -> T:
    """Return a copy of a value in which some fields are changed."""
    return type(value)(**(vars(value) | changes))


class Setting(Frozen):
    """A Setting is a path that the user gave."""

    value: str
    name: str  # of the variable, or of the argument of configure()


class Settings(Frozen):
    """Settings are what the user has asked of every search."""

    order: Sequence[str]
    stand_in: bool = False
    policy: str = "compatible"
    cuda: Version = ()
    root: Setting | None = None
    pins: Mapping[Artifact, Setting] = {}
    debug: bool = False


class LoaderPaths(Frozen):
    """LoaderPaths are the directories that the system's loader settled on as a process started."""

    python: Sequence[str] = ()  # for a name that ctypes opens, up to the cache
    program_rpath: Sequence[str] = ()  # the executable's, which every library inherits
    variable: Sequence[str] = ()  # LD_LIBRARY_PATH
    defaults: Sequence[str] = ()
    exact: bool = False  # whether this is the loader's own word
    glibc: Version = ()


class Binary(Frozen):
    """A Binary is a library or a program, as the system's loader meets it."""

    path: str
    image: Image
    parent: Binary | None = None  # the one whose link brings it in


class Requirement(Frozen):
    """A Requirement is what a caller, a library or any other binary must have."""

    artifact: Artifact
    specifier: SpecifierSet | None = None  # on the artifact's own version
    cuda: Version = ()
    soname: str = ""
    needed_by: Binary | None = None  # None for a caller
    optional: bool = False  # its owner can do without
    rarely_used: bool = False  # only a few programs ever open it
    oldest: Version = ()  # the oldest version that its owner accepts
    preload_only_if_missing: bool = False  # where the loader finds a good copy, it is left alone
    is_full_name: bool = False  # `soname` has the whole version, as libnvrtc.so.13.0.88 does

    def accepts_name_of(self, copy: Candidate) -> bool:
        """Return whether a copy has the file name that is asked for, if one is."""
        if self.is_full_name and self.soname.startswith(copy.soname.partition(".so")[0] + ".so."):
            # A wheel's file is named only for its soname, so there the version has to tell.
            version = abi_of(self.soname)
            is_that_file = os.path.basename(copy.real) == self.soname
            return is_that_file or copy.numbers[: len(version)] == version
        return not self.soname or copy.answers_to(self.soname)

    @property
    def is_linked(self) -> bool:
        """Return whether its owner links to it, and does not just open it by name."""
        return self.needed_by is not None and self.soname in self.needed_by.image.needed


class Origin(Frozen):
    """An Origin tells how the search came to a directory."""

    strategy: str
    route: Route
    variable: str = ""  # the variable or setting that led there
    own: bool = False  # the environment that this Python's packages were resolved in
    default: bool = False  # the machine's defaults offer it, and nothing that the user did
    swapped: bool = False  # lib for lib64, or the reverse
    neighbour: str = ""  # the library that led there
    through: Origin | None = None  # how that library was found


class Place(Frozen):
    """A Place is a directory that a strategy offers."""

    directory: str
    origin: Origin
    names: Sequence[str] | None = None  # the files to try, where the strategy knows them


class Gap(Frozen):
    """A Gap tells why a strategy has no directory to offer."""

    strategy: str
    code: GapCode
    path: str | None = None
    subject: str = ""


class Fault(Frozen):
    """A Fault tells why a file cannot be used."""

    code: FaultCode
    file: str
    detail: str = ""  # for people: what a reader or the system had to say
    soname: str = ""  # what it lacks
    cause: Fault | None = None  # the fault of the file that it would get for that
    copy: Candidate | None = None  # that file, if it is in the catalogue
    pin: Setting | None = None

    @property
    def root_cause(self) -> Fault:
        return self.cause.root_cause if self.cause else self


class Candidate(Frozen):
    """A Candidate is all that is known of one copy of an artifact, as reached by one route."""

    artifact: Artifact
    origin: Origin
    file: str
    real: str  # with every link resolved
    stamp: object = None  # it changes when the file does
    fault: Fault | None = None
    soname: str = ""
    version: str = ""
    numbers: Version = ()  # of `version`
    cuda: Version = ()  # the release that it belongs to
    install: str = ""  # a root, or a wheel's site-packages
    in_wheel: bool = False
    package: str = ""  # the pip or conda package that it came in
    needs: tuple[Requirement, ...] = ()
    binary: Binary | None = None

    @property
    def path(self) -> str:
        """Return what a caller gets: the file, or the directory to include headers from."""
        if self.artifact.kind == "headers":
            return self.file[: -len(self.artifact.file) - 1]
        return self.file

    @property
    def name(self) -> str:
        return self.file.rpartition(os.sep)[2]

    @property
    def directory(self) -> str:
        return self.file.rpartition(os.sep)[0]

    @property
    def real_directory(self) -> str:
        return self.real.rpartition(os.sep)[0]

    @property
    def major(self) -> int | None:
        return self.cuda[0] if self.cuda else None

    def answers_to(self, soname: str) -> bool:
        return soname.lower() in (self.soname.lower(), self.name.lower())

    def is_of_another_major(self, other: Candidate) -> bool:
        return bool(self.cuda and other.cuda) and self.cuda[0] != other.cuda[0]


class Build(Frozen):
    """A Build is a package that uses CUDA, as it is installed or imported."""

    consumer: Consumer
    cuda: Version  # what it is built for
    distribution: str = ""  # "" where the imported module has told
    version: str = ""


class Commitments(Frozen):
    """Commitments are what the process has done, and must keep to. The keys are real paths."""

    answers: Mapping[Artifact, Candidate] = {}  # to plain requests; they stand
    given: Sequence[Candidate] = ()  # handed out, oldest first, so that they set the major
    loaded: Sequence[Candidate] = ()  # in the process, whoever loaded them
    orphans: Collection[str] = ()  # they set no major: loaded for a soname, or in vain
    refused: Mapping[str, Fault] = {}


class Release(Frozen):
    """A Release is the CUDA release that an answer should belong to, and what says so."""

    cuda: Version  # () on a machine with no CUDA
    source: VersionSource
    copy: Candidate | None = None
    build: Build | None = None
    variable: str = ""
    tiebreak: Tiebreak | None = None


class Hardware(Frozen):
    """Hardware is what code must suit to run. An empty field is unknown, and rules nothing out."""

    driver: Version = ()  # the newest CUDA release that it supports
    gpus: tuple[Gpu, ...] = ()


class Probe:
    """A Probe puts questions to the driver, each once. Asking loads it, so it is a last resort.

    A load asks in its own process, and doctor in a child. With no `ask`, only what is among the
    `answers` is known. `given` is another machine's hardware, which stands for this one's.
    """

    def __init__(
        self,
        ask: Ask | None = None,
        given: Hardware | None = None,
        answers: dict[str, Sequence[Any]] | None = None,
    ) -> None:
        self.ask = ask
        self.given = given
        self.answers = {} if answers is None else answers
        self.has_open_questions = False

    def answer(self, question: str, libraries: Sequence[Candidate]) -> Sequence[Any]:
        """Return the answer to a question, or () if there is none."""
        key = f"{question} {libraries[-1].file}"
        if key not in self.answers and self.ask and not self.given:
            self.answers[key] = self.ask(question, libraries)
        self.has_open_questions |= key not in self.answers
        return self.answers.get(key, ())


class Rejection(Frozen):
    """A Rejection tells why a rule does not want a candidate."""

    code: RejectionCode
    other: Candidate | None = None  # the copy that it is held against
    fault: Fault | None = None
    release: Release | None = None
    version: str = ""
    symbol: str = ""


class Conflict(Frozen):
    """A Conflict is two things that are known not to work together."""

    kind: Literal["mixed-majors", "linker-too-old", "against-setting"]
    copy: Candidate  # the linker, or else the later of the two
    other: Candidate | None = None


class Resolution(Frozen):
    """A Resolution is what a set of requirements gets."""

    release: Release | None  # None where no rule had to know it
    answers: Mapping[Requirement, Candidate]  # a need that cannot be met has no entry
    picks: Sequence[Candidate]  # the answers and all that they need, in load order
    rejections: Mapping[Requirement, Sequence[tuple[Candidate, Rejection]]]
    conflicts: Sequence[Conflict]

    @property
    def is_whole(self) -> bool:
        """Return whether every requirement has an answer."""
        return len(self.answers) == len(self.rejections)

    @property
    def is_good(self) -> bool:
        """Return whether there is nothing to raise or to warn of."""
        has_a_wrong_setting = self.release and self.release.source == "empty-setting"
        return self.is_whole and not self.conflicts and not has_a_wrong_setting
