"""Reads the GPUs and drivers that people name: by model, by number, or as nvidia-smi lists them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from cuda_pathfinder._catalog.gpus import RELEASES, TARGETS, Architecture
from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._gpu.fit import release_of_branch
from cuda_pathfinder._model import Hardware
from cuda_pathfinder._records import Gpu

# A pattern for the models of each architecture, in lower case. The first that matches counts.
MODELS: dict[Architecture, str] = {
    (12, 1): r"gb10|dgx spark",
    (12, 0): r"(?:rtx ?)?50[5-9]0d?|rtx pro \d{3,4}d?",
    (11, 0): r"thor",
    (10, 3): r"g?b300",
    (10, 0): r"g?b200|b100",
    (9, 0): r"g?h200|h100|h800|h20(?: 3e)?",
    (8, 9): r"l40[sg]?|l20|l4|l2|(?:rtx ?)?40[5-9]0d?|rtx ?\d{3,4}(?: sff)? ?ada",
    (8, 7): r"orin",
    (8, 6): r"a10[gm]?|a40|a16|a2|(?:rtx ?)?30[5-9]0|rtx ?2050|(?:rtx ?)?a\d[05]00|rtx ?a[45]00",
    (8, 0): r"a100x?|a800|a30x?",
    (7, 5): r"t4g?|t[456]00|t[12][02]00|rtx ?20[6-8]0|gtx ?16[356]0|quadro rtx \d000|titan rtx",
    (7, 2): r"xavier",
    (7, 0): r"g?v100s?|titan v",
    (6, 1): r"p40|p4|p[12456]000|gtx ?10[5-8]0|gt ?1030|titan xp",
    (6, 0): r"g?p100",
    (5, 2): r"m[46]0|gtx ?9[5-8]0|gtx titan x",
    (3, 7): r"k80",
    (3, 5): r"k[24]0[cmx]?",
}
# What follows a model and has a digit in it: the memory, the socket, a slice of the GPU.
VARIANT = r"\d+(gb?|[abcq])|sxm\d|hbm\de?|nvl\d+|\dg\.\d+gb"
NUMBER = r"(?:(?:sm|compute)[_-]?)?([0-9]{1,2})\.?([0-9])[af]?(?:\+ptx)?"
DRIVER_VERSION = r"[rv]?([3-9][0-9]{2})(?:\.[0-9]+){0,2}"
MAJORS_WITH_NEW_GPUS = range(10, 20)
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


def parse_gpus(text: str) -> list[Gpu]:
    """Return the GPUs in a text such as "NVIDIA A100-SXM4-40GB", "T4 L4" or "8.0 sm_90"."""
    gpus = []
    rest = re.sub(r"(?<!sm)(?<!compute)[-_]|[\s()]+", " ", text.lower())
    rest = re.sub(r"(?<=\d)(ti|super)\b", r" \1", " ".join(rest.split()))
    rest = re.sub(r"\b\d+ gb\b", "", rest)  # the 80 of "H100 80 GB" is no architecture
    for architecture, pattern in MODELS.items():
        model = re.compile(rf"\b(?:{pattern})\b")
        gpus += [Gpu(name.upper(), architecture) for name in model.findall(rest)]
        rest = model.sub("", rest)
    is_a_model = bool(gpus)
    for word in rest.split():
        if number := _parse_number(word):
            gpus.append(Gpu("", number))
        elif not (is_a_model and (word.isalpha() or re.fullmatch(VARIANT, word))):
            raise _refuse_gpu(text)
    if not gpus:
        raise _refuse_gpu(text)
    return gpus


def _parse_number(word: str) -> Architecture | None:
    if not (match := re.fullmatch(NUMBER, word)):
        return None
    architecture = int(match[1]), int(match[2])
    is_known = any(architecture in targets for targets in TARGETS.values())
    is_a_cuda_version = "." in word and architecture in RELEASES
    is_new = architecture[0] in MAJORS_WITH_NEW_GPUS and not is_a_cuda_version
    return architecture if is_known or is_new else None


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
            number = _parse_number(fields.get("compute_cap", ""))
            gpus = [Gpu(name, number)] if number else parse_gpus(name)
        else:
            drivers = [each for each in fields if re.fullmatch(r"\d{3}\.\d{2,3}[.\d]*", each)]
            driver = min(drivers, default="")
            others = [each for each in fields if each not in drivers and not each.endswith(" MiB")]
            gpus = _parse_fields(others or fields)
        rows += [(gpu, _parse_branch(driver) if driver else None) for gpu in gpus]
    if not rows:
        raise _refuse_gpu(text)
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


def _refuse_gpu(text: str) -> UnknownNameError:
    return UnknownNameError(
        f"{text!r} is no known GPU. Give a compute capability, such as sm_120 or 8.9, "
        "a model, such as H100 or RTX 4090, "
        "or what `nvidia-smi --query-gpu=name,compute_cap --format=csv` prints"
    )
