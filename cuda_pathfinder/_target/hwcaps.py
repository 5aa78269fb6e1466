"""The subdirectories in which glibc looks for builds that suit the processor.

Few machines have any, so this module is imported only where a directory has one.
"""

from __future__ import annotations

from .._versions import Version
from .filesystem import FileSystem

# The levels of glibc-hwcaps/, highest first, with the processor features that each one needs.
_V2 = "cx16 lahf_lm popcnt sse4_1 sse4_2 ssse3"
_V3 = f"{_V2} abm avx avx2 bmi1 bmi2 f16c fma movbe xsave"
LEVELS = {
    "x86-64-v4": f"{_V3} avx512bw avx512cd avx512dq avx512f avx512vl",
    "x86-64-v3": _V3,
    "x86-64-v2": _V2,
}
# Older releases of glibc also try nested subdirectories such as tls/haswell/x86_64.
LEGACY_UNTIL = (2, 37)


def list_subdirectories(fs: FileSystem, arch: str, glibc: Version) -> list[str]:
    """Return the subdirectories that the loader tries before a directory itself, in its order."""
    cpuinfo = fs.text("/proc/cpuinfo")
    flags = set(cpuinfo.partition("\nflags")[2].partition("\n")[0].split())
    levels = [level for level, features in LEVELS.items() if flags.issuperset(features.split())]
    subdirectories = [f"glibc-hwcaps/{level}" for level in levels]
    if () < tuple(glibc) < LEGACY_UNTIL:
        subdirectories += _list_legacy(arch, levels if "GenuineIntel" in cpuinfo else [])
    return subdirectories


def _list_legacy(arch: str, intel_levels: list[str]) -> list[str]:
    """Return the legacy subdirectories. Only Intel processors get `haswell` and `avx512_1`."""
    names = ["tls", "haswell" if "x86-64-v3" in intel_levels else arch]
    names += ["avx512_1"] if "x86-64-v4" in intel_levels else []
    names += [arch] if arch == "x86_64" else []
    paths = [""]
    for name in reversed(names):
        paths = [*(f"{name}/{path}" for path in paths), *paths]
    return [path.rstrip("/") for path in dict.fromkeys(paths) if path]
