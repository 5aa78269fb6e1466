"""The needs of an installed package or a binary, found without importing or loading it."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatch

from .._catalog.artifacts import library_of, row
from .._catalog.consumers import CONSUMERS, TORCH, Consumer
from .._catalog.packages import major_of_wheel
from .._machine import absolute
from .._model import Binary, Fault, changed
from .._program import Group, Program
from .._versions import Version, parse
from . import distributions
from .distributions import BINARY_NAME, Distribution, normalised
from .groups import Groups
from .inventory import Inventory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator, Sequence

MOST_DIRECTORIES = 20_000  # of one package; TensorFlow has 2,000
NO_BINARIES_INSIDE = ("__pycache__", "include")


class Programs:
    """`mapped` are the libraries that the program will find in its process."""

    def __init__(self, inventory: Inventory, mapped: Collection[str] = ()) -> None:
        self._inventory = inventory
        self._look = inventory.look
        self._disk = inventory.look.disk
        self._groups = Groups(inventory, mapped)
        self._distributions = distributions.installed(self._disk, self._look.packages.sites)
        self._consumers: dict[Consumer, Program | None] = {}

    def installed(self) -> list[Program]:
        """Each package that uses CUDA, and each of the consumer table's that is installed."""
        programs = list(filter(None, map(self.of_consumer, CONSUMERS)))
        for distribution in sorted(self._distributions.values(), key=lambda each: each.name):
            is_nvidias = major_of_wheel(distribution.name, distribution.version)
            if not (is_nvidias or consumer_of(distribution.name)):
                program = self._of_distribution(distribution)
                programs += [program] if program.groups else []
        return programs

    def of_package(self, name: str) -> Program | None:
        """By its import name, or by its distribution's."""
        consumer = next((each for each in CONSUMERS if each.module == name), None)
        if consumer := consumer or consumer_of(normalised(name)):
            return self.of_consumer(consumer)
        distribution = self._distributions.get(normalised(name))
        if paths := self._module_files(name):
            return self._assemble(name, distribution, [path for path in paths if path])
        return self._of_distribution(distribution) if distribution else None

    def of_file(self, path: str) -> Program:
        """A program is known by its real path, which is what its $ORIGIN stands for."""
        path, checks = absolute(path), self._look.prediction.checks
        is_native = not BINARY_NAME.search(path)
        if is_native:
            path = self._disk.real(path)
        image = checks.image(path, "binary" if is_native else "library")
        if isinstance(image, Fault):
            return Program(path, skipped=[image])
        binary = Binary(path, image)
        groups = self._groups.linked(binary)
        cuda = max((group.cuda for group in groups), default=())
        return Program(path, groups, cuda, binaries=[binary], is_native=is_native)

    def of_consumer(self, consumer: Consumer, only_core: bool = False) -> Program | None:
        """`only_core` leaves out its backends, and spares the walk through its directories."""
        if only_core:
            return self._read_consumer(consumer, only_core)
        if consumer not in self._consumers:
            self._consumers[consumer] = self._read_consumer(consumer, only_core)
        return self._consumers[consumer]

    def _read_consumer(self, consumer: Consumer, only_core: bool) -> Program | None:
        own = [each for each in self._distributions.values() if consumer_of(each.name) is consumer]
        own.sort(key=lambda each: each.name)  # of two builds, the one that decides the major
        own.sort(key=lambda each: consumer.distributions.index(_without_major(each.name)))
        if not (own or self._matches([consumer.module.replace(".", "/")])):
            return None
        core = [path for path in self._matches(consumer.core) if BINARY_NAME.search(path)]
        paths = list(core)
        for directory in () if only_core else self._matches(consumer.directories):
            paths += [path for path in self._walk(directory) if path not in core]
        program = self._assemble(consumer.module, own[0] if own else None, paths, core)

        build = self._look.packages.build_of(consumer) if consumer.built_for else None
        groups, cuda = list(program.groups), build.cuda if build else program.cuda
        if opened := self._opened(consumer, own, cuda):
            groups.append(opened)
            cuda = cuda or opened.cuda
        if consumer.refuses_older:
            groups = [self._with_floor(group, consumer, own) for group in groups]
        has_finder = consumer.has_finder
        return changed(program, consumer=consumer, groups=groups, cuda=cuda, has_finder=has_finder)

    def _opened(
        self, consumer: Consumer, own: Sequence[Distribution], cuda: Version
    ) -> Group | None:
        """What it opens by name. A build for the CPU has no opener, or no names for it."""
        if consumer.has_finder:
            return self._groups.opened(consumer, None, cuda, {})
        paths = filter(
            BINARY_NAME.search, self._matches([consumer.opener] if consumer.opener else [])
        )
        openers, _ = self._read(paths)
        if not openers:
            return None
        in_name = re.search(r"_cuda(\d\d)_", os.path.basename(os.path.dirname(openers[0].path)))
        cuda = (int(in_name[1]),) if in_name else cuda

        abis = {}
        for name in (*consumer.opens, *consumer.wants):
            if len(row(name).abi) == 1 and (oldest := self._oldest(own, name)):
                abis[name] = str(oldest[0]) if name == "cudnn" else row(name).abi[0]
        if "/" in consumer.sonames:
            text = "".join(map(self._disk.text, self._matches([consumer.sonames])))
            versions = dict(re.findall(r'_([A-Z]+)_VERSION "([\d.]+)"', text))
            if "CUDART" not in versions:
                return None
            cuda = parse(versions["CUDART"])[:1]
            for name in (*consumer.opens, *consumer.seldom):
                if abi := versions.get(name.upper().removesuffix("LT")):
                    abis[name] = abi
        group = self._groups.opened(consumer, openers[0], cuda, abis)
        has_its_names = {need.artifact.name for need in group.needs}.issuperset(consumer.opens)
        return group if has_its_names else None

    def _oldest(self, own: Iterable[Distribution], name: str) -> Version:
        wheel = row(name).package.pip
        bounds = (distributions.oldest_allowed(self._disk, each, wheel) for each in own)
        return next(filter(None, bounds), ())

    def _with_floor(self, group: Group, consumer: Consumer, own: Sequence[Distribution]) -> Group:
        """It compares the major and the minor with those that it was built against."""
        needs = list(group.needs)
        for index, need in enumerate(needs):
            if need.artifact.name == consumer.refuses_older:
                needs[index] = changed(need, oldest=self._oldest(own, need.artifact.name)[:2])
        return changed(group, needs=needs)

    def _of_distribution(self, distribution: Distribution) -> Program:
        module = distribution.name.replace("-", "_")
        paths = distributions.recorded_binaries(self._disk, distribution)
        if paths is None:
            paths = list(self._walk(os.path.join(distribution.site, module)))
        tops = [os.path.relpath(path, distribution.site).split(os.sep)[0] for path in paths]
        modules = [top.partition(".")[0] for top in tops]
        if modules and module not in modules:
            module = modules[0]
        return self._assemble(module, distribution, paths)

    def _assemble(
        self,
        name: str,
        distribution: Distribution | None,
        paths: Iterable[str],
        core: Collection[str] | None = None,
    ) -> Program:
        binaries, skipped = self._read(paths)
        linked = {needed for binary in binaries for needed in binary.image.needed}
        groups: dict[Binary, list[Group]] = {}
        for binary in binaries:
            filename = os.path.basename(binary.path)
            is_bundled = filename in linked or library_of(filename, self._look.machine.windows)
            if binary.path in (core or ()) or not is_bundled:
                groups[binary] = self._groups.linked(binary)
        if core is None:
            core = _essential([binary.path for binary in groups if groups[binary]])

        after = None
        if name != TORCH.module and any(groups.values()):
            links_torch = any(each.startswith(("libtorch", "libc10", "c10.")) for each in linked)
            if links_torch or self._requires(distribution, "torch"):
                after = self.of_consumer(TORCH, only_core=True)
        essential = [group for each in groups if each.path in core for group in groups[each]]
        backends = [group for each in groups if each.path not in core for group in groups[each]]
        cuda = self._major_among(essential, after)
        is_in_use = [group.cuda in ((), cuda) for group in essential]
        backends += [group for group, used in zip(essential, is_in_use, strict=True) if not used]
        essential = [group for group in essential if group not in backends]
        return Program(
            name,
            [*essential, *(changed(group, is_backend=True) for group in backends)],
            cuda,
            distribution.name if distribution else "",
            distribution.version if distribution else "",
            binaries=binaries,
            skipped=skipped,
            after=after,
            has_finder=bool(essential) and self._requires(distribution, "cuda-pathfinder"),
        )

    def _major_among(self, groups: Iterable[Group], after: Program | None) -> Version:
        """A package with a build for each major uses the one that the environment has."""
        majors = sorted({group.cuda for group in groups if group.cuda}, reverse=True)
        packages = self._look.packages
        present = [after.cuda] if after else []
        present += [(major,) for major in sorted(packages.wheel_majors(), reverse=True)]
        present.append(packages.conda_release(packages.conda_prefix)[:1])
        if len(majors) > 1:
            present += [copy.cuda[:1] for copy in self._inventory.copies(row("cudart"))]
        return next((major for major in (*present, *majors) if major in majors), ())

    def _requires(self, distribution: Distribution | None, name: str) -> bool:
        return bool(distribution and distributions.requires(self._disk, distribution, name))

    def _read(self, paths: Iterable[str]) -> tuple[list[Binary], list[Fault]]:
        binaries, skipped = [], []
        for path in paths:
            image = self._look.prediction.checks.image(path)
            if isinstance(image, Fault):
                skipped.append(image)
            else:
                binaries.append(Binary(path, image))
        return binaries, skipped

    def _matches(self, patterns: Sequence[str]) -> list[str]:
        """In the first entry of sys.path that has any, the newest first."""
        for site in self._look.packages.sites:
            found = []
            for pattern in patterns:
                paths = [site]
                for part in pattern.split("/"):
                    paths = [
                        os.path.join(path, name)
                        for path in paths
                        for name in sorted(self._disk.names(path), reverse=True)
                        if fnmatch(name, part)
                    ]
                found += paths
            if found:
                return found
        return []

    def _module_files(self, name: str) -> list[str]:
        """The binaries of a module or a package, [""] if it has none, or [] if it is not there."""
        if not all(part.isidentifier() for part in name.split(".")):
            return []
        stem = name.replace(".", "/")
        paths = self._matches([stem, f"{stem}.*"]) or _editable(name)
        paths = [path for path in paths if not path.endswith((".dist-info", ".egg-info", ".pth"))]
        files = [file for path in paths for file in self._walk(path)]
        return files or [""] * len(paths)

    def _walk(self, top: str) -> Iterator[str]:
        if BINARY_NAME.search(top) and not os.path.isdir(top):
            yield top
        for count, (directory, subdirectories, names) in enumerate(os.walk(top)):
            if count == MOST_DIRECTORIES:
                return
            subdirectories[:] = sorted(set(subdirectories) - set(NO_BINARIES_INSIDE))
            for name in sorted(filter(BINARY_NAME.search, names)):
                yield os.path.join(directory, name)


def _essential(paths: Sequence[str]) -> list[str]:
    """Of an unknown package's binaries that use CUDA: the extension modules, or else all.

    Beside those, a library that nothing links to is a plug-in.
    """
    modules = [
        path for path in paths if not re.match(r"lib.*\.so|.*\.dll$", os.path.basename(path))
    ]
    return modules or list(paths)


def _without_major(distribution: str) -> str:
    return re.sub(r"(?<=cuda)\d+x?", "", distribution)


def consumer_of(distribution: str) -> Consumer | None:
    name = _without_major(distribution)
    return next((each for each in CONSUMERS if name in each.distributions), None)


def _editable(name: str) -> list[str]:
    """Where an import hook keeps a package. Asking for a top-level name imports nothing."""
    from importlib.util import find_spec

    top, *inner = name.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return []
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return [path for place in places if os.path.exists(path := os.path.join(place, *inner))]
