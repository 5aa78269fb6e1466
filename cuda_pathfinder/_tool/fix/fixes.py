"""A fix as data. `installers` turns it into commands."""

from __future__ import annotations

from cuda_pathfinder._model import Frozen
from cuda_pathfinder._versions import Version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Literal


class Wanted(Frozen):
    """Wanted names a package, and the versions of it that will do."""

    name: str
    specifier: str = ""
    extras: tuple[str, ...] = ()
    index: str = ""  # that of its fix, once several fixes are merged

    def __str__(self) -> str:
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        return self.name + extras + self.specifier


class Fix(Frozen):
    """A Fix is one change to an environment."""

    action: Literal["install", "remove", "reinstall", "set", "unset", "run", "evaluate"]
    packages: tuple[Wanted, ...] = ()
    source: Literal["pip", "conda"] = "pip"
    release: Version = ()  # the CUDA that conda should pick the builds of
    brings: tuple[str, ...] = ()  # wheels that come along, and may write over another's files
    keeps: tuple[Wanted, ...] = ()  # installed packages whose pins the installer must be told of
    index: str = ""  # the URL of a package index other than PyPI
    target: str = ""  # the directory of a `pip install --target`
    unrecorded: bool = False  # it has no RECORD, without which pip will not uninstall
    from_cache: bool = False  # the installer's cached copy will do for a reinstall
    variable: str = ""
    value: str = ""
    command: tuple[str, ...] = ()
    ours: bool = False  # the command is one of this package's, such as ("enable",)
    needs_root: bool = False
    needs_reboot: bool = False
    on_the_host: bool = False  # the command is for the host of this container
    purpose: str = ""  # what the command changes, in a few words
    note: str = ""  # what the user must know, since the fix does not see to it

    @classmethod
    def of_names(cls, action: Literal["remove", "reinstall"], names: Iterable[str]) -> Fix:
        """Return the fix that acts on some wheels, whatever their versions."""
        return cls(action, tuple(map(Wanted, names)))

    @classmethod
    def of_loader_path(cls, entries: Iterable[str | None]) -> Fix:
        """Return the fix that gives LD_LIBRARY_PATH some entries, or unsets it if all are empty."""
        value = ":".join(filter(None, entries))
        return cls("set" if value else "unset", variable="LD_LIBRARY_PATH", value=value)

    @property
    def is_enable(self) -> bool:
        """Return whether this fix runs our `enable`."""
        return self.ours and self.command == ("enable",)


def packages_in(fixes: Iterable[Fix], *actions: str) -> list[Wanted]:
    """Return the wheels that the fixes with one of some actions name."""
    chosen = [fix for fix in fixes if fix.action in actions and fix.source == "pip"]
    return [package for fix in chosen for package in fix.packages]


def names_in(fixes: Iterable[Fix], *actions: str) -> list[str]:
    """Return the names of the wheels that `packages_in` gives."""
    return [package.name for package in packages_in(fixes, *actions)]
