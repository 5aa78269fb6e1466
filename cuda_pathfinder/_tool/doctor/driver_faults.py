"""Works out why a driver is missing or does not start.

The `_list_..._causes` functions list every known cause, from the library down to the hardware, and
the first one that applies is reported.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from cuda_pathfinder._model import Candidate
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.hardware import Partition
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.hardware.devices import CONTROL, UVM, Devices
from cuda_pathfinder._versions import is_different, parse_version

from .driver_fixes import (
    FOR_VIRTUAL_MACHINES,
    LOAD_THE_MODULE,
    REBOOT,
    START_THE_FABRIC_MANAGER,
    TURN_MIG_OFF,
    build_the_module,
    displace_nouveau,
    install_the_driver,
    make_device_files,
    open_device_files,
    take_from_virtual_machines,
)
from .finding import Finding, Note, report

# These are error codes of cuInit.
NOT_INITIALIZED, STUB, NO_DEVICE, INVALID_DEVICE = 3, 34, 100, 101
NOT_READY, MISMATCH, NO_FORWARD_COMPATIBILITY, UNKNOWN = 802, 803, 804, 999
VISIBLE = "CUDA_VISIBLE_DEVICES"
HIDE_ALL = ("", "-1", "NoDevFiles")  # These values ask for no GPU on purpose. The last is Slurm's.
# These schedulers set CUDA_VISIBLE_DEVICES for a job. Each is known by a variable that marks jobs.
SCHEDULERS = {"SLURM_JOB_ID": "slurm", "PBS_JOBID": "pbs", "LSB_JOBID": "lsf"}


class DriverEvidence:
    """All that is known about a driver's failure. Without a `driver`, none was found."""

    def __init__(
        self,
        target: Target,
        driver: Candidate | None = None,
        code: int | None = None,
        *,
        better: Candidate | None = None,
        gpus: int = 0,
        partitions: Sequence[Partition] = (),
    ) -> None:
        self.driver = driver
        self.code = code  # what cuInit returned
        self.better = better  # another copy of the driver, which suits the kernel module
        self.gpus = gpus  # how many GPUs NVML lists
        self.partitions = partitions
        self.environ = environ = target.environ
        self.devices = devices = Devices(target)
        self.module = target.hardware.kernel_module
        self.scheduler = next((SCHEDULERS[name] for name in SCHEDULERS if name in environ), None)
        self.shows_a_gpu = bool(devices.holders or self.module or devices.gpu_files or gpus)
        self.sees_no_gpu = driver is None or code == NO_DEVICE
        # Under WSL and on Tegra, a GPU shows neither on the PCI bus nor in the usual device files.
        is_linux = target.interpreter.system == "linux"
        self.is_plain_linux = is_linux and not (devices.is_wsl or devices.is_tegra)
        self.may_lack_a_device = self.is_plain_linux and (self.sees_no_gpu or code == UNKNOWN)


@dataclass(frozen=True)
class Cause:
    """One reason why a driver may be missing or fail to start, with its fixes."""

    name: str  # Its sentence is the note "cause.NAME" in render/templates.py.
    applies: bool
    fixes: Sequence[Fix] = ()
    status: Literal["warning", "problem"] = "problem"  # A warning may be what the user intends.
    variable: str = ""  # the variable that is at fault
    wrong_file: bool = False  # The fix is to keep the loader away from this copy of the driver.
    on_the_host: bool = False  # It cannot be fixed from inside a container.
    is_optional: bool = False  # The fix may harm another user, so it stays out of the plan.


def report_no_driver(target: Target) -> Finding:
    """Return the finding for a machine that has no driver, with the cause."""
    # It is only a warning, since much is built and tested where nothing is meant to run.
    finding, evidence = report("driver.missing", "warning"), DriverEvidence(target)
    cause = find_cause(evidence)
    return add_cause(finding, cause, evidence) if cause else finding


def find_cause(evidence: DriverEvidence) -> Cause | None:
    """Return the first cause that applies, or None."""
    causes = [
        *_list_library_causes(evidence),
        *_list_kernel_causes(evidence),
        *_list_device_causes(evidence),
        *_list_selection_causes(evidence),
        *_list_last_resorts(evidence),
    ]
    return next((cause for cause in causes if cause.applies), None)


def add_cause(finding: Finding, cause: Cause, evidence: DriverEvidence) -> Finding:
    """Return a finding about the driver with a note on its cause, and with that cause's fixes."""
    devices = evidence.devices
    module = "module.versioned" if evidence.module else "module.unversioned"
    finding = replace(finding, variable=cause.variable or finding.variable).with_note(
        f"cause.{cause.name}",
        module=Note(module, {"number": evidence.module}),
        better=evidence.better.path if evidence.better else "",
        closed=devices.closed,
        kernel=devices.kernel,
        job=Note(f"job.{evidence.scheduler}"),
        with_gpus=Note(f"start.{devices.container or 'any'}"),
        # Reports are pasted in public, and a UUID would identify the GPU.
        visible=re.sub(r"(?i)(GPU|MIG)-[^,]+", r"\1-...", evidence.environ.get(VISIBLE, "")),
    )
    if on_the_host := cause.on_the_host and devices.is_container:
        finding = finding.with_note("fix-on-the-host")
    fixes = [replace(fix, on_the_host=on_the_host) for fix in cause.fixes]
    return finding.with_fixes(fixes, is_optional=cause.is_optional)


def _list_library_causes(evidence: DriverEvidence) -> list[Cause]:
    """List the ways in which the driver's library may be the wrong one."""
    driver, has_better = evidence.driver, evidence.better is not None
    is_mismatched = evidence.code in (MISMATCH, NO_FORWARD_COMPATIBILITY)
    is_compat = bool(driver and re.search(r"/(cuda-)?compat/", driver.real_path))
    library, module = driver.numbers if driver else (), parse_version(evidence.module)
    may_differ = not (library and module) or is_different(library, module)
    return [
        Cause("linux-driver-on-wsl", has_better and evidence.devices.is_wsl, wrong_file=True),
        Cause("stub", evidence.code == STUB, wrong_file=True),
        Cause("better-driver", is_mismatched and has_better, wrong_file=True),
        Cause("compat-driver", is_mismatched and is_compat),
        # NVML lists GPUs only if it suits the kernel module, so libcuda alone is wrong.
        Cause("stray-driver", is_mismatched and evidence.gpus > 0),
        Cause("awaits-reboot", is_mismatched and may_differ, [REBOOT], on_the_host=True),
    ]


def _list_kernel_causes(evidence: DriverEvidence) -> list[Cause]:
    """List the ways in which the kernel module or the fabric manager may not serve the GPU."""
    devices, is_waiting = evidence.devices, evidence.code == NOT_READY
    # These are the kernel drivers that hold the GPUs in place of NVIDIA's, with "" for none.
    is_taken = evidence.may_lack_a_device and "nvidia" not in devices.holders
    holders = set(devices.holders if is_taken else ())
    is_free, is_for_a_guest = "" in holders, bool(holders & FOR_VIRTUAL_MACHINES)
    is_unbuilt = is_free and devices.module_is_installed is False
    take_back = take_from_virtual_machines(devices)
    causes = [
        Cause("fabric-not-ready", is_waiting and devices.is_running("nv-fabricmanager")),
        Cause("no-fabric-manager", is_waiting, [START_THE_FABRIC_MANAGER]),
        Cause("nouveau", "nouveau" in holders, displace_nouveau(devices)),
        Cause("virtual-machine", is_for_a_guest, take_back, is_optional=True),
        Cause("module-refuses-gpu", is_free and bool(evidence.module)),
        Cause("not-installed", is_free and not evidence.driver, install_the_driver(devices)),
        Cause("module-not-built", is_unbuilt, build_the_module(devices)),
        Cause("module-not-loaded", is_free, [LOAD_THE_MODULE]),
    ]
    return [replace(cause, on_the_host=True) for cause in causes]


def _list_device_causes(evidence: DriverEvidence) -> list[Cause]:
    """List the ways in which this process may be cut off from a GPU that the machine has."""
    devices, has_driver = evidence.devices, evidence.driver is not None
    needs_files = evidence.may_lack_a_device and bool(evidence.module)
    lacks_control = needs_files and not devices.exists(CONTROL)
    lacks_uvm = needs_files and not devices.exists(UVM)
    lacks_library = evidence.is_plain_linux and evidence.shows_a_gpu and not has_driver
    is_bare_container = lacks_library and devices.is_container
    is_denied = has_driver and bool(devices.closed)
    is_empty = {gpu.is_mig and not gpu.instances for gpu in evidence.partitions} == {True}
    is_undivided = is_empty and evidence.code in (NOT_INITIALIZED, NO_DEVICE)
    make_files = make_device_files(devices)
    return [
        Cause("container-without-gpus", is_bare_container and lacks_control, status="warning"),
        Cause("container-without-driver", lacks_library and devices.container == "apptainer"),
        Cause("container-without-library", is_bare_container),
        Cause("no-library", lacks_library),
        Cause("no-control-device", lacks_control, make_files, "warning", on_the_host=True),
        Cause("no-uvm-device", lacks_uvm, make_files, on_the_host=True),
        Cause("control-group", is_denied and devices.is_open_to_all(devices.closed)),
        Cause("no-permission", is_denied, open_device_files(devices, evidence.environ.get("USER"))),
        Cause("no-mig-instance", is_undivided, [TURN_MIG_OFF], on_the_host=True, is_optional=True),
    ]


def _list_selection_causes(evidence: DriverEvidence) -> list[Cause]:
    """List the ways in which CUDA_VISIBLE_DEVICES may hide every GPU."""
    value, code = evidence.environ.get(VISIBLE), evidence.code
    has_no_gpu_to_hide = evidence.is_plain_linux and not evidence.shows_a_gpu
    if value is None or has_no_gpu_to_hide:
        return []
    # CUDA stops at the first wrong entry, and gives INVALID_DEVICE for a GPU that is named twice.
    is_valid = _names_a_gpu(evidence, value.partition(",")[0].strip().lower())
    is_hidden = code == INVALID_DEVICE or (code == NO_DEVICE and not is_valid)
    is_mistake = is_hidden and is_valid is not None and value.strip() not in HIDE_ALL
    is_job, unset = evidence.scheduler is not None, [Fix("unset", variable=VISIBLE)]
    return [
        Cause("not-this-jobs-gpu", is_mistake and is_job, variable=VISIBLE),
        Cause("no-such-gpu", is_mistake, unset, variable=VISIBLE),
        Cause("job-without-gpus", is_hidden and is_job, status="warning", variable=VISIBLE),
        Cause("hidden", is_hidden, unset, "warning", variable=VISIBLE),
    ]


def _names_a_gpu(evidence: DriverEvidence, entry: str) -> bool | None:
    """Return whether an entry is a GPU's index or a unique prefix of a UUID, or None if unknown."""
    if not entry.startswith(("gpu-", "mig-")):
        count = evidence.gpus or evidence.devices.holders.count("nvidia") or 1
        return entry in map(str, range(count))
    listed = [uuid for gpu in evidence.partitions for uuid in (gpu.uuid, *gpu.instances)]
    uuids = {uuid.lower() for uuid in (*listed, *evidence.devices.uuids) if uuid}
    # Before driver 470, a MIG instance was named by its GPU's UUID and two numbers.
    prefix = re.sub(r"^mig-(gpu-[^/]*).*", r"\1", entry)
    return sum(uuid.startswith(prefix) for uuid in uuids) == 1 if uuids else None


def _list_last_resorts(evidence: DriverEvidence) -> list[Cause]:
    """List what can still be said when nothing on the machine is visibly wrong."""
    sees_no_gpu, is_plain_linux = evidence.sees_no_gpu, evidence.is_plain_linux
    has_selection = evidence.environ.get(VISIBLE, "").partition(",")[0].strip().isdecimal()
    may_be_suspended = evidence.code == UNKNOWN and is_plain_linux and bool(evidence.module)
    return [
        Cause("no-gpu-in-wsl", sees_no_gpu and evidence.devices.is_wsl, status="warning"),
        Cause("no-gpu", sees_no_gpu and is_plain_linux and not evidence.shows_a_gpu, (), "warning"),
        Cause("no-driver", evidence.driver is None),
        Cause("maybe-hidden", sees_no_gpu and has_selection, status="warning"),
        Cause("sees-no-gpu", sees_no_gpu, status="warning"),
        Cause("maybe-suspended", may_be_suspended, on_the_host=True),
    ]
