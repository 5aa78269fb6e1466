"""Removes the secrets that URLs can hold from text that is about to be shown."""

from __future__ import annotations

import re

HIDDEN = "****"
# A backslash or a double quote ends a URL, so that JSON is still JSON after redaction.
# urllib3's errors give only the path and the query, after "url: ".
URL = re.compile(r'(?:(?<=\w://)|(?<=url: )(?=/))[^\s"\\<>]+')
LONGEST_URL = 1 << 13
# A token often stands in place of the user's name, so both go. The user `git` is no secret. People
# paste a password with its slashes unescaped, and then only a port tells a host from a user.
CREDENTIALS = re.compile(r"(?:^|(?<=://))(?!git@)(?:[^/?]*|[\w.%@+-]{2,}:(?!\d*/)[^@]*)@")
CONDA_TOKEN = re.compile(r"(?<=/t/)[\w-]{20,}")
# The quote or the punctuation after a URL belongs to the sentence around it.
QUERY = re.compile(r"(?<=\?).*[^'`)\],.:;]")


def redact(text: str) -> str:
    """Return a text with asterisks for the credentials and the query of each URL in it."""
    return URL.sub(_redact_url, text)


def shorten(text: str, length: int) -> str:
    """Return the start of a text. It is redacted first, since a password that is cut has no `@`."""
    return redact(text[: length + LONGEST_URL])[:length]


def _redact_url(match: re.Match[str]) -> str:
    url = CREDENTIALS.sub(f"{HIDDEN}@", match[0])
    return QUERY.sub(HIDDEN, CONDA_TOKEN.sub(HIDDEN, url))
