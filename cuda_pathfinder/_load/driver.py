"""The calls into the driver that need no cuInit."""

from __future__ import annotations

from .._versions import Version, from_code
from .ffi import buffer, call_status, number


def reported_release(address: int | None) -> Version:
    """Call a function like cuDriverGetVersion. It gives () where that is missing or fails."""
    code = buffer(4)
    if not address or call_status(address, code) or not number(code.raw):
        return ()
    return from_code(number(code.raw))
