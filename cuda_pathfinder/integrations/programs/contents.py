"""Finds the binaries of installed packages, and the package that a file belongs to."""

from __future__ import annotations

import os

from ..._catalog.consumers import CONSUMERS
from ..._model import Binary, Fault
from ..._system import locate_module
from ..._target.distributions import normalise
from ..._versions import is_binary_name, parse_version
from ..metadata import BINARY_SUFFIXES, metadata_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from ..._catalog.consumers import Consumer
    from ..._target import Target
    from ..._target.distributions import Distribution
    from ..._target.filesystem import FileSystem

MOST_DIRECTORIES = 20_000  # The limit for one package. TensorFlow has 2,000.
TORCH_LIBRARY_PREFIXES = ("libtorch", "libc10", "c10.")
NO_BINARIES_INSIDE = ("__pycache__", "include")


def find_files(target: Target, patterns: Sequence[str]) -> list[str]:
    """Return the files that match, from the first sys.path entry that has any, newest first."""
    for site in target.distributions.sites:
        if found := [path for pattern in patterns for path in _glob(target.fs, site, pattern)]:
            return found
    return []


def _glob(fs: FileSystem, top: str, pattern: str) -> list[str]:
    return list(filter(fs.has_entry, fs.glob(pattern, top)))


def read_binaries(target: Target, paths: Iterable[str]) -> tuple[list[Binary], list[Fault]]:
    """Return the libraries at some paths, and the faults of those that cannot be read."""
    binaries, skipped = [], []
    for path in paths:
        image = target.loader.read_binary(path)
        if isinstance(image, Fault):
            skipped.append(image)
        else:
            binaries.append(Binary(path, image))
    return binaries, skipped


def list_installed_binaries(target: Target, distribution: Distribution) -> list[str]:
    """Return the libraries in a distribution's RECORD, or in its modules if it has no RECORD."""
    metadata, site = metadata_of(target), distribution.site
    record = metadata.record(distribution, *BINARY_SUFFIXES)
    if record is None:
        tops = [os.path.join(site, module) for module in metadata.modules(distribution)]
        return [path for top in tops for path in walk_binaries(target.fs, top)]
    names = [row.file for row in record if is_binary_name(row.file) and row.file[:2] != ".."]
    return [os.path.join(site, *name.split("/")) for name in names]


def list_unrecorded(target: Target) -> Iterator[str]:
    """Yield the entries of site-packages that no RECORD lists, as older installers leave them."""
    for site in target.distributions.sites:
        if not site.endswith("-packages"):
            continue
        installed = target.distributions.in_site(site, ("",))
        records = (metadata_of(target).read(package, "RECORD", 0) for package in installed)
        tops = {line.partition("/")[0].partition(",")[0] for line in "".join(records).splitlines()}
        names = set(target.fs.names(site)).difference(tops, NO_BINARIES_INSIDE, ["nvidia"])
        packages = sorted(name for name in names if not name.endswith(".libs"))
        yield from (os.path.join(site, name) for name in packages)


def find_owning_distribution(target: Target, file: str) -> Distribution | None:
    """Return the installed distribution that a file belongs to, or None."""
    metadata, directories = metadata_of(target), os.path.dirname(file).split(os.sep)
    # A distribution is usually named after its directory, so few RECORD files are read.
    likely = set(map(normalise, directories))
    installed = target.distributions.by_name
    for distribution in sorted(installed.values(), key=lambda found: found.name not in likely):
        relative = file.removeprefix(distribution.site + os.sep).replace(os.sep, "/")
        if file.startswith(distribution.site + os.sep):
            entries = metadata.record(distribution, relative)
            if any(entry.file == relative for entry in entries or ()):
                return distribution
            has_no_file_list = entries is None
        else:
            has_no_file_list = metadata.is_editable(distribution)
        if has_no_file_list and set(metadata.modules(distribution)).intersection(directories):
            return distribution
    return None


def find_consumer(distribution: str) -> Consumer | None:
    """Return the row of the consumer table that a distribution belongs to, or None."""
    name = _strip_major(distribution)
    return next((consumer for consumer in CONSUMERS if name in consumer.distributions), None)


def list_distributions(target: Target, consumer: Consumer) -> list[Distribution]:
    """Return the installed distributions of a known package, the main one first."""

    def rank(distribution: Distribution) -> tuple[int, str]:
        return consumer.distributions.index(_strip_major(distribution.name)), distribution.name

    installed = target.distributions.by_name.values()
    return sorted((found for found in installed if find_consumer(found.name) is consumer), key=rank)


def _strip_major(distribution: str) -> str:
    """Return a name without its CUDA major, so that cupy-cuda12x becomes cupy-cuda."""
    head, cuda, tail = distribution.partition("cuda")
    if not parse_version(tail):
        return distribution
    return head + cuda + tail.lstrip("0123456789").removeprefix("x")


def walk_binaries(fs: FileSystem, top: str) -> Iterator[str]:
    """Yield the libraries and extension modules in a tree, from the top down."""
    if is_binary_name(top) and not fs.is_directory(top):
        yield top
    pending = [top]
    for _ in range(MOST_DIRECTORIES):
        if not pending:
            return
        directory = pending.pop()
        for name in sorted(filter(is_binary_name, fs.names(directory))):
            if not fs.is_directory(path := os.path.join(directory, name)):
                yield path
        inner = set(fs.subdirectories(directory)).difference(NO_BINARIES_INSIDE)
        pending += [os.path.join(directory, name) for name in sorted(inner, reverse=True)]


def list_module_binaries(target: Target, name: str) -> list[str] | None:
    """Return the binaries of an importable module or package, or None if there is none."""
    top, *inner = parts = name.split(".")
    if not all(part.isidentifier() for part in parts):
        return None
    # Locating a dotted name would import its parent packages, so only the top level is located.
    if not (found := target.interpreter.call(locate_module, top)):
        return None
    fs, (file, places) = target.fs, found
    if not (places or inner):
        places = [file]
    for part in inner:
        patterns = part, f"{part}.*"
        places = [path for top in places for form in patterns for path in _glob(fs, top, form)]
    return [path for place in places for path in walk_binaries(fs, place)] if places else None


def has_torch_among(links: Iterable[str]) -> bool:
    """Return whether some library names include one of torch's own libraries."""
    return any(name.startswith(TORCH_LIBRARY_PREFIXES) for name in links)
