"""Reads the log that one watched Python and its forks write, while it grows.

The lines that start with `python=`, `caller=` and `mapped=` are from `child.watched`. The rest are
glibc's, for LD_DEBUG=libs,files, which are the same from glibc 2.17 to 2.41. A load gives these,
each after the process's id:

    file=libcudart.so.12 [0];  needed by /site/app/_C.so [0]
     search path=/opt/cuda/lib64        (LD_LIBRARY_PATH)
      trying file=/opt/cuda/lib64/libcudart.so.12
    file=libcudart.so.12 [0];  generating link map

Where no file is found, the last line is missing, and nothing else says so.
"""

from __future__ import annotations

import ast
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from cuda_pathfinder._tool.library_names import identify_library

from .observation import Gap, LoadedLibrary, MissingLibrary, PythonProcess, Why

K = TypeVar("K")
V = TypeVar("V")

MOST_ENTRIES = 5000  # of each kind
MOST_OPEN_SEARCHES = 256
LARGEST_LOG = 4 << 20
CUDA_WEIGHT = 1000  # one search for a CUDA library counts for this many others
LINE = re.compile(
    r"^ *(?P<pid>\d+):\t *(?:"
    r"file=(?P<name>.*) \[\d+\];  (?:(?:needed|dynamically loaded) by (?P<asker>.*) \[\d+\]"
    r"|(?P<mapping>generating) link map|(?P<unmapping>destroying) link map)"
    r"|trying file=(?P<tried>.*)|search (?P<search>.*)|python=(?P<python>.*)|mapped=(?P<mapped>.*)"
    r"|caller=(?P<caller>.*)|(?P<error>.*: error: .*) \(fatal\)|calling (?P<call>init|fini): .*)$",
    re.MULTILINE,
)
SOURCES: dict[str, Why] = {
    "\t(LD_LIBRARY_PATH)": "LD_LIBRARY_PATH",
    "\t(RPATH": "RPATH",
    "\t(RUNPATH": "RUNPATH",
    "\t(system search path)": "default directory",
    "cache=": "ld.so.cache",
}


@dataclass
class Sightings:
    """What has been seen so far. The dicts that have no values serve as sets that keep order."""

    loaded: dict[str, LoadedLibrary] = field(default_factory=dict)  # by the real path
    missing: dict[MissingLibrary, None] = field(default_factory=dict)  # of processes that ended
    files: dict[str, None] = field(default_factory=dict)
    pythons: Counter[PythonProcess] = field(default_factory=Counter)  # with the activity of each
    loader_errors: dict[str, None] = field(default_factory=dict)
    gaps: set[Gap] = field(default_factory=set)

    def add_files(self, binaries: Iterable[LoadedLibrary]) -> None:
        """Note some binaries that were loaded. The first word of why each was chosen stands."""
        for binary in binaries:
            remember(self.files, binary.path, None)
            if identify_library(binary.name) or identify_library(binary.path):
                remember(self.loaded, os.path.realpath(binary.path), binary)

    def add_python(self, python: PythonProcess, activity: int) -> None:
        """Note a Python that has run, with a measure of how much it has done with CUDA."""
        if len(self.pythons) < MOST_ENTRIES:
            self.pythons[python] += activity

    def list_pythons(self) -> tuple[PythonProcess, ...]:
        """Return the Pythons, from the one that has done the most with CUDA."""
        return tuple(python for python, _ in self.pythons.most_common())


@dataclass
class Search:
    """The loader's search for one name, as far as it has come."""

    name: str
    needed_by: str
    directory: str  # that of a library which is asked for by its path
    path: str  # the one that it has tried last
    why: Why


class LoaderLog:
    """One log file, how far it has been read, and the libraries that its process still lacks.

    `python` is what is known of the process until the log describes it.
    """

    def __init__(self, path: Path, seen: Sightings, python: PythonProcess | None = None) -> None:
        self.path = path
        self.missing: dict[MissingLibrary, None] = {}
        self._seen = seen
        self._offset = 0
        self._python = python or PythonProcess("", "", {})
        self._searches: dict[str, Search] = {}  # by the process's id
        self._error = ""
        self._callers: dict[str, str] = {}  # the Python file that has given each name to ctypes
        self._latest_misses: set[MissingLibrary] = set()
        self._activity = 0

    def read(self) -> None:
        """Read the new lines, and empty the file if it has grown large."""
        with self.path.open("rb") as file:
            file.seek(self._offset)
            data = file.read(LARGEST_LOG)
        data = data[: data.rfind(b"\n") + 1]
        self._offset += len(data)
        for line in LINE.finditer(os.fsdecode(data).replace("\r\n", "\n")):
            self._read_line(line)
        if (size := self.path.stat().st_size) > LARGEST_LOG:
            if size > self._offset:
                self._seen.gaps.add(Gap.LOG_CUT_SHORT)
                self._searches.clear()  # their ends are lost
            os.truncate(self.path, 0)  # the loader appends, so it goes on from the start
            self._offset = 0

    def finish(self) -> None:
        """Take the open searches for failed, and add this Python and its misses to the rest."""
        for pid in list(self._searches):
            self._give_up(pid)
        for miss in self.missing:
            remember(self._seen.missing, replace(miss, is_last=miss in self._latest_misses), None)
        if self._python.executable:
            self._seen.add_python(self._python, self._activity)
        if not self._activity:
            self._seen.gaps.add(Gap.NO_LOADER_LOG)

    def _read_line(self, line: re.Match[str]) -> None:
        pid, search = line["pid"], self._searches.get(line["pid"])
        if line["tried"] and search:
            search.path = line["tried"]
        elif line["search"] and search:
            sources = (why for sign, why in SOURCES.items() if sign in line["search"])
            search.why = next(sources, "unknown")
        elif line["asker"] is not None:
            self._give_up(pid)
            self._start_search(pid, line["name"], line["asker"])
        elif line["mapping"] and search:
            self._succeed(self._searches.pop(pid))
        elif line["error"] or line["call"]:
            self._error = line["error"] or ""
        elif line["unmapping"] and self._error:
            # Each dlsym that finds nothing logs an error too, but only a failed load unmaps after.
            remember(self._seen.loader_errors, self._error, None)
        elif line["python"]:
            self._python = PythonProcess(*ast.literal_eval(line["python"]))
        elif line["caller"]:
            remember(self._callers, *ast.literal_eval(line["caller"]))
        elif line["mapped"]:
            paths = ast.literal_eval(line["mapped"])
            self._seen.add_files(LoadedLibrary(os.path.basename(path), path) for path in paths)

    def _start_search(self, pid: str, name: str, needed_by: str) -> None:
        self._error = ""
        self._activity += CUDA_WEIGHT if identify_library(name) else 1
        needed_by = self._callers.pop(name, needed_by)
        is_preloaded = name in re.split("[ :]", self._python.variables.get("LD_PRELOAD", ""))
        why: Why = "LD_PRELOAD" if is_preloaded else "path"
        if "/" in needed_by:  # the program itself is named as its command has named it
            needed_by = self._make_absolute(needed_by)
        self._searches[pid] = Search(
            os.path.basename(name), needed_by, os.path.dirname(name), name, why
        )
        if len(self._searches) > MOST_OPEN_SEARCHES:
            self._give_up(next(iter(self._searches)))

    def _succeed(self, search: Search) -> None:
        path = self._make_absolute(search.path)
        self._seen.add_files([LoadedLibrary(search.name, path, search.needed_by, search.why)])
        self._forget_misses(search.name)
        if "-packages/" in path and not identify_library(path):
            self._latest_misses.clear()

    def _give_up(self, pid: str) -> None:
        """End a search that has mapped no file."""
        if not (search := self._searches.pop(pid, None)):
            return
        path = self._make_absolute(search.path)
        if os.path.isfile(path):  # it is damaged, or was loaded already under another name
            remember(self._seen.files, path, None)
            self._forget_misses(search.name)
        elif identify_library(search.name):
            miss = MissingLibrary(search.name, search.needed_by, search.directory)
            remember(self.missing, miss, None)
            self._latest_misses.update(self.missing.keys() & {miss})

    def _forget_misses(self, name: str) -> None:
        """Forget the failed searches for a library, since healthy programs try several names."""
        stem = name.partition(".so")[0]
        self.missing = {miss: None for miss in self.missing if miss.name.split(".so")[0] != stem}

    def _make_absolute(self, path: str) -> str:
        """Return a path from the root, without the ".." that $ORIGIN leaves in it."""
        directory, name = os.path.split(os.path.join(self._python.directory, path))
        return os.path.join(os.path.realpath(directory) if "/." in directory else directory, name)


def remember(entries: dict[K, V], key: K, value: V) -> None:
    """Add an entry, unless the key has one already or there are too many."""
    if len(entries) < MOST_ENTRIES:
        entries.setdefault(key, value)
