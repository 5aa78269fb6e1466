"""Looks inside cuda-bindings. `doctor --python` runs this in another Python, which may be 3.8."""

from __future__ import annotations

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


def inspect_module(name: str, attributes: Sequence[str]) -> dict[str, Any]:
    """Import a module, and return its `version` and which of some dotted attributes it `has`.

    Where the import fails, the result has its `error`, and the module that is `absent` if any is.
    """
    try:
        module = import_module(name)
    except Exception as error:
        absent = error.name if isinstance(error, ModuleNotFoundError) else None
        return {"error": f"{type(error).__name__}: {error}", "absent": absent}

    def has(path: str) -> bool:
        holder, _, member = path.partition(".")
        return hasattr(getattr(module, holder, None), member) if member else hasattr(module, holder)

    return {
        "version": str(getattr(module, "__version__", "")),
        "has": list(filter(has, attributes)),
    }
