"""Code that runs inside other programs: the hooks, and adapters for other packages.

Importing this package does nothing else, because pytest imports it for our plugin in every run.
"""

import sys

from .. import _process


def activate() -> None:
    """Add the hooks to this process, unless it already has them."""
    with _process.import_lock:
        from . import hook

    is_first_call = not hook.list_installed_hooks()
    if is_first_call:
        sys.meta_path.insert(0, hook.Hook())
    hook.find_spec("")  # This also starts a hook that `enable` has installed.

    # Read the locks first: an import that finishes meanwhile moves from them to sys.modules.
    imported = {*hook.get_module_locks(), *sys.modules}
    if is_first_call and not imported.isdisjoint((hook.STAND_IN, *hook.NUMBA_MODULES)):
        from .late import take_over

        take_over()
    if not imported.isdisjoint(hook.PACKAGES_THAT_OPEN_FROM_C):
        hook.import_own("integrations.loads").preload_for_imported_packages()


def __getattr__(name: str) -> object:
    """Provide `find_spec`, which the files of `enable` import from here in version 1."""
    if name != "find_spec":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .hook import find_spec

    return find_spec
