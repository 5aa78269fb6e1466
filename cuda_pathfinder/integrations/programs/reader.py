"""Reads the needs of an installed package or a binary, without importing or loading it."""

from __future__ import annotations

import os

from ..._catalog import find_library_row
from ..._catalog.consumers import CONSUMERS, TORCH, Consumer
from ..._catalog.packages import major_of_wheel
from ..._model import Binary, Commitments, Fault, cached, replace
from ..._resolve import Resolver
from ..._resolve.major import SOURCES_FOR_BUILDS, list_majors
from ..._target.distributions import normalise
from ..._target.filesystem import absolute
from ..._versions import Version, is_binary_name
from ..metadata import metadata_of
from . import Group, Program
from .consumer_needs import ConsumerNeeds
from .contents import (
    find_consumer,
    find_files,
    has_torch_among,
    list_distributions,
    list_installed_binaries,
    list_module_binaries,
    list_unrecorded,
    read_binaries,
    walk_binaries,
)
from .groups import GroupReader, guess_opened

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator, Sequence

    from ..._search import Inventory
    from ..._target.distributions import Distribution


class ProgramReader:
    """Reads programs. `mapped` lists the libraries that the process has already loaded."""

    def __init__(self, inventory: Inventory, mapped: Collection[str] = ()) -> None:
        self._inventory = inventory
        self._target = inventory.target
        self._fs = inventory.target.fs
        self._groups = GroupReader(inventory, mapped)
        self._distributions = self._target.distributions.by_name

    def read_installed(self, with_guesses: bool = False) -> list[Program]:
        """Return the installed packages that use CUDA or are in the consumer table.

        `with_guesses` also scans binaries for library names that they may open. It then includes
        NVIDIA's wheels that have Python modules, and packages that have no metadata.
        """
        programs = list(filter(None, map(self.read_consumer, CONSUMERS)))
        for _, distribution in sorted(self._distributions.items()):
            if find_consumer(distribution.name):
                continue
            is_nvidia_wheel = major_of_wheel(distribution.name, distribution.version)
            if is_nvidia_wheel and not (with_guesses and self._has_modules(distribution)):
                continue
            program = self.read_distribution(distribution)
            if with_guesses:
                program = self._add_guesses(program, program.binaries)
            if program.groups:
                programs.append(program)
        return [*programs, *self._read_unrecorded(programs)] if with_guesses else programs

    def _has_modules(self, distribution: Distribution) -> bool:
        paths = list_installed_binaries(self._target, distribution)
        return not all(_is_plain_library(os.path.basename(path)) for path in paths)

    def _read_unrecorded(self, known: Iterable[Program]) -> Iterator[Program]:
        seen = {binary.path for program in known for binary in program.binaries}
        for top in list_unrecorded(self._target):
            paths = [path for path in walk_binaries(self._fs, top) if path not in seen]
            program = self._make_program(os.path.basename(top).partition(".")[0], None, paths)
            yield self._add_guesses(program, program.binaries)

    @cached
    def read_distribution(self, distribution: Distribution) -> Program:
        """Return a distribution with the needs that its links show, which may be none."""
        paths = list_installed_binaries(self._target, distribution)
        if not paths and metadata_of(self._target).is_editable(distribution):
            paths = self._list_editable_binaries(distribution)
        return self._make_program(_find_import_name(distribution, paths), distribution, paths)

    def read_package(self, name: str) -> Program | None:
        """Return the package of an import name or a distribution's name, or None."""
        consumer = next((row for row in CONSUMERS if row.module == name), None)
        if consumer := consumer or find_consumer(normalise(name)):
            return self.read_consumer(consumer)
        distribution = self._distributions.get(normalise(name))
        imported = list_module_binaries(self._target, name)
        if distribution is None and imported is None:
            return None
        paths = list(imported or ())
        if distribution:
            installed = list_installed_binaries(self._target, distribution)
            paths += installed or self._list_editable_binaries(distribution)
            if imported is None:
                name = _find_import_name(distribution, paths)
        program = self._make_program(name, distribution, dict.fromkeys(map(absolute, paths)))
        return self._add_guesses(program, program.binaries)

    def read_file(self, path: str) -> Program:
        """Return the Program of a library or an executable."""
        path = absolute(path)
        is_native = not is_binary_name(path)
        if is_native:
            path = self._fs.real(path)  # An executable's $ORIGIN follows symbolic links.
        image = self._target.loader.read_binary(path, "binary" if is_native else "library")
        if isinstance(image, Fault):
            return Program(path, skipped=[image])
        binary = Binary(path, image)
        groups = self._groups.read_links(binary)
        cuda = max((group.cuda for group in groups), default=())
        _, _, linked = self._inventory.links.walk(binary)
        program = Program(path, groups, cuda, binaries=[binary], is_native=is_native)
        return self._add_guesses(program, linked)

    @cached
    def read_consumer(self, consumer: Consumer, only_core: bool = False) -> Program | None:
        """Return a package of the consumer table, or None. `only_core` skips its backends."""
        own = list_distributions(self._target, consumer)
        init_file = f"{consumer.module.replace('.', '/')}/__init__.*"
        if not (own or find_files(self._target, [init_file])):
            return None
        core = [path for path in find_files(self._target, consumer.core) if is_binary_name(path)]
        paths = list(core)
        if not only_core:
            for directory in find_files(self._target, consumer.directories):
                paths += [path for path in walk_binaries(self._fs, directory) if path not in core]
        program = self._make_program(consumer.module, own[0] if own else None, paths, core)

        build = self._target.distributions.build_of(consumer) if consumer.built_for else None
        groups, cuda = list(program.groups), build.cuda if build else program.cuda
        needs = ConsumerNeeds(self._inventory, consumer, own)
        if opened := needs.read_group(cuda):
            groups.append(opened)
            cuda = cuda or opened.cuda
        groups = list(map(needs.require_oldest_version, groups))
        return replace(
            program, consumer=consumer, groups=groups, cuda=cuda, has_finder=needs.has_finder
        )

    def _list_editable_binaries(self, distribution: Distribution) -> list[str]:
        """Return the binaries of an editable install, which its RECORD does not list."""
        modules = metadata_of(self._target).modules(distribution)
        found = [list_module_binaries(self._target, name) for name in modules]
        return [path for paths in found for path in paths or ()]

    def _add_guesses(self, program: Program, binaries: Iterable[Binary]) -> Program:
        """Add the names that binaries may open. For CUDA's libraries, the catalogue has those."""
        windows = self._target.windows
        unknown = [
            binary
            for binary in binaries
            if not find_library_row(os.path.basename(binary.path), windows)
        ]
        return replace(program, groups=[*program.groups, *guess_opened(self._inventory, unknown)])

    def _make_program(
        self,
        name: str,
        distribution: Distribution | None,
        paths: Iterable[str],
        core: Collection[str] | None = None,
    ) -> Program:
        """Return the Program of some binaries. `core` lists the essential ones, if known."""
        binaries, skipped = read_binaries(self._target, paths)
        linked = {needed for binary in binaries for needed in binary.image.needed}
        groups = self._read_groups(binaries, linked, core or ())
        if core is None:
            core = _select_essential([path for path in groups if groups[path]])

        may_extend_torch = name != TORCH.module and any(groups.values())
        after = self._find_torch(distribution, linked) if may_extend_torch else None

        core_groups = [group for path in groups if path in core for group in groups[path]]
        cuda = self._choose_major(core_groups, after)
        essential = [group for group in core_groups if group.cuda in ((), cuda)]
        backends = [group for path in groups for group in groups[path] if group not in essential]
        return Program(
            name,
            [*essential, *(replace(group, is_backend=True) for group in backends)],
            cuda,
            distribution.name if distribution else "",
            distribution.version if distribution else "",
            binaries=binaries,
            skipped=skipped,
            after=after,
            has_finder=bool(essential) and self._requires(distribution, "cuda-pathfinder"),
        )

    def _read_groups(
        self, binaries: Sequence[Binary], linked: Collection[str], core: Collection[str]
    ) -> dict[str, list[Group]]:
        """Return the needs of each binary, except for libraries that another one links to."""
        roots = [binary for binary in binaries if os.path.basename(binary.path) not in linked]
        walks = (self._inventory.links.walk(root)[2][1:] for root in roots)
        reached = {os.path.basename(binary.path) for walked in walks for binary in walked}
        groups = {}
        # Plugins may rely on a library being loaded before them, so linked libraries come first.
        for binary in sorted(binaries, key=lambda binary: binary.path in core or binary in roots):
            filename = os.path.basename(binary.path)
            is_bundled = filename in reached or find_library_row(filename, self._target.windows)
            if binary.path in core or not is_bundled:
                is_plugin = binary.path not in core and not _is_extension_module(binary)
                links = self._groups.read_links(binary)
                groups[binary.path] = [replace(group, is_plugin=is_plugin) for group in links]
        return groups

    def _find_torch(
        self, distribution: Distribution | None, linked: Iterable[str]
    ) -> Program | None:
        """Return the torch that a package runs in, if it links to torch or requires it."""
        if has_torch_among(linked) or self._requires(distribution, "torch"):
            return self.read_consumer(TORCH, only_core=True)
        return None

    def _choose_major(self, groups: Iterable[Group], after: Program | None) -> Version:
        """Return a package's CUDA major. If it has several, the environment's one is used."""
        majors = sorted({group.cuda for group in groups if group.cuda}, reverse=True)
        if len(majors) < 2:
            return max(majors, default=())
        present = [after.cuda] if after else []
        present += list_majors(Resolver(self._inventory, Commitments()), SOURCES_FOR_BUILDS)
        return next(major for major in (*present, *majors) if major in majors)

    def _requires(self, distribution: Distribution | None, name: str) -> bool:
        return bool(distribution and metadata_of(self._target).requires(distribution, name))


def _find_import_name(distribution: Distribution, paths: Iterable[str]) -> str:
    """Return a distribution's import name, judging by where its binaries are."""
    own = distribution.name.replace("-", "_")
    site = os.path.join(distribution.site, "")
    tops = [path.removeprefix(site).split(os.sep)[0] for path in paths if path.startswith(site)]
    modules = [top.partition(".")[0] for top in tops]
    return modules[0] if modules and own not in modules else own


def _select_essential(paths: Sequence[str]) -> list[str]:
    """Return the extension modules among some binaries, or all binaries if there is none.

    In a package with an extension module, a library that nothing links to is an optional plugin.
    """
    modules = [path for path in paths if not _is_plain_library(os.path.basename(path))]
    return modules or list(paths)


def _is_extension_module(binary: Binary) -> bool:
    name = os.path.basename(binary.path)
    is_tagged = ".cpython-" in name or name.endswith((".abi3.so", ".pyd"))
    return is_tagged or b"\0PyInit_" in binary.image.strings


def _is_plain_library(filename: str) -> bool:
    return filename.endswith(".dll") or (filename.startswith("lib") and ".so" in filename)
