"""A finding: one result of a check, as data. The package `render` makes its sentence."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

from cuda_pathfinder._model import Candidate, Fault, Origin, Rejection, Release, Requirement
from cuda_pathfinder._records import Gpu
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.observe.messages import Message
from cuda_pathfinder._versions import Version

from .evidence import Evidence

# The ids of the findings that concern every package which uses the GPU.
OF_THE_DRIVER = ("driver", "driver-too-old", "stub-driver", "wrong-driver", "gpu", "load:cuda")
# The ids that start so hold a program's own words, which the user may know the fault by.
QUOTING = ("import:", "compute:", "kernels-off:", "command")

Status = Literal["ok", "warning", "problem", "skipped"]
Fixes = list[Fix | None]  # None stands where no fix is known, and is left out of the plan


@dataclass(frozen=True)
class Quote:
    """Text that doctor did not word, such as a package's error. It may hold anything."""

    text: str
    exception: str = ""  # the name of the exception's class, if the text is an exception's

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Rejected:
    """The reason why a copy of a library does not meet a requirement."""

    rejection: Rejection
    copy: Candidate
    need: Requirement


@dataclass(frozen=True)
class Note:
    """A further sentence of a finding, or a part of one. Its kind names a template."""

    kind: str
    facts: Mapping[str, Fact] = field(default_factory=dict)


# A fact's type decides how it is worded, and how much of it a public bug report may show. A `str`
# is a name or a path, and never a sentence. A tuple is a version, and a list is an enumeration.
Fact: TypeAlias = (
    "str | float | Version | Candidate | Fault | Origin | Release | Gpu | Quote | Rejected | Note"
    " | Message | Sequence[Fact]"
)


@dataclass(frozen=True)
class Finding:
    """One result of a check, good or bad, with the fixes for it."""

    kind: str  # a topic and a case, such as "needs.missing". It names a template
    status: Status
    subject: str = ""  # follows the topic in the id, as in "needs:torch"
    package: str = ""  # the installed distribution whose verdict it counts towards
    version: str = ""  # of that distribution
    library: str = ""  # the file name of the library that it is about
    path: str = ""  # the file that is at fault
    variable: str = ""  # the environment variable that is at fault
    cause: str = ""  # the id of the finding that explains it, or the directory of a wrong copy
    facts: Mapping[str, Fact] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    fixes: tuple[Fix, ...] = ()  # the plan takes all of them, or none
    fallback: tuple[Fix, ...] = ()  # used instead if the fixes would harm another package
    moves_to: int = 0  # the CUDA major that the fixes take the environment to, if they do
    is_optional: bool = False  # no program suffers, so the fixes are shown and left out of the plan
    is_ok_if_pinned: bool = False  # it counts as ok if a package's requirements forbid the fixes
    is_observed: bool = False  # it was seen in a command, a process or a module of --import
    evidence: Evidence | None = None  # where it quotes a failure: what was seen of that
    explains: Evidence | None = None  # the failure that it was found from

    @property
    def topic(self) -> str:
        """Return the first part of the kind, which is also the first part of the id."""
        return self.kind.partition(".")[0]

    @property
    def id(self) -> str:
        """Return the documented id, such as "needs:torch"."""
        return f"{self.topic}:{self.subject}" if self.subject else self.topic

    @property
    def is_fault(self) -> bool:
        """Return whether this is a problem or a warning."""
        return self.status in ("problem", "warning")

    @property
    def quoted(self) -> str:
        """Return the error or the output of another program that this finding quotes, or ""."""
        leaves = _flatten([*self.facts.values(), *self.notes])
        return "\n".join(fact.text for fact in leaves if isinstance(fact, Quote))

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """Return the names, paths and versions that describe the fault, whoever suffers from it."""
        fields = self.kind, self.library, self.path, self.variable
        return tuple(map(str, _flatten([*fields, *self.facts.values(), *self.notes])))

    @property
    def identity(self) -> tuple[str, ...]:
        """Return a key that is equal for two findings which say the same of the same package."""
        return self.id, self.package, self.version, *self.terms

    def mentions(self, name: str) -> bool:
        """Return whether the id or a term holds a name, in any case. "so.1" is not in "so.12"."""
        pattern = re.compile(rf"{re.escape(name)}(?!\d)", re.IGNORECASE)
        return any(map(pattern.search, self.identity))

    def with_fixes(
        self,
        fixes: Iterable[Fix | None],
        fallback: Iterable[Fix | None] = (),
        *,
        otherwise: Note | None = None,
        **fields: Any,
    ) -> Finding:
        """Return a copy with these fixes in place of its own, or with `otherwise` if there is none.

        `fields` are other fields to set, such as `is_optional`.
        """
        known, second = tuple(filter(None, fixes)), tuple(filter(None, fallback))
        notes = (*self.notes, otherwise) if otherwise and not known else self.notes
        return replace(self, fixes=known, fallback=second, notes=notes, **fields)

    def with_note(self, kind: str, **facts: Fact) -> Finding:
        """Return a copy that has one more sentence."""
        return replace(self, notes=(*self.notes, Note(kind, facts)))


def report(
    kind: str,
    status: Status,
    subject: str = "",
    *,
    package: str = "",
    version: str = "",
    library: str = "",
    path: str = "",
    variable: str = "",
    cause: str = "",
    **facts: Fact,
) -> Finding:
    """Return a finding with no fixes. A fact named `copy` supplies its library and its path."""
    if isinstance(copy := facts.get("copy"), Candidate):
        library, path = library or copy.name, path or copy.path
    return Finding(kind, status, subject, package, version, library, path, variable, cause, facts)


def problem_if(is_serious: bool) -> Status:
    """Return "problem" for a serious fault, and "warning" for another."""
    return "problem" if is_serious else "warning"


def _flatten(facts: Iterable[Fact]) -> Iterator[str | Quote]:
    """Yield the names, paths, versions and quotes that some facts consist of."""
    for fact in facts:
        match fact:
            case str() | Quote():
                yield fact
            case list():
                yield from _flatten(fact)
            case Note():
                yield from _flatten([fact.kind, *fact.facts.values()])
            case Candidate():
                yield from (fact.artifact.name, fact.path, fact.version)
            case Fault():
                yield from (fact.code, fact.file, fact.soname, Quote(fact.detail))
                yield from _flatten([fact.cause] if fact.cause else [])
            case Rejected(rejection):
                yield from _flatten([rejection.code, rejection.symbol, rejection.fault or ""])
            case Origin():
                yield fact.variable
            case Release():
                yield fact.source
            case _:
                yield str(fact)
