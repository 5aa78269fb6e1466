"""The Literal types of the public functions. A plain load does not import this module."""

from typing import Literal

Kind = Literal["library", "headers", "binary", "static", "bitcode"]
Policy = Literal["compatible", "strict", "first-found"]
FoundVia = Literal[
    "pin", "already-loaded", "system-loader", "site-packages", "CUDA_HOME", "conda",
    "well-known",
]  # fmt: skip
Verdict = Literal["chosen", "rejected", "shadowed", "absent", "skipped"]
Layer = Literal["library", "bindings"]
Status = Literal["available", "unsupported", "broken"]
