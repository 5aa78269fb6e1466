"""The objects that a process has only one of: its finder, and the locks that a fork waits for."""

from __future__ import annotations

import os
from _thread import RLock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from ._finder import Finder
    from ._library import Library, Results
    from ._types import T

OBJECTS_PER_IMPORT = 20_000  # Importing the whole search creates fewer objects than this.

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


def import_without_collections(run_imports: Callable[[], T]) -> T:
    """Call a function that imports our modules, while the garbage collector waits.

    An import leaves little garbage, but it would trigger a dozen collections, and each brings the
    program closer to a full one. Raising the threshold, unlike `gc.disable()`, lets us notice if
    another thread changes the setting meanwhile.
    """
    with import_lock:
        import gc

        threshold = gc.get_threshold()[0]
        raised = threshold and threshold + OBJECTS_PER_IMPORT  # Zero turns the collector off.
        gc.set_threshold(raised)
        try:
            return run_imports()
        finally:
            if gc.get_threshold()[0] == raised:
                gc.set_threshold(threshold)


def finder() -> Finder:
    """Return the finder of this process, which is imported and made at the first call."""
    return the_finder or import_without_collections(_make_finder)


def _make_finder() -> Finder:
    from ._finder import Finder
    from ._load import this_loader
    from ._target import Target

    global the_finder  # Another thread may have made it while this one waited for the lock.
    the_finder = the_finder or Finder(Target.current, this_loader(), search_lock, import_lock)
    return the_finder


def results() -> Results:
    """Return the object that serves the public functions.

    It is kept for good, because a finaliser that runs at exit can no longer import it.
    """
    global _results
    if _results is None:
        process_finder = finder()
        with import_lock:
            from ._library import Results

            _results = _results or Results(process_finder, unpickle)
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
