"""Makes the sentences of a finding from its template and its facts."""

from __future__ import annotations

from collections.abc import Mapping
from string import Formatter

from cuda_pathfinder._explain.copies import describe_copy, describe_origin
from cuda_pathfinder._explain.sentences import describe_fault, describe_rejection, describe_release
from cuda_pathfinder._model import Candidate, Fault, Origin, Release
from cuda_pathfinder._records import Gpu
from cuda_pathfinder._tool.observe.messages import Message
from cuda_pathfinder._tool.sentences import join_names
from cuda_pathfinder._versions import format_version
from cuda_pathfinder.integrations.sentences import describe_gpus

from ..finding import Fact, Finding, Note, Rejected
from .templates import FINDINGS, NOTES


class Wording(Formatter):
    """Words each fact in full, by its type. `PublicWording` overrides that for bug reports."""

    def describe(self, finding: Finding) -> str:
        """Return a finding's sentences, with no full stop after the last."""
        fields: dict[str, Fact] = {
            "package": f"{finding.package} {finding.version}".strip(),
            "subject": finding.subject,
            "library": finding.library,
            "path": finding.path,
            "variable": finding.variable,
        }
        *sentences, last = [
            self._fill(FINDINGS[finding.kind], {**fields, **finding.facts}),
            *(self._fill(NOTES[note.kind], {**fields, **note.facts}) for note in finding.notes),
        ]
        return ". ".join([*(sentence.rstrip(".") for sentence in sentences), last])

    def format_field(self, value: Fact, format_spec: str = "") -> str:
        """Return the words for one fact. A list is joined by commas alone with the spec ","."""
        match value:
            case Note():
                return self._fill(NOTES[value.kind], value.facts)
            case list() if value and isinstance(value[0], Gpu):
                return ", ".join(describe_gpus(value))
            case list():
                names = [self.format_field(item) for item in value]
                return ", ".join(names) if format_spec or not names else join_names(names)
            case Message():
                return f"{value.meaning} {value.fix}".strip().rstrip(".")
            case Gpu():
                return self.format_field([value])
            case tuple():
                return format_version(value)
            case int() | float():
                return format(value, format_spec)
        return self.format_outside_fact(value)

    def format_outside_fact(self, fact: Fact) -> str:
        """Return the words for a fact that may hold a name or a path from the user's machine."""
        match fact:
            case Candidate():
                return describe_copy(fact)
            case Fault():
                return describe_fault(fact)
            case Origin():
                return describe_origin(fact) or "a wheel"
            case Release():
                return describe_release(fact)
            case Rejected():
                return describe_rejection(fact.rejection, fact.copy, fact.need)
        return str(fact)

    def _fill(self, template: str, facts: Mapping[str, Fact]) -> str:
        return self.vformat(template, (), facts)


describe = Wording().describe
describe_fact = Wording().format_field
