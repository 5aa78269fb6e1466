"""The directories of symbolic links that `run` puts on LD_LIBRARY_PATH.

Once `run` has become the command, nobody is left to delete a directory. So each one is named after
its links, never changes, and is reused by later commands.
"""

import os
import stat

from .._system import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

USER_DIRECTORY_PREFIX = "cuda-pathfinder-kit-"  # The user's id follows.
# Links to the driver suit every program of the machine, so all children keep such a directory.
# Any other links are meant for one program, and a Python that inherits them drops them.
DRIVER_PREFIX = "driver-"


def make_user_directory(environ: "Mapping[str, str]") -> str:
    """Return the directory for this user's links, or raise OSError if it is not private."""
    # `tempfile.gettempdir()` would fall back to the current directory.
    temporary = os.path.abspath(environ.get("TMPDIR") or "/tmp")
    directory = os.path.join(temporary, f"{USER_DIRECTORY_PREFIX}{os.geteuid()}")
    if ":" in directory or ";" in directory:
        raise OSError(f"{directory} cannot go on a loader path")
    attempt(os.mkdir, directory, 0o700)
    status = os.lstat(directory)
    is_private = stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077
    if status.st_uid != os.geteuid() or not is_private:
        raise PermissionError(f"others can write to {directory}")
    return directory


def make_links(links: "Mapping[str, str]", environ: "Mapping[str, str]", prefix: str = "") -> str:
    """Return a directory in which each name links to its file, or raise OSError."""
    name = prefix + compute_digest(sorted(links.items()))
    directory = os.path.join(make_user_directory(environ), name)
    attempt(os.mkdir, directory)
    for name, file in links.items():
        try:
            os.symlink(file, os.path.join(directory, name))
        except FileExistsError:
            pass
    return directory


def compute_digest(value: object) -> str:
    """Return a short hash of a value. Importing `hashlib` would load OpenSSL into the program."""
    return f"{int.from_bytes(ascii(value).encode(), 'little') % (2**64 - 59):016x}"


def split_loader_path(value: str) -> tuple[list[str], list[str]]:
    """Split LD_LIBRARY_PATH into our directories of links for one program, and the rest."""
    entries = value.split(":") if value else []
    ours = list(filter(_is_for_one_program, entries))
    return ours, [entry for entry in entries if entry not in ours]


def _is_for_one_program(entry: str) -> bool:
    parent, name = os.path.split(entry)
    is_ours = os.path.basename(parent).startswith(USER_DIRECTORY_PREFIX)
    return is_ours and not name.startswith(DRIVER_PREFIX)
