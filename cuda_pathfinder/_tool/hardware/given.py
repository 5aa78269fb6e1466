"""Reads the GPUs and drivers that people name: by model, by number, or as nvidia-smi lists them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._gpu.fit import release_of_branch
from cuda_pathfinder._model import Hardware
from cuda_pathfinder._records import Gpu
from cuda_pathfinder.integrations.gpu_names import (
    make_unknown_gpu_error,
    parse_architecture,
    parse_gpus,
)

DRIVER_VERSION = r"[rv]?([3-9][0-9]{2})(?:\.[0-9]+){0,2}"
BRANDS = ("NVIDIA ", "Tesla ", "GeForce ", "Quadro ", "GRID ")  # how nvidia-smi starts a name
INDEX = r"\d|1[0-5]"  # of a GPU in its machine
COLUMNS = ("name", "compute_cap", "driver_version")  # of `nvidia-smi --query-gpu`
# What `nvidia-smi -L` prints around a name, and its line for a MIG slice.
AROUND_A_LISTED_NAME = re.compile(r"^GPU \d+: | \(UUID: \S+\)|^ +MIG .*")


def parse_machines(gpu_texts: Sequence[str], driver_texts: Sequence[str]) -> list[Hardware]:
    """Return each pairing of a driver with GPUs that `--gpu` and `--driver` give.

    The oldest driver comes first, and last come all the GPUs, with no driver.
    """
    rows = [row for text in gpu_texts for row in _read_gpu_rows(text)]
    branches = [branch for text in driver_texts for branch in _read_branches(text)]
    named = {gpu.architecture for gpu, _ in rows if gpu.name}
    gpus = tuple(dict.fromkeys(gpu for gpu, _ in rows if gpu.name or gpu.architecture not in named))
    pairs: list[tuple[int, tuple[Gpu, ...]]] = [(branch, gpus) for branch in branches]
    pairs += [(branch, (gpu,)) for gpu, branch in rows if branch and gpu in gpus]
    pairs.sort(key=lambda pair: pair[0])
    machines = [Hardware(release_of_branch(branch), its_gpus) for branch, its_gpus in pairs]
    return [*machines, Hardware((), gpus)] if gpus else machines


def join_machines(machines: Sequence[Hardware]) -> Hardware | None:
    """Return what code must suit to run on all of some machines: every GPU, the oldest driver."""
    return Hardware(machines[0].driver, machines[-1].gpus) if machines else None


def _split_lines(text: str) -> Iterator[dict[str, str] | list[str]]:
    """Yield each line's fields: by column under a header of nvidia-smi's, and else as a list."""
    header: list[str] = []
    for line in text.replace("\ufeff", "").splitlines():
        fields = re.split("[,;\t]", AROUND_A_LISTED_NAME.sub("", line))
        fields = [field.strip(" \t\"'") for field in fields]
        titles = [field.lower().replace(" ", "_") for field in fields]
        if any(title in COLUMNS for title in titles):
            header = titles
        elif any(fields) and len(fields) == len(header):
            yield dict(zip(header, fields, strict=True))
        elif any(fields):
            yield list(filter(None, fields))


def _read_gpu_rows(text: str) -> list[tuple[Gpu, int | None]]:
    """Return each GPU in a value of `--gpu`, with the driver branch on its line, if one is."""
    rows = []
    for fields in _split_lines(text):
        if isinstance(fields, dict):
            name, driver = fields.get("name", ""), fields.get("driver_version", "")
            number = parse_architecture(fields.get("compute_cap", ""))
            gpus = [Gpu(name, number)] if number else parse_gpus(name)
        else:
            drivers = [field for field in fields if re.fullmatch(r"\d{3}\.\d{2,3}[.\d]*", field)]
            driver = min(drivers, default="")
            others = [
                field for field in fields if field not in drivers and not field.endswith(" MiB")
            ]
            gpus = _parse_fields(others or fields)
        rows += [(gpu, _parse_branch(driver) if driver else None) for gpu in gpus]
    if not rows:
        raise make_unknown_gpu_error(text)
    return rows


def _parse_fields(fields: list[str]) -> list[Gpu]:
    """Return the GPUs of a list, or of a line that nvidia-smi has printed without its header."""
    names = [field for field in fields if field.startswith(BRANDS)]
    if len(names) != 1:
        return [gpu for field in fields for gpu in parse_gpus(field)]
    others = [field for field in fields if field not in names and not re.fullmatch(INDEX, field)]
    gpus = [gpu for field in others for gpu in parse_gpus(field)]
    try:
        return [*parse_gpus(names[0]), *gpus]
    except UnknownNameError:
        if len(gpus) != 1 or gpus[0].name:
            raise
        return [Gpu(names[0], gpus[0].architecture)]  # an unknown model, and its compute_cap


def _read_branches(text: str) -> list[int]:
    words = []
    for fields in _split_lines(text):
        if isinstance(fields, dict):
            words.append(fields.get("driver_version", ""))
        else:
            words += " ".join(fields).split()
    return list(map(_parse_branch, words or [text]))


def _parse_branch(word: str) -> int:
    if match := re.fullmatch(DRIVER_VERSION, word.lower()):
        return int(match[1])
    raise UnknownNameError(
        f"--driver takes a driver's version, such as 570 or 570.124.06, and not {word!r}. "
        "`nvidia-smi --query-gpu=driver_version --format=csv` prints it"
    )
