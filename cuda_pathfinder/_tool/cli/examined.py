"""Opens the environment that a command is about, as its options describe it."""

from __future__ import annotations

from argparse import Namespace

from . import default_python
from .environment import Environment


def open_environment(options: Namespace, *, with_imports: bool = True) -> Environment:
    """Return the environment that the options name, once `--stand-in` and `--import` have acted."""
    environment = Environment()
    if options.python is not None or default_python.is_tool_environment():
        from .other_environment import OtherEnvironment  # which `run` should not wait for

        environment = OtherEnvironment(options.python, getattr(options, "timeout", None))
    if getattr(options, "stand_in", False):
        environment.activate()
    if with_imports:
        for module in getattr(options, "imports", ()):
            environment.import_first(module)
    return environment
