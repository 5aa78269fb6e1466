"""Removes the secrets that URLs can hold from text that is about to be shown."""

from __future__ import annotations

import re

HIDDEN = "****"
# A backslash or a double quote ends a URL, so that JSON is still JSON after redaction.
# urllib3's errors give only the path and the query, after "url: ".
URL = re.compile(r'(?:(?<=\w://)|(?<=url: )(?=/))[^\s"\\<>]+')
LONGEST_URL = 1 << 13
# A token often stands in place of the user's name, so both go. The user `git` is no secret.
# People paste a password with its slashes unescaped, and `me:12/secret@host` looks like a host, a
# port and a path. So that is hidden too, unless it is a Windows path or a repository's revision.
START = r"(?:^|(?<=://))"
USER = r"(?![A-Za-z]:/)[\w.%@+-]+:"
CREDENTIALS = re.compile(rf"{START}(?!git@)(?:[^/?]*|{USER}(?!\d+/[^@]*\.git@)[^@]*(?:@[^/?]*)?)@")
# The quote or the punctuation after a URL belongs to the sentence around it.
REST = r".*[^'`)\],.:;]"
QUERY = re.compile(rf"(?<=\?){REST}")
# In `a:12/b?c@d`, a password may end at the `@` or a query may start at the `?`, so all of it goes.
PASSWORD_OR_QUERY = re.compile(rf"{START}{USER}\d*/[^@?]*\?[^@]*@{REST}")
CONDA_TOKEN = re.compile(r"(?<=/t/)[\w-]{20,}")


def redact(text: str) -> str:
    """Return a text with asterisks for the credentials and the query of each URL in it."""
    return URL.sub(_redact_url, text)


def shorten(text: str, length: int) -> str:
    """Return the start of a text. It is redacted first, since a password that is cut has no `@`."""
    return redact(text[: length + LONGEST_URL])[:length]


def _redact_url(match: re.Match[str]) -> str:
    url = CREDENTIALS.sub(f"{HIDDEN}@", PASSWORD_OR_QUERY.sub(HIDDEN, match[0]))
    return QUERY.sub(HIDDEN, CONDA_TOKEN.sub(HIDDEN, url))
