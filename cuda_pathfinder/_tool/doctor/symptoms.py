"""Recognises errors in a text, and tells which of doctor's findings would confirm them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from .context import Finding
from .grouping import QUOTING
from .messages import FINDINGS, MESSAGES, Message

LARGEST_LOG = 8 << 20
MOST_OF_A_KIND = 10
LONGEST_ECHO = 120
WITH_OUTPUT = (*QUOTING, "load:", "compile:")  # they quote an error that was met
# A colour code, also as a notebook's file spells one; a quote; and the NULs of UTF-16.
IGNORED = re.compile(r"""(?:\x1b|\\u001b|\\x1b)\[[0-9;?]{0,30}[A-Za-z]|\\?["']|[`\x00]""")
# Spaces and line ends, the frames that are drawn around tracebacks, and torchrun's prefix.
BLANK = re.compile(r"(?:[^!-~]+|\[rank\d+\]:)+")
CODE_IN_TEXT = re.compile(
    r"(?:cu(?:da|dart init|init|da[gs]etdevice\w{0,5})(?: runtime| driver)?\W{0,3}"
    r"(?:error|err|failure|failed|returned)|an error\? error)"
    r"[ :=(]{1,3}(?:with )?(?:code.{1,2}?)?(\d{1,3})\b"
)


class Symptom(NamedTuple):
    """A Symptom is an error that the user has met, with what it usually means."""

    text: str
    meaning: str
    findings: str  # as in Message
    subject: str = ""  # the library or the version that it names
    is_a_finding: bool = False  # the user has given the id of one

    def select(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return the findings that are about this error, and those that are their causes."""
        own = list(filter(self._is_confirmed_by, findings))
        causes = {finding.cause for finding in own}
        return [each for each in findings if each in own or (each.is_fault and each.id in causes)]

    def _is_confirmed_by(self, finding: Finding) -> bool:
        if finding.is_fault and finding.id.startswith(WITH_OUTPUT):
            for other in find_symptoms(finding.message):
                if (other.meaning, other.subject) == (self.meaning, self.subject):
                    return True
        words = f"{finding.id} {finding.message}".lower()
        # A finding names cuDNN by its front library, and a program by the part that it lacks.
        subject = re.sub(r"^libcudnn_\w+", "libcudnn", self.subject)
        for entry in self.findings.split():
            pattern, _, word = entry.partition("=")
            word = (subject if word == "{}" else word).lower()
            has_the_word = re.search(rf"{re.escape(word)}(?!\d)", words)
            if has_the_word and fnmatchcase(finding.id.lower(), pattern.lower()):
                return True
        return finding.id == "settings" and finding.is_fault  # then nothing else was examined


def find_symptoms(text: str) -> list[Symptom]:
    """Return the errors in a log or a line, or the one that a number or a finding's id names."""
    text = BLANK.sub(" ", IGNORED.sub("", text)).strip()
    lower = text.lower()
    finding_id = lower.strip("[]")  # a report has it in brackets
    kind, colon, _ = finding_id.partition(":")
    if kind in FINDINGS and " " not in finding_id:
        findings = finding_id if colon else f"{kind} {kind}:*"
        return [Symptom(finding_id, FINDINGS[kind], findings, is_a_finding=True)]
    if number := re.fullmatch(r"(?:(?:cuda|curesult|error|code):? )*(\d{1,4})", lower):
        rows = [row for row in MESSAGES if row.code and row.code == int(number[1])]
        return [Symptom(f"{r.names.split()[0]} ({r.code})", r.meaning, r.findings) for r in rows]
    codes = {int(match[1]): match for match in CODE_IN_TEXT.finditer(lower)}
    for is_vague in False, True:
        rows = [row for row in MESSAGES if row.is_vague == is_vague]
        symptoms = [each for row in rows for each in _search(row, text, lower, codes)]
        if symptoms:
            return symptoms[:1] if is_vague else symptoms
    return []


def _search(
    row: Message, text: str, lower: str, codes: Mapping[int, re.Match[str]]
) -> Iterator[Symptom]:
    """Yield a symptom for each subject that the text has a row's message about."""
    # One by one, each pattern is searched for by its first letters, which is many times faster.
    patterns = [*row.patterns.split(" | "), *(rf"{name.lower()}\b" for name in row.names.split())]
    matches: dict[str, re.Match[str]] = {}
    for pattern in patterns:
        for match in re.finditer(pattern, lower):
            subject = text[slice(*match.span(match.lastindex))] if match.lastindex else ""
            matches.setdefault(subject, match)
    if row.code and row.code in codes:
        matches.setdefault("", codes[row.code])
    if len(matches) > 1:  # the wording without a subject adds nothing
        matches.pop("", None)
    for subject, match in list(matches.items())[:MOST_OF_A_KIND]:
        echo = text[match.start() : match.end()][-LONGEST_ECHO:]
        yield Symptom(echo, row.meaning, row.findings, subject)
