"""Facts about the driver and the GPUs, from the kernel and from the driver itself."""

from __future__ import annotations

from .._model import Frozen, cached_property
from .._versions import parse_version
from .filesystem import SEP, WSL_DRIVER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._catalog import Artifact
    from .._model import Candidate, Probe
    from .._records import Gpu
    from .._versions import Version
    from .filesystem import FileSystem


class Partition(Frozen):
    """A Partition tells how one GPU is divided by MIG, and by which UUIDs it can be selected."""

    uuid: str  # "" if NVML does not tell
    is_mig: bool = False
    instances: Sequence[str] = ()  # their UUIDs


class HardwareFacts:
    """The part of a Target that describes the driver and the GPUs."""

    def __init__(self, fs: FileSystem, probe: Probe) -> None:
        self._fs = fs
        self._probe = probe
        self.given = probe.given

    def driver_release(self, driver: Candidate) -> Version:
        """Return the newest CUDA release that a driver says it supports, or ()."""
        return tuple(self._probe.answer("driver_release", [driver]))

    def gpus(self, libraries: Sequence[Candidate]) -> tuple[Gpu, ...]:
        """Return the GPUs that NVML lists. `libraries` are NVML's dependencies, and then NVML."""
        from .._records import Gpu

        answer = self._probe.answer("gpus", libraries)
        return tuple(Gpu(name, (major, minor)) for name, (major, minor) in answer)

    def partitions(self, libraries: Sequence[Candidate]) -> list[Partition]:
        """Return the UUIDs and the MIG instances of the GPUs that `gpus` lists."""
        return [Partition(*fields) for fields in self._probe.answer("partitions", libraries)]

    @cached_property
    def kernel_module(self) -> str:
        """Return the version of the driver's kernel module, or ""."""
        fs = self._fs
        text = fs.text(fs.at("/sys/module/nvidia/version"), 64)
        text = text or fs.text(fs.at("/proc/driver/nvidia/version"), 256)
        return next((word for word in text.split() if len(parse_version(word)) > 1), "")

    def has_only_geforces(self) -> bool:
        """Return whether the kernel module lists GPUs, and all of them are GeForce cards."""
        fs, gpus = self._fs, self._fs.at("/proc/driver/nvidia/gpus")
        models = [fs.text(f"{gpus}/{slot}/information", 128) for slot in fs.names(gpus)]
        return bool(models) and all("GeForce" in model for model in models)

    def find_wsl_directory(self, artifact: Artifact) -> str | None:
        """Return the directory that holds WSL's own copy of a driver file, or None outside WSL."""
        fs, directory = self._fs, self._fs.at(WSL_DRIVER)
        if artifact not in fs.libraries(directory) and artifact.file not in fs.names(directory):
            return None
        # This is the parent directory, because WSL's files may be links into ../drivers.
        return fs.real(directory).rpartition(SEP)[0] + SEP
