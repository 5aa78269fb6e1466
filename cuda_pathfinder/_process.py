"""What a process has only one of: the finder, and the lock around it."""

from __future__ import annotations

import os
from _thread import RLock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._finder import Finder

# A fork waits for it, so that no child inherits half a load, or half an import that it would wait
# on for ever. That is why an import inside a function takes it too.
lock = RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )

the_finder: Finder | None = None


def finder() -> Finder:
    """The finder of this process, which is imported and made at the first call."""
    global the_finder
    if the_finder is None:
        with lock:
            from ._finder import for_this_process

            the_finder = the_finder or for_this_process(lock)
    return the_finder
