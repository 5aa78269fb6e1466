"""Takes a fix's edits out of a project's manifest, and leaves the user's own edits in it."""

from __future__ import annotations

import re
from collections.abc import Collection
from difflib import SequenceMatcher
from pathlib import Path

from .files import flush_to_disk

# What an installer adds around a requirement: a table's header, a new list, an index, a setting.
SCAFFOLDING = re.compile(
    rb"\s*(\[|(name|url|default|explicit|priority|extras|rev|subdirectory) *=|\S+ *= *\[\s*$)"
)
ITEM_END = re.compile(rb'(?<="),(?= *["\w])|(?<=\s)(?=#)')  # several may share a line
KEY_START = re.compile(rb"(?m)^(?=[\w[])")
PARAGRAPH_START = re.compile(rb"(?<=[^\n]\n)(?=[\r\n[#])")


def restore_manifest(path: Path, saved: bytes, names: Collection[str]) -> list[str]:
    """Undo each run of changed lines with one of the fix's names, and return notes on the rest.

    The user may have edited the manifest while the fix ran, or long after it was killed.
    """
    current = path.read_bytes() if path.exists() else b""
    if current == saved:
        return []
    restored, dropped = _revert_lines(saved, current, names)
    notes = []
    known = set(_split_into_tokens(saved))
    items = [item for line in dropped for item in ITEM_END.split(line)]
    unknown = [item for item in items if not known.issuperset(_split_into_tokens(item))]
    if not all(_is_the_installers(item, names) for item in unknown):
        copy = path.with_name(f"{path.name}.before-undo")
        copy.write_bytes(current)
        notes.append(f"{path} was edited right beside the fix's change. That version is in {copy}")
    if not current.strip(b"\0") or _summarise(restored) == _summarise(saved):
        restored = saved
    else:
        notes.append(f"the later edits of {path} were kept")
    path.touch()
    with path.open("r+b") as file:  # if it were emptied first, kill -9 could lose the edits
        file.write(restored)
        file.truncate()
    flush_to_disk(path)
    return notes


def _revert_lines(
    saved: bytes, current: bytes, names: Collection[str]
) -> tuple[bytes, list[bytes]]:
    """Return the text without the fix's changes, and the lines that were dropped from it."""
    old, new = saved.splitlines(keepends=True), current.splitlines(keepends=True)
    matcher = SequenceMatcher(None, saved.splitlines(), current.splitlines(), autojunk=False)
    result: list[bytes] = []
    dropped: list[bytes] = []
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        before, after = b"".join(old[old_start:old_end]), b"".join(new[new_start:new_end])
        # The installer and the user may each have appended a table.
        for block in PARAGRAPH_START.split(after) if tag == "insert" else [after]:
            if tag != "equal" and _has_name(before + block, names):
                result.append(before)
                dropped += block.splitlines()
            else:
                result.append(block)
    return b"".join(result), dropped


def _is_the_installers(item: bytes, names: Collection[str]) -> bool:
    return not item.startswith(b"#") and bool(SCAFFOLDING.match(item) or _has_name(item, names))


def _has_name(text: bytes, names: Collection[str]) -> bool:
    words = re.findall(r"[\w.-]+", text.decode(errors="replace").lower())
    return any(re.sub(r"[_.]", "-", word) in names for word in words)


def _summarise(text: bytes) -> list[list[bytes]]:
    """Return what each key holds, whatever an installer has done to its layout and order."""
    blocks = KEY_START.split(text.removeprefix(b"\xef\xbb\xbf"))
    return [sorted(tokens) for tokens in map(_split_into_tokens, blocks) if tokens]


def _split_into_tokens(text: bytes) -> list[bytes]:
    return re.findall(rb"""\w+|[^\s\w,"'\[\]]""", text)
