"""`enable` and `disable`: the files that start every Python of an environment with our hooks."""

from __future__ import annotations

import os
import textwrap
import uuid
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from cuda_pathfinder._errors import PathfinderError
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.observe.child.facts import find_site_packages, run_import
from cuda_pathfinder.integrations import hook
from cuda_pathfinder.integrations.variants import with_environ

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
    site, prefix = Path(target.interpreter.call(find_site_packages)), target.interpreter.prefixes[0]
    if obstacle := _find_obstacle(target):
        raise PathfinderError(f"cannot enable cuda-pathfinder in {prefix}: {obstacle}")
    was_enabled = False
    try:
        was_enabled = _read_ours(site / PTH) is not None
        stale = [name for name in FILES if _read_ours(site / name) != FILES[name]]
        for name in stale:  # They are in order, so that no file names one that is not there yet.
            _write(site / name, FILES[name])
    except OSError as error:
        if not was_enabled:
            raise PathfinderError(
                f"cannot enable cuda-pathfinder: {site / PTH}: {error.strerror}. "
                "`cuda-pathfinder run` and activate() need no write access."
            ) from None
        # Every version of the file works, so failing to replace an old one is not an error.
        complain(f"note: that file is from another release and cannot be renewed: {error.strerror}")
        stale = []
    state = "was already" if was_enabled else "is now"
    say(f"cuda-pathfinder {state} enabled in {prefix}, by {site / PTH}")
    if was_enabled and stale:
        say("That file was from another release, and is now renewed")
    return 0


def disable(options: Namespace) -> int:
    """Remove the start-up files from the environment."""
    python = open_environment(options).target().interpreter
    site, prefix = Path(python.call(find_site_packages)), python.prefixes[0]
    try:
        ours = [site / name for name in reversed(FILES) if _read_ours(site / name) is not None]
        for path in ours:
            path.unlink()
    except OSError as error:
        reason = f"{error.filename}: {error.strerror}"
        raise PathfinderError(f"cannot disable cuda-pathfinder: {reason}.") from None
    with suppress(OSError):
        for bytecode in site.glob("__pycache__/_cuda_pathfinder_kit_start.*"):
            bytecode.unlink()
        (site / "__pycache__").rmdir()  # This fails unless it is empty.
    say(f"cuda-pathfinder {'is now disabled' if ours else 'was not enabled'} in {prefix}")
    return 0


def _find_obstacle(target: Target) -> str | None:
    """Return why start-up files would be of no use in an environment, or None."""
    if is_temporary(target.interpreter.prefixes[0]):
        return "it is one which uv removes after this command. Name a lasting one with --python"
    if not target.interpreter.examined_from:
        return None
    # These need `packaging`. Enabling our own environment works without any dependency.
    from cuda_pathfinder._tool.fix.installers import Installer, own_package
    from cuda_pathfinder._tool.observe.sandbox import ChildError, Sandbox

    if obstacle := own_package.describe_obstacle(target):
        return f"{obstacle}. `doctor` has a fix that needs no hooks"
    # A copy on today's PYTHONPATH would not help a program that starts without that variable.
    environ = with_environ(target, {"PYTHONPATH": None}).environ
    try:
        Sandbox(target.interpreter.command, environ, 60).call(run_import, hook.__name__)
    except ChildError as error:
        state = "not installed" if error.kind == "ModuleNotFoundError" else f"broken ({error})"
        command = Installer(target).line(own_package.install_ourselves(target))
        advice = f"Install it, and enable again: {command}" if command else "Install it first"
        return f"{own_package.NAME} is {state} there. {advice}"
    return None


def _read_ours(path: Path) -> str | None:
    """Return what `enable` wrote to a path, or None if it is absent. Raise if it is not ours."""
    if not os.path.lexists(path):
        return None
    text = path.read_text(encoding="utf-8", errors="replace")
    # A full disk or a crash leaves a file that is empty, cut short or filled with zeros.
    if HEADING.startswith(text[: len(HEADING)].rstrip("\0")):
        return text
    raise PathfinderError(f"{path} was not written by `enable`, so it is left as it is")


def _write(path: Path, content: str) -> None:
    """Write a file all at once, since a Python that starts meanwhile would run half a line."""
    draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        draft.touch(0o644, exist_ok=False)
        draft.write_text(content, encoding="ascii", newline="\n")
        draft.chmod(0o644)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
