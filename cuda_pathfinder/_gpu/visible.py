"""Works out which GPUs CUDA_VISIBLE_DEVICES leaves to a program, without starting the driver."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from .._records import Gpu
    from .._target.hardware import Partition


def select_visible(
    gpus: Sequence[Gpu], environ: Mapping[str, str], partitions: Sequence[Partition] = ()
) -> tuple[Gpu, ...]:
    """Return the GPUs that a program sees. `gpus` and their `partitions` are in NVML's order.

    NVML counts along the PCI bus. By default CUDA counts from the fastest GPU, which is taken to be
    the one of the newest architecture. It ignores all entries from the first wrong one on.
    """
    if "CUDA_VISIBLE_DEVICES" not in environ:
        return tuple(gpus)
    by_index = list(gpus)
    if environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        by_index.sort(key=lambda gpu: gpu.architecture, reverse=True)
    visible = []
    for entry in environ["CUDA_VISIBLE_DEVICES"].lower().replace(" ", "").split(","):
        if entry.isdecimal() and len(entry) < 9:
            named = by_index[int(entry) :][:1]
        elif not entry.startswith(("gpu-", "mig-")):
            break
        elif not any(partition.uuid for partition in partitions):
            return tuple(gpus)  # it may name any of them
        else:
            pairs = zip(gpus, partitions)  # noqa: B905, since this also runs in Python 3.8
            named = [gpu for gpu, partition in pairs if _is_named(partition, entry)]
        if len(named) != 1:
            break
        visible += named
    return tuple(visible)


def _is_named(partition: Partition, entry: str) -> bool:
    """Return whether an entry is the start of a GPU's UUID, or of one of its MIG instances'."""
    # Before driver 470, an instance was named MIG-GPU-UUID/1/0.
    start = entry.replace("mig-gpu-", "gpu-").partition("/")[0]
    return any(uuid.lower().startswith(start) for uuid in (partition.uuid, *partition.instances))
