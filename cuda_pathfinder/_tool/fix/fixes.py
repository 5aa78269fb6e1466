"""A fix as data. The `installers` package turns it into commands."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from cuda_pathfinder._versions import Version


@dataclass(frozen=True)
class Wanted:
    """A package that a fix asks for, with the versions that are acceptable."""

    name: str
    specifier: str = ""
    extras: tuple[str, ...] = ()
    index: str = ""  # copied from its fix, when several fixes are merged into one command

    def __str__(self) -> str:
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        return self.name + extras + self.specifier


@dataclass(frozen=True)
class Fix:
    """One change to an environment."""

    action: Literal["install", "remove", "reinstall", "set", "unset", "run", "evaluate"]
    packages: tuple[Wanted, ...] = ()
    source: Literal["pip", "conda"] = "pip"
    release: Version = ()  # the CUDA release whose builds conda should pick
    brings: tuple[str, ...] = ()  # wheels that come as dependencies, and may overwrite others
    keeps: tuple[Wanted, ...] = ()  # installed packages that the installer must leave as they are
    index: str = ""  # the URL of a package index other than PyPI
    target: str = ""  # the directory of a `pip install --target`
    unrecorded: bool = False  # the package has no RECORD, so pip refuses to uninstall it
    from_cache: bool = False  # a reinstall may use the installer's cached copy
    variable: str = ""
    value: str = ""
    command: tuple[str, ...] = ()
    ours: bool = False  # the command is one of this package's, such as ("enable",)
    needs_root: bool = False
    needs_reboot: bool = False
    on_the_host: bool = False  # the command must be run on the host of this container
    purpose: str = ""  # what the command changes, in a few words
    note: str = ""  # what the user must still do or know afterwards

    @classmethod
    def of_names(cls, action: Literal["remove", "reinstall"], names: Iterable[str]) -> Fix:
        """Return a fix that removes or reinstalls the named wheels, whatever their versions."""
        return cls(action, tuple(map(Wanted, names)))

    @classmethod
    def of_loader_path(cls, entries: Iterable[str | None]) -> Fix:
        """Return a fix that sets LD_LIBRARY_PATH to the entries, or unsets it if all are empty."""
        value = ":".join(filter(None, entries))
        return cls("set" if value else "unset", variable="LD_LIBRARY_PATH", value=value)

    @property
    def is_enable(self) -> bool:
        """Return whether this fix runs `cuda-pathfinder enable`."""
        return self.ours and self.command == ("enable",)


def packages_in(fixes: Iterable[Fix], *actions: str) -> list[Wanted]:
    """Return the wheels that the fixes install, remove or reinstall, as `actions` selects."""
    chosen = [fix for fix in fixes if fix.action in actions and fix.source == "pip"]
    return [package for fix in chosen for package in fix.packages]


def names_in(fixes: Iterable[Fix], *actions: str) -> list[str]:
    """Return the names of the wheels that `packages_in` selects."""
    return [package.name for package in packages_in(fixes, *actions)]
