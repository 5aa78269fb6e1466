"""The types that only annotations use. A plain load does not import this module."""

from typing import Literal, TypeVar

T = TypeVar("T")
ReleaseArgument = int | str | tuple[int, ...] | None  # what a caller may pass as `cuda=`

# These are public.
Kind = Literal["library", "headers", "binary", "static", "bitcode"]
Policy = Literal["compatible", "strict", "first-found"]
FoundVia = Literal[
    "pin", "already-loaded", "system-loader", "site-packages", "CUDA_HOME", "conda",
    "well-known",
]  # fmt: skip
Verdict = Literal["chosen", "rejected", "shadowed", "absent", "skipped"]
Layer = Literal["library", "bindings"]
Status = Literal["available", "unsupported", "broken"]

# These are the codes in the records of `_model`. `_explain` has the words for each.
# A "foreign" file is one for another processor. The loader skips it and searches on.
Flaw = Literal["truncated", "damaged", "other-format", "foreign"]
Route = Literal[
    "variable", "loader-path", "cache", "default-directory", "dll-order", "toolkit", "wheel",
    "own-conda", "nvcc", "usual-location", "installer", "driver-directory", "beside", "rpath",
    "carried", "other-code", "by-name", "pickle",
]  # fmt: skip
FaultCode = Literal[
    Flaw, "other-library", "stub", "unreadable", "not-executable", "refused", "missing-need",
    "broken-need", "pinned-away", "empty-pin",
]  # fmt: skip
VersionSource = Literal[
    "setting", "empty-setting", "imported", "in-use", "loaded", "pinned", "installed",
    "own-packages", "variable", "machine", "nothing", "caller", "parent",
]  # fmt: skip
Tiebreak = Literal["driver", "gpu", "toolchain", "order", "set"]
RejectionCode = Literal[
    "unusable", "other-soname", "other-version", "old-driver", "unknown-minor", "other-release",
    "other-build", "soname-taken", "old-soname", "other-major", "unknown-major", "parts-loaded",
    "old-linker", "new-feeder", "older-than-own", "only-by-default", "displaces-linker",
    "other-install", "not-wsl", "older-than-module", "newer-than-module", "older-than-required",
    "lacks-symbol",
]  # fmt: skip
GapCode = Literal[
    "no-directory", "no-file", "no-toolkit", "no-wheel", "no-conda", "no-cache-entry",
    "bad-cache", "left-to-conda", "unset", "stale", "not-made",
]  # fmt: skip
