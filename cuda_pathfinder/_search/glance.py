"""A first look at a binary, which spares every module that has nothing to do with CUDA a search.

It follows only the binary's own paths, and so may miss a link by way of a system library. A load
that then fails gets the full look.
"""

from __future__ import annotations

import os

from .._formats import elf
from .._formats.image import FormatError, Image
from .._formats.sections import find_section

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# How the name of each of the catalogue's libraries starts, less any "lib".
PREFIXES = ("cu", "nv", "nccl", "npp", "mathdx")

_verdicts: dict[str, bool] = {}


def may_be_cuda(name: str) -> bool:
    return name.lower().removeprefix("lib").startswith(PREFIXES) and name != "libcurl.so.4"


def may_use_cuda(path: str, inherited: Sequence[str] = ()) -> bool:
    if path not in _verdicts:
        _verdicts[path] = False  # libraries may link to each other
        _verdicts[path] = _leads_to_cuda(path, inherited)
    return _verdicts[path]


def _leads_to_cuda(path: str, inherited: Sequence[str]) -> bool:
    image = _image(path)
    if image is None:
        return False
    if any(may_be_cuda(os.path.basename(name)) for name in (image.soname, *image.needed)):
        return True
    if image.opens_libraries and has_gpu_code(path):
        return True
    origin = os.path.dirname(path)
    own = [entry.replace("${ORIGIN}", "$ORIGIN") for entry in (*image.rpath, *image.runpath)]
    directories = [*(entry.replace("$ORIGIN", origin) for entry in own), *inherited]
    for name in image.needed:
        for directory in () if name.startswith(elf.C_RUNTIME) else directories:
            if may_use_cuda(os.path.normpath(os.path.join(directory, name)), directories):
                return True
    return False


def _image(path: str) -> Image | None:
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb", buffering=0) as file:
            return elf.read(file, os.fstat(file.fileno()).st_size)
    except (OSError, FormatError):
        return None


def has_gpu_code(path: str) -> bool:
    """nvcc links the runtime statically, which leaves this as the only sign of it."""
    try:
        with open(path, "rb", buffering=0) as file:
            return bool(find_section(file, os.fstat(file.fileno()).st_size, ".nv_fatbin"))
    except (OSError, FormatError):
        return False
