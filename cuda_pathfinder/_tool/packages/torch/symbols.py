"""Whether the installed torch defines what an extension's binaries import from it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import BinaryIO

from cuda_pathfinder._model import Binary
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.packages.binary_details import is_for_this_python
from cuda_pathfinder.integrations.programs.contents import find_files, has_torch_among
from cuda_pathfinder.integrations.programs.elf_tables import Symbols

# A C++ name in one of torch's namespaces, or a function of its C interface.
OF_TORCH = re.compile(r"_Z(T[ISV])?NK?(3c10|2at|5torch|6caffe2)|(aoti_)?torch_")
BACKEND = re.compile(r"lib(torch|c10)_(cuda|hip|xpu)\.so")  # for the GPUs of one maker
LIBRARY_OF_TORCH = re.compile(r"lib(torch|c10)(_(cpu|cuda\w*|hip|xpu|python))?\.so")
TAKES_A_NEW_STRING = re.compile(rb"\0_ZN3c10\w+__cxx11")  # a std::string of the C++11 ABI


class TorchSymbols:
    """TorchSymbols reads the string tables of torch's libraries, each when it is first needed."""

    def __init__(self, target: Target) -> None:
        self._target = target
        paths = find_files(target, ["torch/lib/lib*.so"])
        self._paths = {os.path.basename(path): path for path in paths}
        self._own = [path for name, path in self._paths.items() if has_torch_among([name])]

    @property
    def is_readable(self) -> bool:
        """Return whether torch's libraries are where its wheel has them, and none is damaged."""
        has_core = {"libc10.so", "libtorch_cpu.so"} <= self._paths.keys()
        return has_core and len(self._tables) == len(self._own)

    @cached_property
    def has_cxx11_abi(self) -> bool:
        """Return whether torch is built with _GLIBCXX_USE_CXX11_ABI=1."""
        tables = self._read([self._paths["libc10.so"]])
        return any(TAKES_A_NEW_STRING.search(table.strings) for table in tables)

    @cached_property
    def _tables(self) -> list[Symbols]:
        return self._read(self._own)

    @cached_property
    def _names(self) -> set[bytes]:
        return {name for table in self._tables for name in table.strings.split(b"\0")}

    def _read(self, paths: Iterable[str]) -> list[Symbols]:
        tables = (self._target.fs.parse(path, Symbols) for path in paths)
        return [table for table in tables if isinstance(table, Symbols)]

    def find_lack(self, binaries: Sequence[Binary]) -> tuple[Binary, str] | None:
        """Return one of a package's binaries with a symbol or a library of torch that it lacks.

        Files whose names differ only in their numbers are builds for several versions of
        something, and one that fits is enough.
        """
        builds: dict[str, list[Binary]] = {}
        for binary in self._list_extensions(binaries):
            builds.setdefault(re.sub(r"\d", "", binary.path), []).append(binary)
        for alternatives in builds.values():
            lacks = [self._find_undefined(binary, binaries) for binary in alternatives]
            if all(lacks):
                return alternatives[0], lacks[0]
        return None

    def _list_extensions(self, binaries: Sequence[Binary]) -> list[Binary]:
        """Return the binaries that link to torch, less any spare builds for other makers' GPUs."""
        extensions = [
            binary
            for binary in binaries
            if has_torch_among(binary.image.needed)
            and is_for_this_python(self._target, binary.path)
        ]
        links = {name for binary in extensions for name in binary.image.needed}
        backends = set(filter(BACKEND.fullmatch, links))
        foreign = backends - self._paths.keys()
        if foreign == backends:
            return extensions
        return [binary for binary in extensions if foreign.isdisjoint(binary.image.needed)]

    def _find_undefined(self, binary: Binary, siblings: Sequence[Binary]) -> str:
        """Return the first library or symbol of torch's that a binary would not get, or ""."""
        # An extension may add to torch's namespaces, in its own library or another package's.
        others = {os.path.basename(sibling.path): sibling.path for sibling in siblings}
        for name in binary.image.needed:
            if name in self._paths or name in others:
                continue
            if link := self._target.loader.find(name, binary):
                others[name] = link.path
            elif LIBRARY_OF_TORCH.fullmatch(name):
                return name
            elif has_torch_among([name]):  # another extension, which may define any symbol
                return ""
        imports = self._list_imports(binary.path)
        doubtful = [symbol for symbol in imports if os.fsencode(symbol) not in self._names]
        if not doubtful:
            return ""
        linked = self._read(others[name] for name in binary.image.needed if name in others)
        for symbol in doubtful:
            if not any(table.has_symbol(symbol) for table in (*self._tables, *linked)):
                return symbol
        return ""

    def _list_imports(self, path: str) -> list[str]:
        def read(file: BinaryIO, size: int) -> list[str]:
            return [name for name, _ in Symbols(file, size).imports() if OF_TORCH.match(name)]

        names = self._target.fs.parse(path, read)
        return [] if isinstance(names, Exception) else names
