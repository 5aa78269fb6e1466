"""The objects that a process has only one of: its finder, and the locks that a fork waits for."""

from __future__ import annotations

import os
from _thread import RLock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from ._finder import Finder
    from ._library import Library, Results

# A forked child must not inherit a load or an import that another thread has only half done, so a
# fork waits for both locks. Imports have a lock of their own so that asking for a library that is
# already loaded never waits for another thread's search.
search_lock = RLock()
import_lock = RLock()  # never take search_lock while holding this one


def _hold_across_forks(lock: RLock) -> None:
    """Make `os.fork()` wait for a lock, and release it afterwards in both processes."""

    def release(in_child: bool) -> None:
        try:
            lock.release()
        except RuntimeError:  # the fork began before this module was imported, and took no lock
            if in_child:
                lock._at_fork_reinit()  # type: ignore[attr-defined]

    os.register_at_fork(
        before=lock.acquire,
        after_in_parent=lambda: release(in_child=False),
        after_in_child=lambda: release(in_child=True),
    )


if hasattr(os, "register_at_fork"):
    _hold_across_forks(import_lock)
    _hold_across_forks(search_lock)  # a fork takes this one first

the_finder: Finder | None = None
_results: Results | None = None


def finder() -> Finder:
    """Return the finder of this process, which is imported and made at the first call."""
    global the_finder
    if the_finder is None:
        with import_lock:
            from ._finder import Finder
            from ._load import this_loader
            from ._target import Target

            if the_finder is None:
                the_finder = Finder(Target.current, this_loader(), search_lock, import_lock)
    return the_finder


def results() -> Results:
    """Return the object that serves the public functions.

    It is kept for good, because a finaliser that runs at exit can no longer import it.
    """
    global _results
    if _results is None:
        with import_lock:
            from ._library import Results

            _results = _results or Results(finder(), unpickle)
    return _results


def unpickle(
    name: str, path: str, soname: str, registrations: Sequence[Mapping[str, object]] = ()
) -> Library:
    """Load a pickled Library again, since its handle means nothing in another process."""
    if registrations:
        with import_lock:
            from ._catalog.registration import restore
        with search_lock:
            restore(registrations)
    return results().load_again(name, path, soname)
