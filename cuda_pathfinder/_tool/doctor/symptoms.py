"""Tells which of the errors in a text matter, and which of doctor's findings would confirm them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from cuda_pathfinder._tool.observe.errors import Error, choose_errors, read_errors
from cuda_pathfinder._tool.observe.messages import MESSAGES, Message

from .finding import QUOTING, Finding
from .messages import FINDINGS

WITH_OUTPUT = (*QUOTING, "load:", "compile:")  # these findings quote an error that was met


@dataclass(frozen=True)
class Symptom:
    """An error that the user has met, or the id of a finding that they ask about."""

    error: Error
    is_a_finding: bool = False

    def select(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return the findings that are about this error, and those that are their causes."""
        confirming = list(filter(self._is_confirmed_by, findings))
        causes = {finding.cause for finding in confirming}
        return [
            finding
            for finding in findings
            if finding in confirming or (finding.is_fault and finding.id in causes)
        ]

    def _is_confirmed_by(self, finding: Finding) -> bool:
        error = self.error
        if finding.is_fault and finding.id.startswith(WITH_OUTPUT):
            for quoted in read_errors(finding.quoted):
                if (quoted.message, quoted.subject) == (error.message, error.subject):
                    return True
        for entry in error.message.findings.split():
            pattern, _, word = entry.partition("=")
            word = _name_in_findings(error) if word == "{}" else word
            if fnmatchcase(finding.id.lower(), pattern.lower()) and finding.mentions(word):
                return True
        return finding.id == "settings" and finding.is_fault  # then nothing else was examined


def _name_in_findings(error: Error) -> str:
    """Return the name by which a finding would refer to the subject of an error."""
    if error.subject.startswith("-l"):
        return f"lib{error.subject.removeprefix('-l')}"
    # A finding names cuDNN by its front library, and a program by the part that it lacks.
    return re.sub(r"^libcudnn_\w+", "libcudnn", error.subject)


def find_symptoms(text: str) -> list[Symptom]:
    """Return the errors in a message, or the one that a number or a finding's id names."""
    lower = text.strip().lower()
    finding_id = lower.strip("[]")  # a report has it in brackets
    kind, colon, _ = finding_id.partition(":")
    if kind in FINDINGS and len(finding_id.split()) == 1:
        message = Message(FINDINGS[kind], finding_id if colon else f"{kind} {kind}:*", "")
        return [Symptom(Error(message, finding_id), is_a_finding=True)]
    if number := re.fullmatch(r"(?:(?:cuda|curesult|error|code):?\s+)*(\d{1,4})", lower):
        rows = [row for row in MESSAGES if row.code and row.code == int(number[1])]
        return [Symptom(Error(row, f"{row.names.split()[0]} ({row.code})")) for row in rows]
    return list(map(Symptom, choose_errors(read_errors(text))))
