"""The state of an environment from before a fix: a journal, and a link to or copy of each file.

Installers replace files and seldom write into them, so a hard link keeps a file's old contents at
no cost. Restoring never uses up the saved files, so it can be interrupted and repeated.
"""

from __future__ import annotations

import filecmp
import hashlib
import json
import os
import shutil
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from . import files
from .files import Entry, read_entries
from .manifests import restore_manifest
from .records import find_records, list_recorded_files

JOURNAL = "journal.json"
FORMAT_VERSION = 1


@dataclass
class Scope:
    """The places that an installer can change. Nothing else is ever removed or rolled back."""

    # Everything under these paths is the installer's. They need not exist yet.
    trees: list[str] = field(default_factory=list)
    # These directories hold packages' records. The files that those list are the installer's too.
    sites: list[str] = field(default_factory=list)
    # These are saved, but are put back only if a new package turns out to have overwritten them.
    neighbours: list[str] = field(default_factory=list)
    lock_files: list[str] = field(default_factory=list)
    manifests: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class SavedState(Scope):
    """The saved files of one environment. The fields are the contents of the journal."""

    directory: str
    outliers: list[str] = field(default_factory=list)  # packages' files that are in no tree
    names: list[str] = field(default_factory=list)  # what the fix may write into a manifest
    entries: dict[str, Entry] = field(default_factory=dict)

    @classmethod
    def load(cls, directory: Path) -> SavedState:
        """Read the journal in a directory, or raise ValueError if it cannot be used."""
        fields = json.loads((directory / JOURNAL).read_bytes())
        if fields.pop("version") != FORMAT_VERSION:
            raise ValueError(f"a later release has saved it. Run: python {directory}")
        if fields["directory"] != str(directory):
            raise ValueError(f"it was saved as {fields['directory']}, and has been moved or copied")
        entries = {path: Entry(*values) for path, values in fields.pop("entries").items()}
        return cls(**fields, entries=entries)

    def add(self, scope: Scope) -> None:
        """Save the files in a scope."""
        for kind, paths in vars(scope).items():
            getattr(self, kind).extend(paths)
        outliers = self._list_outliers(scope.sites)
        self.outliers += outliers
        project_files = [*scope.lock_files, *scope.manifests]
        found = read_entries(scope.trees, is_recursive=True)
        found |= read_entries([*outliers, *scope.neighbours, *project_files])
        os.makedirs(os.path.join(self.directory, "files"), exist_ok=True)
        # On overlayfs, a link to a file of a lower layer would add it to the top layer for good.
        save = files.copy if files.is_on_overlay(Path(self.directory)) else files.link_or_copy
        for path, entry in found.items():
            if path not in self.entries and stat.S_ISREG(entry.mode):
                save(path, self._locate_copy(path))
        self.entries = found | self.entries
        self.protect_from_writes(project_files)

    def protect_from_writes(self, paths: Iterable[str]) -> None:
        """Replace the links to some saved files by copies, which a write in place leaves alone."""
        for saved in map(self._locate_copy, paths):
            if os.path.exists(saved) and os.stat(saved).st_nlink > 1:
                files.copy(saved, f"{saved}.new")
                os.replace(f"{saved}.new", saved)

    def write_journal(self) -> None:
        """Write the journal all at once. While it exists, the fix counts as unfinished."""
        draft = Path(self.directory, f"{JOURNAL}.new")
        draft.write_text(json.dumps({"version": FORMAT_VERSION, **vars(self)}), "ascii")
        files.flush_to_disk(draft)
        files.flush_to_disk(draft.replace(draft.with_name(JOURNAL)))

    def restore(self) -> list[str]:
        """Put everything back, check the result, and return a note for each thing that differs."""
        # The new packages' records are in the trees, so the files that they list must go first.
        outliers = sorted({*self.outliers, *self._list_outliers(self.sites)})
        self._put_back([*self._find_changes(outliers), *self._find_changes_in_trees()])
        project_files = self._find_changes([*self.lock_files, *self.manifests])
        notes = [note for path in project_files for note in self._restore_project_file(path)]
        for path in *self._find_changes(outliers), *self._find_changes_in_trees():
            if "__pycache__" not in path:  # any Python that runs meanwhile may write bytecode
                notes.append(f"{path} was written in place, and keeps that change")
        return notes

    def restore_only(self, paths: Collection[str]) -> None:
        """Put some files back, or remove them if they are new. Any outside the scope are left."""
        outliers = {*self.outliers, *self._list_outliers(self.sites)}
        in_scope = [path for path in paths if self._is_in_a_tree(path) or path in outliers]
        self._put_back(self._find_changes(in_scope))

    def _restore_project_file(self, path: str) -> list[str]:
        # It is written in place, since a container may have mounted this very file.
        if path not in self.entries:
            os.remove(path)
        elif path in self.manifests:
            return restore_manifest(
                Path(path), Path(self._locate_copy(path)).read_bytes(), self.names
            )
        else:
            shutil.copyfile(self._locate_copy(path), path)
            files.flush_to_disk(path)
        return []

    def _put_back(self, paths: Collection[str]) -> None:
        # Everything is removed before anything is created, which makes room on a full disk.
        for path in read_entries(paths):
            self._remove(path)
        saved = sorted(self.entries.keys() & paths)
        # The directory of a file that is in no tree has no entry of its own.
        for directory in {os.path.dirname(path) for path in saved} - set(saved):
            os.makedirs(directory, exist_ok=True)
        for path in saved:
            files.create(path, self.entries[path], self._locate_copy(path))

    def _remove(self, path: str) -> None:
        """Remove what is at a path, and the new directories above it that this leaves empty."""
        if os.path.isdir(path) and not os.path.islink(path):
            if path not in self.entries or not stat.S_ISDIR(self.entries[path].mode):
                shutil.rmtree(path)
        elif os.path.lexists(path):
            os.remove(path)
        with suppress(OSError):
            while path not in self.entries and (path := os.path.dirname(path)) not in self.entries:
                os.rmdir(path)

    def _is_in_a_tree(self, path: str) -> bool:
        return (path + os.sep).startswith(_end_with_separator(*self.trees))

    def _list_outliers(self, sites: Iterable[str]) -> list[str]:
        recorded = list_recorded_files(find_records(sites))
        return [path for path in recorded if not (self._is_in_a_tree(path) or os.path.isdir(path))]

    def _find_changes_in_trees(self) -> list[str]:
        current = read_entries(self.trees, is_recursive=True)
        saved = [path for path in self.entries if self._is_in_a_tree(path)]
        # Parents come first, so nothing is removed through a link that has replaced a directory.
        return [path for path in sorted({*current, *saved}) if self._has_changed(path, current)]

    def _find_changes(self, paths: Collection[str]) -> list[str]:
        current = read_entries(paths)
        return [path for path in paths if self._has_changed(path, current)]

    def _has_changed(self, path: str, current: dict[str, Entry]) -> bool:
        old, new = self.entries.get(path), current.get(path)
        if not (old and new):
            return old != new
        if (old.mode, old.link) != (new.mode, new.link):
            return True
        if not stat.S_ISREG(old.mode) or old.size == new.size == 0:
            return False
        if (old.size, old.modified) != (new.size, new.modified):
            return True
        return old.inode != new.inode and not filecmp.cmp(path, self._locate_copy(path), False)

    def _locate_copy(self, path: str) -> str:
        name = hashlib.sha256(os.fsencode(path)).hexdigest()[:32]
        return f"{self.directory}/files/{name}"


@cache
def _end_with_separator(*paths: str) -> tuple[str, ...]:
    return tuple(path + os.sep for path in paths)
