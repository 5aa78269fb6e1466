"""The names that each CUDA release added. A test compares the driver's with cudaTypedefs.h."""

from __future__ import annotations

from .._versions import Version, parse_version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._types import Layer

LAYERS: tuple[Layer, ...] = ("library", "bindings")
BINDING_MODULES = {"cuda": "driver", "nvml": "nvml", "nvrtc": "nvrtc", "nvJitLink": "nvjitlink"}


class Feature:
    """The symbols and bindings of one feature, by the release that added them.

    The feature exists from the first of those releases on.
    """

    def __init__(
        self,
        library: str,
        symbols: dict[str, str],
        bindings: dict[str, str] | None = None,  # by default, the same releases and names
        *,
        backport: str = "",
        linux_only: bool = False,
    ) -> None:
        self.library = library
        self.module = f"cuda.bindings.{BINDING_MODULES[library]}"
        self.symbols = _parse_releases(symbols)
        # Attributes of `module`. A dot leads into a struct or an enum.
        self.bindings = _parse_releases(bindings or symbols)
        self.backport = parse_version(backport)  # an older major's cuda-bindings that gained it
        self.linux_only = linux_only


def _parse_releases(table: dict[str, str]) -> dict[Version, list[str]]:
    return {parse_version(release): names.split() for release, names in table.items()}


_GREEN = """cuGreenCtxCreate cuGreenCtxDestroy cuGreenCtxRecordEvent cuGreenCtxWaitEvent
    cuGreenCtxGetDevResource cuCtxFromGreenCtx cuCtxGetDevResource cuDeviceGetDevResource
    cuDevResourceGenerateDesc cuStreamGetGreenCtx"""
_CHECKPOINT = """cuCheckpointProcessLock cuCheckpointProcessCheckpoint cuCheckpointProcessRestore
    cuCheckpointProcessUnlock cuCheckpointProcessGetState cuCheckpointProcessGetRestoreThreadId"""

FEATURES = {
    "green-contexts": Feature(
        "cuda",
        {"12.4": _GREEN, "12.5": "cuGreenCtxStreamCreate"},
        {
            "12.4": f"{_GREEN} CUdevResource.sm CUdevSmResource.smCount",
            "12.5": "cuGreenCtxStreamCreate",
            "13.0": "CUdevSmResource.minSmPartitionSize CUdevSmResource.smCoscheduledAlignment",
            "13.3": "CUgreenCtxCreate_flags.CU_GREEN_CTX_NONE",
        },
    ),
    "green-context-id": Feature("cuda", {"12.9": "cuGreenCtxGetId"}, {"13.0": "cuGreenCtxGetId"}),
    "sm-resource-split-by-count": Feature(
        "cuda",
        {"12.4": "cuDevSmResourceSplitByCount"},
        {
            "12.4": "cuDevSmResourceSplitByCount",
            "13.1": """
                CUdevSmResourceSplitByCount_flags.CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING
                CUdevSmResourceSplitByCount_flags.CU_DEV_SM_RESOURCE_SPLIT_MAX_POTENTIAL_CLUSTER_SIZE""",
        },
    ),
    "sm-resource-split": Feature(
        "cuda",
        {"13.1": "cuDevSmResourceSplit"},
        {
            "13.1": """cuDevSmResourceSplit CU_DEV_SM_RESOURCE_GROUP_PARAMS CUdevSmResource.flags
                CUdevSmResourceGroup_flags.CU_DEV_SM_RESOURCE_GROUP_DEFAULT
                CUdevSmResourceGroup_flags.CU_DEV_SM_RESOURCE_GROUP_BACKFILL"""
        },
    ),
    "stream-device-resources": Feature("cuda", {"13.1": "cuStreamGetDevResource"}),
    "workqueue-resources": Feature(
        "cuda",
        {"13.1": ""},  # new resource types for the functions that were there
        {
            "13.1": """CUdevWorkqueueResource CUdevWorkqueueConfigResource CUdevWorkqueueConfigScope
                CUdevResource.wq CUdevResource.wqConfig CUdevResource.nextResource"""
        },
    ),
    "checkpoint": Feature(
        "cuda",
        {"12.8": _CHECKPOINT},
        {
            "12.8": f"""{_CHECKPOINT} CUprocessState CUcheckpointLockArgs
                CUcheckpointCheckpointArgs CUcheckpointRestoreArgs CUcheckpointUnlockArgs"""
        },
        linux_only=True,
    ),
    "explicit-context": Feature("cuda", {"13.0": "cuCtxGetDevice_v2 cuCtxSynchronize_v2"}),
    "nvml": Feature(
        "nvml",
        {"": "nvmlInit_v2 nvmlShutdown nvmlSystemGetDriverVersion nvmlDeviceGetCount_v2"},
        {"13.2": "init_v2 shutdown system_get_driver_version device_get_count_v2"},
        backport="12.9.6",
    ),
    "nvrtc-lto": Feature("nvrtc", {"12.0": "nvrtcGetLTOIR nvrtcGetLTOIRSize"}),
    "nvrtc-pch": Feature(
        "nvrtc", {"12.8": "nvrtcGetPCHHeapSize nvrtcSetPCHHeapSize nvrtcGetPCHCreateStatus"}
    ),
    "nvrtc-tile-ir": Feature("nvrtc", {"13.2": "nvrtcGetTileIR nvrtcGetTileIRSize"}),
    "nvrtc-bundled-headers": Feature(
        "nvrtc",
        {"13.3": "nvrtcInstallBundledHeaders nvrtcRemoveBundledHeaders nvrtcGetBundledHeadersInfo"},
    ),
    "nvjitlink-version": Feature("nvJitLink", {"12.3": "nvJitLinkVersion"}, {"12.6.2": "version"}),
    "nvjitlink-linked-ltoir": Feature(
        "nvJitLink",
        {"13.2": "nvJitLinkGetLinkedLTOIR nvJitLinkGetLinkedLTOIRSize"},
        {"13.4": "get_linked_ltoir get_linked_ltoir_size"},
        backport="12.9.8",
    ),
}


def release_of(library: str, symbol: str, layer: str = "library") -> Version:
    """Return the release of CUDA or cuda-bindings that brought a symbol, or () if unknown."""
    features = [feature for feature in FEATURES.values() if feature.library == library]
    tables = [feature.symbols if layer == "library" else feature.bindings for feature in features]
    return next(
        (release for table in tables for release, names in table.items() if symbol in names), ()
    )
