"""`enable` and `disable`: the files that start every Python of an environment with our hooks."""

from __future__ import annotations

import os
import tempfile
import textwrap
from argparse import Namespace
from contextlib import suppress

from cuda_pathfinder._errors import PathfinderError
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.observe.child.facts import find_site_packages, run_import

from .default_python import is_temporary
from .examined import open_environment
from .terminal import complain, say

HEADING = "# Written by `cuda-pathfinder enable`."
FIRST_LINE = f"{HEADING} `cuda-pathfinder disable` removes it.\n"

# This is the source of the hook that version 4 of the files installs. It stays dormant until a
# module may load a binary: ctypes, or any module that is neither Python's nor ours.
#
# - It is compiled as Python starts, because the program may later refuse `compile` and `exec`
#   through an audit hook.
# - Python calls it while holding the global import lock, when an import can deadlock with another
#   thread's. So it runs our hook.py without importing it.
# - If that file is gone, damaged or refused, it does nothing from then on. A TimeoutError comes
#   from the program's own signal handler, and is passed on.
HOOK_SOURCE = """\
import os, sys
from _frozen_importlib import module_from_spec
def search(name, path):
    hooks = [hook for hook in sys.meta_path if hasattr(hook, "find_spec")]
    return next(filter(None, (hook.find_spec(name, path, None) for hook in hooks)), None)
class Hook:
    cuda_pathfinder_stand_in = True
    def find_spec(self, fullname, path=None, target=None):
        if fullname != "ctypes" and fullname.partition(".")[0] in sys.stdlib_module_names:
            return None
        if fullname.startswith(("cuda_pathfinder", "sitecustomize", "usercustomize")):
            return None
        try:
            root = getattr(sys.modules.get("cuda_pathfinder"), "__spec__", None)
            roots = (root or search("cuda_pathfinder", None)).submodule_search_locations
            directories = [os.path.join(top, "integrations") for top in roots]
            spec = search("cuda_pathfinder.integrations.hook", directories)
            module = module_from_spec(spec)
            spec.loader.exec_module(module)
            find_spec = module.find_spec
        except TimeoutError:
            raise
        except Exception:
            find_spec = self.find_spec = lambda *args, **options: None
        return find_spec(fullname, path, target)
sys.meta_path.insert(0, Hook())
"""
# An older Python may add this site-packages to its own, and then runs this line too.
PTH_LINE = f"import sys; sys.version_info < (3, 10) or exec({HOOK_SOURCE!r}, {{}})\n"
START_MODULE = f"def start():\n{textwrap.indent(HOOK_SOURCE, '    ')}"

# The name sorts last, so that the hook goes in front of those that other packages add. From 3.15
# on, Python uses the .start file in place of the .pth file's line (PEP 829). That file must name a
# module, and naming one in this package would cause an error at every start after an uninstall.
PTH = "zz-cuda-pathfinder-kit.pth"
FILES = {
    "_cuda_pathfinder_kit_start.py": FIRST_LINE + START_MODULE,
    "zz-cuda-pathfinder-kit.start": f"{FIRST_LINE}_cuda_pathfinder_kit_start:start\n",
    PTH: FIRST_LINE + PTH_LINE,
}


def enable(options: Namespace) -> int:
    """Write the start-up files into the environment, or renew those of another release."""
    target = open_environment(options).target()
    site, prefix = target.interpreter.call(find_site_packages), target.interpreter.prefixes[0]
    if is_temporary(prefix):
        raise PathfinderError(
            f"cannot enable cuda-pathfinder in {prefix}, which uv removes after this command. "
            "Name a lasting environment with --python"
        )
    if target.interpreter.examined_from:
        _check_that_hooks_can_run(target)
    path, was_enabled, stale = os.path.join(site, PTH), False, []
    try:
        stored = {name: _read_ours(os.path.join(site, name)) for name in FILES}
        was_enabled = stored[PTH] is not None
        stale = [name for name in FILES if stored[name] != FILES[name]]
        for name in stale:  # in order, so that no file names one that is not there yet
            _write(os.path.join(site, name), FILES[name])
    except OSError as error:
        if not was_enabled:
            raise PathfinderError(
                f"cannot enable cuda-pathfinder: {path}: {error.strerror}. "
                "`cuda-pathfinder run` and activate() need no write access."
            ) from None
        # Every version of the file works, so failing to replace an old one is not an error.
        complain(f"note: that file is from another release and cannot be renewed: {error.strerror}")
        stale = []
    state = "was already" if was_enabled else "is now"
    say(f"cuda-pathfinder {state} enabled in {prefix}, by {path}")
    if was_enabled and stale:
        say("That file was from another release, and is now renewed")
    return 0


def disable(options: Namespace) -> int:
    """Remove the start-up files from the environment."""
    python = open_environment(options).target().interpreter
    site, prefix = python.call(find_site_packages), python.prefixes[0]
    try:
        paths = [os.path.join(site, name) for name in reversed(FILES)]
        ours = [path for path in paths if _read_ours(path) is not None]
        for path in ours:
            os.remove(path)
        _remove_bytecode(site)
    except OSError as error:
        reason = f"{error.filename}: {error.strerror}"
        raise PathfinderError(f"cannot disable cuda-pathfinder: {reason}.") from None
    say(f"cuda-pathfinder {'is now disabled' if ours else 'was not enabled'} in {prefix}")
    return 0


def _check_that_hooks_can_run(target: Target) -> None:
    """Raise unless another environment has a copy of this package for the start-up files to run."""
    from cuda_pathfinder._tool.fix.installers import Installer, own_package
    from cuda_pathfinder._tool.observe.sandbox import ChildError, Sandbox

    refusal = f"cannot enable cuda-pathfinder in {target.interpreter.prefixes[0]}"
    if obstacle := own_package.describe_obstacle(target):
        raise PathfinderError(f"{refusal}: {obstacle}. `doctor` has a fix that needs no hooks")
    # A copy on today's PYTHONPATH would not help a program that starts without that.
    environ = target.with_environ({"PYTHONPATH": None}).environ
    try:
        Sandbox(target.interpreter.command, environ, 60).call(
            run_import, "cuda_pathfinder.integrations.hook"
        )
    except ChildError as error:
        command = Installer(target).line(own_package.install_ourselves(target))
        state = (
            "is not installed" if error.kind == "ModuleNotFoundError" else f"is broken ({error})"
        )
        advice = f"Install it, and enable again: {command}" if command else "Install it first"
        raise PathfinderError(f"{refusal}: {own_package.NAME} {state} there. {advice}") from None


def _remove_bytecode(site: str) -> None:
    cache = os.path.join(site, "__pycache__")
    with suppress(OSError):
        for name in os.listdir(cache):
            if name.startswith("_cuda_pathfinder_kit_start."):
                os.remove(os.path.join(cache, name))
        os.rmdir(cache)  # which fails unless it is empty


def _read_ours(path: str) -> str | None:
    """Return what `enable` wrote to a path, or None if it is absent. Raise if it is not ours."""
    if not os.path.lexists(path):
        return None
    with open(path, encoding="utf-8", errors="replace") as file:
        text = file.read()
    # A full disk or a crash leaves a file that is empty, cut short or filled with zeros.
    if not HEADING.startswith(text[: len(HEADING)].rstrip("\0")):
        raise PathfinderError(
            f"{path} was not written by `cuda-pathfinder enable`, so it is left as it is"
        )
    return text


def _write(path: str, content: str) -> None:
    """Write a file all at once, since a Python that starts meanwhile would run half a line."""
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(path), suffix=".tmp")
    try:
        with open(descriptor, "w", encoding="ascii", newline="\n") as file:
            file.write(content)
        os.chmod(draft, 0o644)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)
