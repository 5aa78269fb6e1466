"""Why there is no driver, or why it does not start. The first cause that fits is the answer.

One error code has several causes, and one cause several codes, so each row asks for evidence.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from .._search.devices import CONTROL, UVM, Container
from .._search.inventory import Inventory
from . import driver_evidence as signs
from . import driver_remedies as remedies
from .driver_evidence import VISIBLE, DriverEvidence
from .fixes import Fix

# What each runtime takes to give a container the GPUs and the driver's libraries.
WITH_GPUS: dict[Container | None, str] = {
    "kubernetes": "nvidia.com/gpu among its resources' limits",
    "apptainer": "`apptainer run --nv`",
    "podman": "`podman run --device nvidia.com/gpu=all`",
    "docker": "`docker run --gpus all`",
    None: "--gpus all",
}


class Cause(NamedTuple):
    fits: Callable[[DriverEvidence], bool]
    words: str
    fixes: Callable[[DriverEvidence], Sequence[Fix]] = lambda evidence: ()
    status: Literal["warning", "problem"] = "problem"  # a warning is what may be meant so
    wrong_file: bool = False  # the fix is to keep the loader from this copy of the driver
    on_the_host: bool = False  # a container cannot mend it
    is_optional: bool = False  # the fix may harm another user, so it stays out of the plan


CAUSES = (
    Cause(
        signs.is_a_linux_driver_on_wsl,
        "it is of a Linux driver package, and only WSL's own {better} reaches the GPU. "
        "Remove that package",
        wrong_file=True,
    ),
    Cause(lambda e: e.code == signs.STUB, "it is a link stub", wrong_file=True),
    Cause(
        signs.has_a_better_driver,
        "it is a compat driver or a stray copy that does not suit the kernel module{module}, "
        "and {better} is the one to use",
        wrong_file=True,
    ),
    Cause(
        signs.is_a_compat_driver,
        "it is a compat driver, which takes a data-centre GPU and must be newer than the kernel "
        "module{module}. Use the NVIDIA driver's own library; a container gets it with {with_gpus}",
    ),
    Cause(
        signs.is_a_stray_driver,
        "it is not the version of the kernel module{module}, though NVML is. Install the NVIDIA "
        "driver's libcuda of that version",
    ),
    Cause(
        signs.awaits_a_reboot,
        "it is not the version of the kernel module{module}, which stays in use after an "
        "upgrade until a reboot",
        lambda e: [remedies.REBOOT],
        on_the_host=True,
    ),
    Cause(
        lambda e: e.code == signs.NOT_READY and e.devices.is_running("nv-fabricmanager"),
        "the fabric manager runs, but has not set up the NVSwitches. "
        "`journalctl -u nvidia-fabricmanager` says why",
    ),
    Cause(
        lambda e: e.code == signs.NOT_READY,
        "GPUs with NVSwitches wait for the fabric manager, which is not running. Its package, "
        "nvidia-fabricmanager, must be installed at the version of the kernel module{module}",
        lambda e: [remedies.START_THE_FABRIC_MANAGER],
        on_the_host=True,
    ),
    Cause(
        lambda e: e.only_held_by("nouveau"),
        "nouveau holds the GPU, so NVIDIA's kernel module cannot. Install the NVIDIA driver's "
        "module if it is missing, blacklist nouveau, and reboot",
        remedies.displace_nouveau,
        on_the_host=True,
    ),
    Cause(
        lambda e: e.only_held_by(*remedies.FOR_VIRTUAL_MACHINES),
        "vfio-pci or pci-stub keeps the GPU for a virtual machine. Stop that machine before you "
        "take the GPU from it. To keep it after a reboot, take its id out of the kernel's command "
        "line and /etc/modprobe.d",
        remedies.take_from_virtual_machines,
        on_the_host=True,
        is_optional=True,
    ),
    Cause(
        lambda e: e.only_held_by("") and bool(e.module),
        "the kernel module{module} is loaded but has not taken the GPU, which may be too old or "
        "too new for it, or need the open module. `dmesg` says which, after NVRM",
    ),
    Cause(
        lambda e: e.only_held_by("") and e.driver is None,
        "no kernel module holds the GPU on the PCI bus. Install the NVIDIA driver",
        remedies.install_the_driver,
        on_the_host=True,
    ),
    Cause(
        lambda e: e.only_held_by("") and e.devices.module_is_installed is False,
        "no kernel module holds the GPU, and kernel {kernel} has none of NVIDIA's. Reinstall the "
        "NVIDIA driver with that kernel's headers, so that its module is built",
        remedies.build_the_module,
    ),
    Cause(
        lambda e: e.only_held_by(""),
        "no kernel module holds the GPU, since NVIDIA's is not loaded. With Secure Boot, it "
        "loads only if it is signed",
        lambda e: [remedies.LOAD_THE_MODULE],
        on_the_host=True,
    ),
    Cause(
        signs.is_a_container_without_gpus,
        "the host has the NVIDIA driver, but this container was started without GPUs. Start it "
        "with {with_gpus}",
        status="warning",
    ),
    Cause(
        lambda e: e.lacks_only_the_library and e.devices.container == "apptainer",
        "this container was started without the host's driver. Start it with {with_gpus}",
    ),
    Cause(
        lambda e: e.lacks_only_the_library and e.devices.is_container,
        "this container has a GPU, but not the host's library for its kernel module{module}. "
        "Start it with {with_gpus}, and `compute` among its NVIDIA_DRIVER_CAPABILITIES",
    ),
    Cause(
        lambda e: e.lacks_only_the_library,
        "there is a GPU, but no library for its kernel module{module}. Install the NVIDIA "
        "driver's libraries",
    ),
    Cause(
        lambda e: e.lacks(CONTROL),
        CONTROL + " is missing. A container gets it by being started with {with_gpus}",
        remedies.make_device_files,
        status="warning",
        on_the_host=True,
    ),
    Cause(
        lambda e: e.lacks(UVM), f"{UVM} is missing", remedies.make_device_files, on_the_host=True
    ),
    Cause(
        signs.is_fenced_off,
        "a control group forbids {closed}. Ask the scheduler for a GPU, or start the container "
        "again with {with_gpus}",
    ),
    Cause(
        signs.may_not_open,
        "this user may not open {closed}. A new group counts from the next login",
        remedies.open_device_files,
    ),
    Cause(
        lambda e: signs.variable_hides_all(e) and "SLURM_JOB_ID" in e.machine.environ,
        "{visible} hides every GPU. Slurm sets it, so leave it alone and ask for one with --gpus",
        status="warning",
    ),
    Cause(
        signs.variable_hides_all,
        "{visible} hides every GPU",
        lambda e: [Fix("unset", variable=VISIBLE)],
        status="warning",
    ),
    Cause(
        lambda e: e.devices.is_wsl and e.sees_no_gpu,
        "WSL shows no GPU. If the machine has one, it takes WSL 2 and the NVIDIA driver for "
        "Windows, never one for Linux; a container also needs {with_gpus}",
        status="warning",
    ),
    Cause(
        lambda e: e.is_plain_linux and not e.shows_a_gpu and e.sees_no_gpu,
        "this machine shows no GPU of NVIDIA's, so the NVIDIA driver has nothing to drive",
        status="warning",
    ),
    Cause(
        lambda e: e.driver is None,
        "it comes with the NVIDIA driver, which is for machines with an NVIDIA GPU",
    ),
    Cause(
        lambda e: e.code == signs.NO_DEVICE and VISIBLE in e.machine.environ,
        "it sees no GPU, with {visible}. Try it without that variable",
        status="warning",
    ),
    Cause(lambda e: e.code == signs.NO_DEVICE, "it sees no GPU", status="warning"),
    Cause(
        lambda e: e.code == signs.UNKNOWN and e.is_plain_linux and bool(e.module),
        "its device files are in order. After a suspend, reloading the module nvidia_uvm mends "
        "this; otherwise `dmesg` may say why, after NVRM",
    ),
)


def cause_of(evidence: DriverEvidence) -> Cause | None:
    return next((cause for cause in CAUSES if cause.fits(evidence)), None)


def of_cause(cause: Cause, evidence: DriverEvidence) -> str:
    devices = evidence.devices
    # Reports are pasted in public, and a UUID would identify the GPU.
    visible = re.sub(r"(GPU|MIG)-[^,]+", r"\1-...", evidence.machine.environ.get(VISIBLE, ""))
    words = cause.words.format(
        module=f" {evidence.module}" if evidence.module else "",
        better=evidence.better and evidence.better.path,
        closed=devices.closed,
        kernel=devices.kernel,
        with_gpus=WITH_GPUS[devices.container],
        visible=f"{VISIBLE}={visible!r}",
    )
    if cause.on_the_host and devices.is_container:
        words += ". This is a container, so mend it on the host and then start the container anew"
    return words


def cause_of_no_driver(evidence: DriverEvidence) -> Cause:
    """One of the rows fits every machine that has none."""
    return next(cause for cause in CAUSES if cause.fits(evidence))


def why_no_driver(inventory: Inventory) -> str:
    evidence = DriverEvidence(inventory)
    return of_cause(cause_of_no_driver(evidence), evidence)
