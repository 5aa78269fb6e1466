"""This Python's environment, as the commands use it. `other_environment` has any other.

`run` stands in front of a program and imports this, so the slower imports wait until they are used.
"""

from __future__ import annotations

import cuda_pathfinder
from cuda_pathfinder import _process
from cuda_pathfinder._target import Target
from cuda_pathfinder._versions import format_version

from . import default_python
from .terminal import complain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cuda_pathfinder._finder import Finder


class Environment:
    """The Target and the finder of this Python, for a command.

    Each part is made when it is asked for, since `run` and `enable` need no finder.
    """

    is_default = False  # we chose it, since we run from an environment of uvx's or pipx's

    def target(self) -> Target:
        """Return a new Target, which remembers nothing yet."""
        return Target.current()

    def finder(self) -> Finder:
        """Return the finder that searches it."""
        return _process.finder()

    def launcher(self) -> str:
        """Return the program that starts its Python."""
        return self.target().interpreter.command()

    def activate(self) -> None:
        """Go on as a program that has called `activate()`."""
        cuda_pathfinder.activate()

    def import_first(self, module: str) -> None:
        """Import a module into this process, where it may register libraries or load some."""
        from .import_here import import_here

        import_here(module)

    def close(self) -> None:
        """End any process that was started to ask it."""

    def describe(self) -> str:
        """Return the line that names it in a report, and the active environment if that differs."""
        python = self.target().interpreter
        line = f"Environment: {python.prefixes[0]} (Python {format_version(python.version)})"
        active = self._find_other_active()
        return f"{line}; the active one is another, {active}" if active else line

    def name_on_stderr(self) -> None:
        """Name it beside output that is for a program, if the user has not chosen it."""
        if self.is_default:
            complain(self.describe())

    def fields(self) -> dict[str, object]:
        """Return what names it in JSON."""
        from cuda_pathfinder._tool.observe.child.facts import read_wheel_tag

        python = self.target().interpreter
        return {
            "prefix": python.prefixes[0],
            "python": format_version(python.version),
            "executable": python.executable or None,
            "wheel_tag": python.call(read_wheel_tag),
            "other_active": self._find_other_active() or None,
        }

    def _find_other_active(self) -> str:
        target, active = self.target(), default_python.find_active()
        prefix = target.interpreter.prefixes[0]
        return "" if target.fs.identity(active) == target.fs.identity(prefix) else active
