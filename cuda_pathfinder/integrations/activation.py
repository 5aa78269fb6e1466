"""`activate()`. Older .pth files import this under Python's import lock: see the rule in `hook`."""

import sys

from . import hook


def activate() -> None:
    """Add the hook to this process, unless it is there."""
    if hook.installed():
        return
    sys.meta_path.insert(0, hook.Hook())
    # The locks first, since an import that ends meanwhile moves from them to the modules.
    begun = {*hook.module_locks(), *sys.modules}
    if not begun.isdisjoint((hook.STAND_IN, *hook.NUMBA_MODULES)):
        from .late import take_over

        take_over()
