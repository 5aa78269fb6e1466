"""Optional look-ups in Cython modules."""

from __future__ import annotations

import ctypes
from importlib import import_module
from types import ModuleType

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def import_optional(name: str) -> ModuleType | None:
    """None if the module is not installed. One that is there and fails to import still raises."""
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            return None
        raise


def binding_function(module: ModuleType | str, name: str) -> int | None:
    found = import_optional(module) if isinstance(module, str) else module
    capsule = getattr(found, "__pyx_capi__", {}).get(name)
    # Cython names each capsule for its C type, which is the password for its pointer.
    return None if capsule is None else int(_capsule_pointer(capsule, _capsule_name(capsule)))
