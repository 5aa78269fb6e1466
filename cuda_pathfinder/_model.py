"""The records that all layers share: requirements, copies of a library, and resolutions.

They hold codes and values. Only `_explain` turns them into sentences.
"""

from __future__ import annotations

import os

from ._versions import abi_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Mapping, Sequence
    from functools import cached_property as cached_property
    from typing import Any, ClassVar, Literal, TypeVar

    from packaging.specifiers import SpecifierSet
    from typing_extensions import dataclass_transform

    from ._catalog import Artifact
    from ._catalog.consumers import Consumer
    from ._formats import Image
    from ._records import Gpu
    from ._types import FaultCode, GapCode, RejectionCode, Route, Tiebreak, VersionSource
    from ._versions import Version

    T = TypeVar("T", bound="Frozen")
    Function = TypeVar("Function", bound=Callable[..., Any])
    # A function that loads some libraries, and runs a query of `_gpu.queries` on the last one.
    Ask = Callable[[str, Sequence["Candidate"]], Sequence[Any]]

else:

    class cached_property:
        """A stand-in for `functools.cached_property`, whose module takes 5 ms to import."""

        def __init__(self, compute: object) -> None:
            self._compute = compute

        def __get__(self, instance: object, owner: type) -> object:
            return vars(instance).setdefault(self._compute.__name__, self._compute(instance))

    def dataclass_transform(**_: object) -> object:
        return lambda cls: cls


def cached(compute: Function) -> Function:
    """Make a function remember its results for as long as its first argument lives.

    That argument is `self`, or a Target. The others must be hashable.
    """
    name = f"{compute.__name__} results"

    def look_up(owner: object, *arguments: object, **options: object) -> object:
        results = owner.__dict__.setdefault(name, {})
        key = (arguments, *options.items()) if options else arguments
        if key not in results:
            results[key] = compute(owner, *arguments, **options)
        return results[key]

    return look_up  # type: ignore[return-value]


@dataclass_transform(frozen_default=True, eq_default=False)
class Frozen:
    """The base of every record: a frozen dataclass without the 18 ms that `dataclasses` costs.

    The annotations of a subclass are its fields. Two instances are equal only if they are the
    same object. `_records.Record` adds comparison by value, for the public results.
    """

    __match_args__: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        if "__match_args__" not in vars(cls):
            fields = [name for name in cls.__annotations__ if not name.startswith("__")]
            cls.__match_args__ += tuple(fields)  # type: ignore[misc]

    def __init__(self, *values: object, **fields: object) -> None:
        # A load makes a hundred records, and `strict=` would add a third to the time of each.
        self.__dict__.update(zip(self.__match_args__, values), **fields)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is read-only")

    def __repr__(self) -> str:
        fields = ", ".join(f"{field}={getattr(self, field)!r}" for field in self.__match_args__)
        return f"{type(self).__name__}({fields})"


def replace(value: T, **changes: object) -> T:
    """Return a copy of a record with some fields changed."""
    return type(value)(**(vars(value) | changes))


class Setting(Frozen):
    """A path that the user has set, with the name of the setting."""

    value: str
    name: str  # the variable, or the argument of configure(), that gave it


class Settings(Frozen):
    """What the user has asked of every search, by variables or by `configure()`."""

    order: Sequence[str]
    stand_in: bool = False
    policy: str = "compatible"
    cuda: Version = ()
    root: Setting | None = None
    pins: Mapping[Artifact, Setting] = {}
    debug: bool = False


class LoaderPaths(Frozen):
    """The directories that the system's loader fixed when the process started."""

    python: Sequence[str] = ()  # what is searched before ld.so.cache when ctypes opens a name
    program_rpath: Sequence[str] = ()  # the executable's RPATH, which every library inherits
    variable: Sequence[str] = ()  # LD_LIBRARY_PATH
    defaults: Sequence[str] = ()
    exact: bool = False  # whether the loader itself reported these, or they are a guess
    glibc: Version = ()


class Binary(Frozen):
    """A library or a program, with its place in a chain of links."""

    path: str
    image: Image
    parent: Binary | None = None  # the binary whose link causes this one to be loaded


class Requirement(Frozen):
    """An artifact that a caller or a binary needs, and the conditions that a copy must meet."""

    artifact: Artifact
    specifier: SpecifierSet | None = None  # the versions of the artifact that are accepted
    cuda: Version = ()
    soname: str = ""
    needed_by: Binary | None = None  # None if it comes straight from a caller of our API
    optional: bool = False  # `needed_by` works without it
    rarely_used: bool = False  # only a few programs ever open it
    oldest: Version = ()  # the oldest version that `needed_by` accepts
    preload_only_if_missing: bool = False  # where the loader finds a good copy, it is left alone
    is_full_name: bool = False  # `soname` has the whole version, as libnvrtc.so.13.0.88 does
    pickled_path: str = ""  # the file that another process had, which is tried before any other

    def accepts_name_of(self, copy: Candidate) -> bool:
        """Return whether a copy has the file name that is asked for, if one is."""
        if self.is_full_name and self.soname.startswith(copy.soname.partition(".so")[0] + ".so."):
            # A wheel's file is named only for its soname, so there the version has to tell.
            version = abi_of(self.soname)
            is_that_file = os.path.basename(copy.real_path) == self.soname
            return is_that_file or copy.numbers[: len(version)] == version
        return not self.soname or copy.answers_to(self.soname)

    @property
    def is_linked(self) -> bool:
        """Return whether `needed_by` links to the library, rather than opening it by name."""
        return self.needed_by is not None and self.soname in self.needed_by.image.needed


class Origin(Frozen):
    """How the search reached a directory."""

    strategy: str
    route: Route
    variable: str = ""  # the variable or setting that led there
    own: bool = False  # it belongs to this Python's environment: a wheel, or its conda prefix
    default: bool = False  # the machine offers it by default; the user did not choose it
    swapped: bool = False  # it was found by trying lib in place of lib64, or the reverse
    neighbour: str = ""  # the library that led there
    through: Origin | None = None  # how that library was found


class Place(Frozen):
    """A directory that a search strategy offers."""

    directory: str
    origin: Origin
    names: Sequence[str] | None = None  # the files to try, where the strategy knows them


class Gap(Frozen):
    """The reason why a search strategy has no directory to offer."""

    strategy: str
    code: GapCode
    path: str | None = None
    subject: str = ""


class Fault(Frozen):
    """The reason why a file cannot be used."""

    code: FaultCode
    file: str
    detail: str = ""  # what the file is, such as "empty", or the system's message
    soname: str = ""  # the dependency that is missing or broken
    cause: Fault | None = None  # what is wrong with the file that it would get for `soname`
    copy: Candidate | None = None  # that file, if it is in the catalogue
    pin: Setting | None = None

    @property
    def root_cause(self) -> Fault:
        """Return the fault at the end of the chain of broken dependencies."""
        return self.cause.root_cause if self.cause else self


class Link(Frozen):
    """The file that the loader would take for a name, with its contents or its fault."""

    path: str
    origin: Origin
    binary: Binary | None = None
    fault: Fault | None = None


class Candidate(Frozen):
    """All that is known about one copy of an artifact, and how the search reached it."""

    artifact: Artifact
    origin: Origin
    file: str
    real_path: str  # the path with every symbolic link resolved
    stamp: object = None  # a value that changes when the file is rewritten
    fault: Fault | None = None
    soname: str = ""
    version: str = ""
    numbers: Version = ()  # `version`, parsed
    cuda: Version = ()  # the CUDA release that it belongs to
    install: str = ""  # the root of its toolkit, or the site-packages of its wheel
    in_wheel: bool = False
    package: str = ""  # the pip or conda package that it came in
    needs: tuple[Requirement, ...] = ()
    binary: Binary | None = None
    rival: Link | None = None  # for a part, another file that its library would open first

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
        return self.real_path.rpartition(os.sep)[0]

    @property
    def major(self) -> int | None:
        return self.cuda[0] if self.cuda else None

    def answers_to(self, soname: str) -> bool:
        """Return whether the loader would accept this copy, once loaded, for a soname."""
        return soname.lower() in (self.soname.lower(), self.name.lower())

    def is_of_another_major(self, other: Candidate) -> bool:
        """Return whether two copies are known to belong to different CUDA majors."""
        return bool(self.cuda and other.cuda) and self.cuda[0] != other.cuda[0]

    def as_loaded(self) -> Candidate:
        """Return this copy once it has loaded, which proves that no dependency is missing."""
        return replace(self, fault=None) if self.fault and self.fault.soname else self


class Build(Frozen):
    """An installed or imported package that is built for one CUDA major."""

    consumer: Consumer
    cuda: Version  # the CUDA major that it is built for
    distribution: str = ""  # "" if the facts come from the imported module
    version: str = ""


class Commitments(Frozen):
    """What the process has already loaded or returned, which later answers must agree with.

    `orphans` and the keys of `refused` are real paths.
    """

    answers: Mapping[Artifact, Candidate] = {}  # earlier answers, which must not change
    given: Sequence[Candidate] = ()  # returned to callers, oldest first; these set the major
    loaded: Sequence[Candidate] = ()  # in the process, whoever loaded them
    orphans: Collection[str] = ()  # loaded for one soname or by a failed load; they set no major
    refused: Mapping[str, Fault] = {}


class Release(Frozen):
    """The CUDA release that an answer should belong to, and the evidence for it."""

    cuda: Version  # () on a machine with no CUDA
    source: VersionSource
    copy: Candidate | None = None
    build: Build | None = None
    variable: str = ""
    tiebreak: Tiebreak | None = None  # what decided, if the source offered several majors


class Hardware(Frozen):
    """The driver and the GPUs that code must suit. An empty field is unknown."""

    driver: Version = ()  # the newest CUDA release that it supports
    gpus: tuple[Gpu, ...] = ()


class Probe:
    """Runs queries on the driver or NVML, and remembers the answers.

    A query has to load the library, so it is a last resort. A load runs it in its own process, and
    `doctor` in a child. Without `ask`, only the stored `answers` are known. `given` describes
    another machine, whose hardware is used in place of this one's.
    """

    def __init__(
        self,
        ask: Ask | None = None,
        given: Hardware | None = None,
        answers: dict[str, Sequence[Any]] | None = None,
    ) -> None:
        self.ask = ask
        self.given = given
        self.answers: dict[str, Sequence[Any]] = {} if answers is None else answers
        self.has_open_questions: bool = False

    def answer(self, question: str, libraries: Sequence[Candidate]) -> Sequence[Any]:
        """Return what the last of the libraries answers to a query, or () if that is unknown."""
        key = f"{question} {libraries[-1].file}"
        if key not in self.answers and self.ask and not self.given:
            self.answers[key] = self.ask(question, libraries)
        self.has_open_questions |= key not in self.answers
        return self.answers.get(key, ())


class Rejection(Frozen):
    """The reason why a rule turned a candidate down."""

    code: RejectionCode
    other: Candidate | None = None  # the copy that it was compared with
    fault: Fault | None = None
    release: Release | None = None
    version: str = ""
    symbol: str = ""


class Conflict(Frozen):
    """Two copies, or a copy and a setting, that are known not to work together."""

    kind: Literal["mixed-majors", "linker-too-old", "against-setting"]
    copy: Candidate  # the linker, or else the later of the two
    other: Candidate | None = None


class Resolution(Frozen):
    """The outcome of resolving one or more requirements."""

    release: Release | None  # None if no rule asked for it
    answers: Mapping[Requirement, Candidate]  # a need that cannot be met has no entry
    picks: Sequence[Candidate]  # the answers and all that they need, in load order
    rejections: Mapping[Requirement, Sequence[tuple[Candidate, Rejection]]]
    conflicts: Sequence[Conflict]

    @property
    def is_whole(self) -> bool:
        """Return whether every requirement has an answer."""
        return len(self.answers) == len(self.rejections)

    @property
    def is_trouble_free(self) -> bool:
        """Return whether there is nothing to raise and nothing to warn about."""
        has_wrong_setting = self.release and self.release.source == "empty-setting"
        return self.is_whole and not self.conflicts and not has_wrong_setting
