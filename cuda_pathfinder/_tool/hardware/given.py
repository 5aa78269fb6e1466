"""Reads the values of `--gpu` and `--driver`: names, nvidia-smi's output and saved reports."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._records import Gpu
from cuda_pathfinder._tool.saved_files import parse_report, read_text, refusing_bad_input
from cuda_pathfinder._versions import parse_version
from cuda_pathfinder.integrations.gpu_names import (
    make_ambiguous_number_error,
    make_unknown_gpu_error,
    parse_architecture,
    parse_gpus,
)

from .nodes import Node

DRIVER_VERSION = re.compile(r"(?:driver )?[rv]?([3-9][0-9]{2}(?:\.[0-9]+){0,2})", re.IGNORECASE)
FILE_NAME = re.compile(r"-|[^\s,]*(/[^\s,]*|\.(json|txt|csv|log|out))")
BRANDS = ("NVIDIA ", "Tesla ", "GeForce ", "Quadro ", "GRID ")  # how nvidia-smi starts a name
COLUMNS = ("name", "compute_cap", "driver_version")  # of `nvidia-smi --query-gpu`
INDEX_OR_MEMORY = re.compile(r"\d|1[0-5]|\d+ MiB")  # other columns, in a row with no header
# What `nvidia-smi -L` prints around a name, its line for a MIG slice, and Slurm's sockets.
AROUND_A_LISTED_NAME = re.compile(r"^GPU \d+: | \(UUID: \S+\)|^ +MIG .*|\(S:[\d,-]+\)")
# 2xA100, A100 x2, A100:2, and Slurm's gpu:a100:2.
COUNT = re.compile(r"^(\d{1,3} ?[x\u00d7*] ?|gpu:)|(:|( |(?<=\d))[x\u00d7*] ?)\d{1,2}$", re.I)
# After a model, this may be a memory size, a temperature or a CUDA release, and not another GPU.
DOUBTFUL_COLUMN = re.compile(r", +(\d+|1[1-3]\.\d)(?=,|$)")
# In the table of plain nvidia-smi, a name stands between an index and the persistence mode.
TABLE_ROW = re.compile(r"\| +\d+ +(\S.{0,60}?) +(?:On|Off|N/A|WDDM|TCC|MCDM) +\|")


Row = tuple[str, list[str], dict[str, str]]  # a line, its fields, and those fields by title


def parse_nodes(gpu_values: Sequence[str], driver_values: Sequence[str]) -> list[Node]:
    """Return the kinds of node that `--gpu` and `--driver` describe, in the order given.

    Each `--driver` goes with each GPU that has no driver of its own. If all have one, it goes with
    all of them, so that no value is dropped.
    """
    given = [node for value in gpu_values for node in _read_gpu_value(value)]
    drivers = [driver for value in driver_values for driver in _read_drivers(value)]
    all_have_drivers = all(node.driver for node in given)
    nodes = []
    for node in given:
        if node.driver or not drivers:
            nodes.append(node)
        if all_have_drivers or not node.driver:
            nodes += [replace(node, driver=driver, cuda=()) for driver in drivers]
    return list(dict.fromkeys(nodes or (Node(driver=driver) for driver in drivers)))


def _read_gpu_value(value: str) -> list[Node]:
    is_a_file = FILE_NAME.fullmatch(value) or (os.path.exists(value) and not os.path.isdir(value))
    text = read_text(value) if is_a_file else value.replace("\ufeff", "")
    with refusing_bad_input(value if is_a_file else "the value of --gpu"):
        if text.lstrip().startswith("{"):
            return [_read_report(text)]
        if "NVIDIA-SMI" in text:
            return list(map(_read_table, text.split("NVIDIA-SMI")[1:]))
    if nodes := [node for row in _split_rows(text) for node in _read_row(*row)]:
        return nodes
    raise make_unknown_gpu_error(value)


def _read_report(text: str) -> Node:
    """Return the machine on which a `doctor --json` was saved."""
    report = parse_report(text)
    machine = report["environment"]
    if report.get("nodes") or not machine["gpus"]:
        raise ValueError("it shows no GPU of its own. Save `doctor --json` on the node itself")
    gpus = {gpu["name"]: tuple(map(int, gpu["architecture"])) for gpu in machine["gpus"]}
    driver = machine["driver"] or {}
    version = DRIVER_VERSION.fullmatch(driver.get("version") or "")  # WSL's library has none
    processor = re.search(r"(x86_64|aarch64)$", machine["wheel_tag"])
    return Node(
        tuple(Gpu(name, (major, minor)) for name, (major, minor) in gpus.items()),
        version[1] if version else "",
        tuple(map(int, driver.get("cuda_version") or ())),
        processor[1] if processor else "",
    )


def _read_table(text: str) -> Node:
    """Return the machine of one table of plain nvidia-smi, which cuts long names short."""
    names = TABLE_ROW.findall(text.partition("Processes:")[0])
    if not names:
        raise ValueError("that output of nvidia-smi lists no GPU")
    gpus = dict.fromkeys(gpu for name in names for gpu in parse_gpus(name))
    versions = dict(re.findall(r"\b(Driver|KMD|CUDA)(?: UMD)? Version: ([\d.]+)", text))
    driver = _parse_driver(versions.get("Driver") or versions.get("KMD") or text.split()[0])
    return Node(tuple(gpus), driver, parse_version(versions.get("CUDA", "")))


def _split_rows(text: str) -> Iterator[Row]:
    """Yield the fields of each line, with the titles of a header of nvidia-smi's above it."""
    header: list[str] = []
    for line in text.splitlines():
        parts = re.split("[,;\t]", AROUND_A_LISTED_NAME.sub("", line))
        fields = [" ".join(part.split()).strip(" \"'\ufeff") for part in parts]
        titles = [field.lower().replace(" ", "_") for field in fields]
        if any(title in COLUMNS for title in titles):
            header = titles
        elif any(fields):
            by_title = dict(zip(header, fields, strict=True)) if len(fields) == len(header) else {}
            yield line, list(filter(None, fields)), by_title


def _read_row(line: str, fields: list[str], by_title: dict[str, str]) -> list[Node]:
    """Return a node for each GPU on a line, with the driver on that line if there is one."""
    if by_title:
        name, number = by_title.get("name", ""), parse_architecture(by_title.get("compute_cap", ""))
        gpus = [Gpu(name, number)] if number else parse_gpus(name or line)
        drivers = list(filter(None, [by_title.get("driver_version")]))
    else:
        drivers = list(filter(DRIVER_VERSION.fullmatch, fields))
        gpus = _parse_fields([field for field in fields if field not in drivers] or fields, line)
        if drivers and len(gpus) > 1 and drivers != fields[-1:]:
            raise UnknownNameError(
                f"{line!r} does not tell which driver goes with which GPU. "
                "Give each pair its own flag, as in --gpu 'A100, 535' --gpu 'B200, 580'"
            )
    versions = list(map(_parse_driver, drivers)) or [""]
    return [Node((gpu,), version) for gpu in gpus for version in versions]


def _parse_fields(fields: list[str], line: str) -> list[Gpu]:
    """Return the GPUs of a list, or of a row that nvidia-smi has printed without its header."""
    names = [field for field in fields if field.startswith(BRANDS)]
    if len(names) == 1:
        fields = [field for field in fields if not INDEX_OR_MEMORY.fullmatch(field)]
    try:
        gpus = [gpu for field in fields for gpu in parse_gpus(COUNT.sub("", field))]
    except UnknownNameError:
        number = parse_architecture(fields[-1]) if "." in fields[-1] else None
        if not (number and len(fields) == 2 and fields[:1] == names):
            raise
        return [Gpu(names[0], number)]  # a model that we do not know, and its compute_cap
    models = {gpu.architecture for gpu in gpus if gpu.name}
    for word in DOUBTFUL_COLUMN.findall(line.strip()):
        if models and word in fields and parse_architecture(word) not in models:
            raise make_ambiguous_number_error(line, word)
    return [gpu for gpu in gpus if gpu.name or gpu.architecture not in models]


def _read_drivers(value: str) -> list[str]:
    texts = [
        by_title.get("driver_version", line) if by_title else " ".join(fields)
        for line, fields, by_title in _split_rows(value)
    ]
    return list(map(_parse_driver, " ".join(texts).split() or [value]))


def _parse_driver(word: str) -> str:
    if match := DRIVER_VERSION.fullmatch(word):
        return match[1]
    raise UnknownNameError(
        f"--driver takes a driver's version, such as 570 or 570.124.06, and not {word!r}. "
        "`nvidia-smi --query-gpu=driver_version --format=csv` prints it"
    )
