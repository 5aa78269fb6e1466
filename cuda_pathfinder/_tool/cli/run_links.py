"""Works out the loader path that `run` gives a command, for what the hooks cannot reach.

Every command gets the good driver. Toolkit libraries are supplied only to a program that the
command line itself names. We never guess what a script will start, because the loader path beats a
program's RUNPATH, and a wrong guess would take its own libraries away.

Most commands need nothing, so the search is imported only after a quick check has failed.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING

from cuda_pathfinder._target import debug
from cuda_pathfinder._target.filesystem import FileSystem
from cuda_pathfinder.integrations.link_directory import DRIVER_PREFIX, make_links, split_loader_path
from cuda_pathfinder.integrations.programs import Program
from cuda_pathfinder.integrations.programs.elf_tables import library_names
from cuda_pathfinder.integrations.programs.quick_check import QuickCheck, may_be_cuda
from cuda_pathfinder.integrations.variants import for_native_program

if TYPE_CHECKING:
    from cuda_pathfinder._finder import Finder
    from cuda_pathfinder._target import Target

    from .environment import Environment

NATIVE_MAGIC = b"MZ" if sys.platform == "win32" else b"\x7fELF"
# These programs start a command that is given in their arguments.
LAUNCHERS = (
    "chrt", "compute-sanitizer", "cuda-gdb", "env", "gdb", "ionice", "mpiexec", "mpirun", "ncu",
    "nice", "nohup", "nsys", "numactl", "perf", "setsid", "srun", "stdbuf", "strace", "taskset",
    "time", "timeout", "valgrind", "xargs",
)  # fmt: skip
# These programs run a script, which alone decides what the remaining arguments mean.
INTERPRETERS = re.compile(r"(a|ba|c|da|fi|k|tc|z)?sh|g?make|node|perl|ruby|python[\d.]*t?(\.exe)?")
SYSTEM_DIRECTORIES = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/")


def find_loader_path(
    command: Sequence[str],
    environ: Mapping[str, str],
    environment: Environment,
    is_python_without_hooks: bool,
) -> dict[str, str]:
    """Return the variable to set for a command, or {} if it works as it is or we cannot help."""
    programs = _list_native_programs(command, environ.get("PATH", os.defpath))
    if not (is_python_without_hooks or _may_need_links(programs, environ)):
        return {}
    name = "PATH" if sys.platform == "win32" else "LD_LIBRARY_PATH"
    try:
        directories = _make_directories(
            environment.finder(), programs, environ, is_python_without_hooks
        )
    except Exception as error:  # No fault of ours may keep the command from starting.
        debug(f"cannot help: {error!r}")
        return {}
    if not directories:
        return {}
    _, inherited = split_loader_path(environ.get(name, ""))
    return {name: os.pathsep.join(filter(None, [*directories, ":".join(inherited)]))}


def read_head(path: str) -> bytes:
    """Return the first bytes of a file, or none if it cannot be read."""
    return FileSystem().read(path, 256)


def _list_native_programs(command: Sequence[str], search_path: str) -> list[str]:
    """Return the native program of a command, and those in its arguments if it is a launcher.

    Launchers' options are not parsed. Any argument that names a program counts, up to the first
    script or interpreter.
    """
    words = command if os.path.basename(command[0]) in LAUNCHERS else command[:1]
    programs = []
    for word in words:
        if not (path := shutil.which(word, path=search_path)):
            continue
        is_interpreter = INTERPRETERS.fullmatch(os.path.basename(path))
        is_launcher = os.path.basename(path) in LAUNCHERS  # A site may wrap one in a script.
        if is_interpreter or not (is_launcher or read_head(path).startswith(NATIVE_MAGIC)):
            break
        programs.append(os.path.realpath(path))
    return programs


def _may_need_links(programs: Sequence[str], environ: Mapping[str, str]) -> bool:
    """Return False if a quick check shows that a loader path would change nothing."""
    if sys.platform == "win32":
        return bool(programs)
    loader_path = environ.get("LD_LIBRARY_PATH", "")
    check = QuickCheck(loader_path)
    if check.is_driver_suspect:
        return True
    directories = [*loader_path.split(":"), "/usr/local/lib"]
    return any(check.may_use_cuda(path, directories) or _mentions_cuda(path) for path in programs)


def _mentions_cuda(program: str) -> bool:
    """Return whether a program holds, as text, a library name that may be one of CUDA's."""
    if program.startswith(SYSTEM_DIRECTORIES):
        return False
    names = FileSystem().parse(program, library_names)
    return isinstance(names, list) and any(map(may_be_cuda, names))


def _make_directories(
    finder: Finder,
    programs: Sequence[str],
    environ: Mapping[str, str],
    is_python_without_hooks: bool,
) -> list[str]:
    """Return the directories to put first on the loader path of a command."""
    from cuda_pathfinder.integrations.linking import make_target_without_links, report_links
    from cuda_pathfinder.integrations.programs.groups import GroupReader
    from cuda_pathfinder.integrations.programs.loader_path import LinkPlan
    from cuda_pathfinder.integrations.programs.reader import ProgramReader

    target, plan = make_target_without_links(finder, environ), LinkPlan()
    inventory = finder.inventory(for_native_program(target), check=False)
    natives = list(map(ProgramReader(inventory).read_file, programs))
    for program in natives:
        plan.add(inventory, program)
    if is_python_without_hooks:
        plan.add_installed(finder.inventory(target, check=False), has_hooks=False)
    any_program = Program("", GroupReader(inventory, ()).read_driver(None))
    plan.add(inventory, any_program)

    links = report_links(plan)
    own_directories = list(dict.fromkeys(map(os.path.dirname, links.values())))
    if target.windows:
        return own_directories
    driver_rescues = [rescue for rescue in plan.list_rescues() if rescue.program is any_program]
    for_driver = {name: links[name] for rescue in driver_rescues for name in rescue.files}
    for_programs = {name: file for name, file in links.items() if name not in for_driver}
    try:
        return [
            make_links(some_links, environ, prefix)
            for prefix, some_links in (("", for_programs), (DRIVER_PREFIX, for_driver))
            if some_links
        ]
    except OSError:
        # The files' own directories expose everything else in them too, so they are a last resort.
        if not natives or _would_replace_others(inventory.target, own_directories, natives, links):
            raise
        return own_directories


def _would_replace_others(
    target: Target,
    directories: Sequence[str],
    programs: Sequence[Program],
    planned: Mapping[str, str],
) -> bool:
    """Return whether some directories hold an unplanned library that a program finds elsewhere."""
    fs = target.fs
    binaries = [binary for program in programs for binary in program.binaries]
    for directory in directories:
        names = [name for name in fs.names(directory) if ".so" in name and name not in planned]
        for name, binary in product(names, binaries):
            link = target.loader.find(name, binary)
            if link and fs.real(link.path) != fs.real(os.path.join(directory, name)):
                return True
    return False
