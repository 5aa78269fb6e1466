"""What a request has to say: its steps to whoever listens, its error, or its warnings."""

from __future__ import annotations

import sys
import warnings

from .._errors import CompatibilityWarning, IncompatibleError
from .advice import Advice
from .fixes import with_fix
from .results import printable
from .story import Story, check_release, line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from logging import Logger

    from .._choice.chooser import Chooser
    from .._model import Choice
    from .._search.inventory import Inventory

    Deferred = Callable[[], None]  # to be called once the finder's lock is free


class Announcer:
    def __init__(self) -> None:
        self._warned: set[object] = set()

    def before(
        self,
        inventory: Inventory,
        chooser: Chooser,
        choice: Choice,
        logger: Logger | None,
        afterwards: list[Deferred],
    ) -> None:
        """Before anything is loaded: tell the steps, and raise unless every need has its answer."""
        if choice.answers:
            check_release(choice.release)
        stories = {need: Story(inventory, chooser, choice, need) for need in choice.rejections}
        for need, story in stories.items() if logger or inventory.settings.debug else ():
            lines = [f"{need.artifact.name}: {line(step)}" for step in story.trace().steps]
            afterwards.append(tell(lines, logger, inventory.settings.debug))
        for story in stories.values():
            if story.winner is None:
                raise story.error()
        for story in stories.values():
            if forbidden := story.forbidden():
                raise IncompatibleError(forbidden, story.trace())

    def warnings(
        self, inventory: Inventory, chooser: Chooser, choice: Choice, loaded: bool
    ) -> list[Deferred]:
        """One for each clash that the process has not been told of."""
        advice, deferred = Advice(inventory, chooser), []
        # A find hands out the answer alone, and none of what a load would take with it.
        unused = [] if loaded else list(choice.picks[:-1])
        unused = [copy for copy in unused if not chooser.situation.uses(copy)]
        for clash in choice.clashes:
            is_of_majors = clash.kind in ("mixed-majors", "against-setting")
            topic = "majors" if is_of_majors else (clash.kind, clash.copy.real)
            if topic in self._warned or clash.copy in unused or clash.other in unused:
                continue
            self._warned.add(topic)
            message, fix = advice.for_clash(clash)
            deferred.append(_warn(with_fix(printable(message), advice.render(fix))))
        return deferred


def tell(lines: list[str], logger: Logger | None, to_stderr: bool) -> Deferred:
    def write() -> None:
        for text in lines:
            if logger:
                logger.debug("%s", text)
            if to_stderr and sys.stderr:
                print(f"cuda_pathfinder: {text}", file=sys.stderr)

    return write


def _warn(message: str) -> Deferred:
    def warn() -> None:
        level, frame = 1, sys._getframe()
        while frame.f_back and _is_ours(frame.f_globals.get("__package__")):
            level, frame = level + 1, frame.f_back  # up to the caller's line
        warnings.warn(message, CompatibilityWarning, stacklevel=level)

    return warn


def _is_ours(package: object) -> bool:
    return str(package).partition(".")[0] == "cuda_pathfinder"
