"""The reader of a program's output: what it recognises, in whatever shape and size."""

import json
import re
import tracemalloc
from pathlib import Path

import pytest

from cuda_pathfinder._tool.observe import errors
from cuda_pathfinder._tool.observe.errors import ErrorReader, read_errors
from cuda_pathfinder._tool.observe.messages import MISSING_LIBRARY, NAMED_COMPONENT

CUBLAS = "OSError: libcublas.so.12: cannot open shared object file: No such file or directory"
GLIBCXX = "ImportError: libstdc++.so.6: version `GLIBCXX_3.4.30'\nnot found (required by /x/y.so)"


def subjects(text):
    return [error.subject for error in read_errors(text)]


@pytest.mark.parametrize(
    ("line", "subject", "component"),
    [
        ("/usr/bin/ld: cannot find -lcurand: No such file", "-lcurand", ("curand", "library")),
        ("ld.lld: error: unable to find library -lnvrtc", "-lnvrtc", ("nvrtc", "library")),
        ("a.cu:1:10: fatal error: cublas_v2.h: No such file", "cublas_v2.h", ("cublas", "headers")),
        ('error: no source file "cuda_runtime.h"', "cuda_runtime.h", ("cudart", "headers")),
        (
            "cuda_runtime.h:83:10: fatal error: crt/host_config.h: No such file",
            "crt/host_config.h",
            ("crt", "headers"),
        ),
        ("ExecError: error invoking 'nvcc --version'", "nvcc", ("nvcc", "binary")),
        ("MissingCUDAException: CUDA_HOME does not exist", "CUDA_HOME", ("cudart", "headers")),
        ("backend failed, wanted libcudnn.so", "libcudnn.so", ("cudnn", "library")),
        (r"Error: no C:\bin\nvrtc64_130_0.dll", "nvrtc64_130_0.dll", ("nvrtc", "library")),
    ],
)
def test_a_name_of_the_catalogue_in_a_sentence_that_is_not_known(line, subject, component):
    (error,) = [error for error in read_errors(line) if error.message is NAMED_COMPONENT]
    assert (error.subject, (error.component.name, error.component.kind)) == (subject, component)


@pytest.mark.parametrize(
    "text",
    [
        "using nvcc from CUDA_HOME\nKeyError: 'learning_rate'",
        "error in my_nvcc_wrapper, see /opt/nvcc/notes",
        "ld: cannot find -lcurl",
    ],
)
def test_a_name_that_no_error_is_about(text):
    assert read_errors(text) == []


@pytest.mark.parametrize("width", range(40, 84, 4))
def test_an_error_that_a_terminal_has_wrapped(width):
    line = "x" * 30 + " " + CUBLAS
    wrapped = "\n".join(line[start : start + width] for start in range(0, len(line), width))
    found = [error.subject for error in read_errors(wrapped) if error.message is MISSING_LIBRARY]
    assert found == ["libcublas.so.12"]


@pytest.mark.parametrize(
    "prefix",
    ["E   ", "2026-12-01T10:00:00Z ", "[12:00:01] [rank3]: ", "#9 1.25 ", "web-1  | ", "> "],
)
def test_a_prefix_on_each_line(prefix):
    assert subjects("".join(f"{prefix}{line}\n" for line in GLIBCXX.split("\n"))) == [
        "GLIBCXX_3.4.30"
    ]


def test_json_and_curly_apostrophes():
    assert subjects(json.dumps({"log": "failed:\n" + CUBLAS[9:]})) == ["libcublas.so.12"]
    text = "NVIDIA-SMI has failed because it couldn\u2019t communicate with the NVIDIA driver."
    for form in text, json.dumps(text):
        assert "driver is not installed" in read_errors(form)[0].message.meaning


def test_an_executable_stack():
    (error,) = read_errors("libctranslate2-d3.so.4: cannot enable executable stack as shared")
    assert "2.41" in error.message.meaning


def test_the_major_is_that_of_the_files_name():
    assert read_errors(CUBLAS.replace("cublas.so.12", "cufft.so.11"))[0].cuda_major == 12
    assert read_errors(CUBLAS.replace("cublas", "cusparse"))[0].cuda_major is None


@pytest.mark.parametrize("filler", [b"step 1\n", b"50%|##  |\r", b"x ", b"x", b"\x80\x01"])
def test_an_error_across_the_end_of_a_block(filler, monkeypatch):
    monkeypatch.setattr(errors, "BLOCK_SIZE", 1 << 14)
    for offset in range(0, 90, 9):
        noise = (filler * errors.BLOCK_SIZE)[: errors.BLOCK_SIZE - offset]
        reader = ErrorReader()
        reader.feed(noise + f" {CUBLAS} ".encode() + noise)
        assert [error.subject for error in reader.finish()] == ["libcublas.so.12"]


def test_memory_is_bounded_and_an_error_survives_any_number_of_warnings(monkeypatch):
    monkeypatch.setattr(errors, "BLOCK_SIZE", 1 << 15)
    reader = ErrorReader()
    read_errors(CUBLAS)
    tracemalloc.start()
    for number in range(30_000):
        name = "cublas" if number == 15_000 else f"plugin{number}"
        reader.feed(f"INFO lib{name}.so: cannot open shared object file\n".encode())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    found = reader.finish()
    assert [error.subject for error in found if not error.is_foreign] == ["libcublas.so"]
    assert len(found) <= 11
    assert peak < 3 << 20


def test_the_filter_of_words_hides_no_reported_error(monkeypatch):
    reports = Path(__file__).parents[1] / "doctor/reported_errors.txt"
    lines = re.findall(r"(?m)^[^#].*? \| (.*)", reports.read_text())
    filtered = read_errors("\n".join(lines))
    monkeypatch.setattr(errors.Block, "may_match", lambda self, pattern: True)
    assert filtered == read_errors("\n".join(lines))


@pytest.mark.parametrize(
    "prefix",
    [
        "E   ",
        "Dec 01 10:00:00 ",
        "Dec 01 10:00:00 node1 python[123]: ",
        "2026-12-01 10:00:00,123 - ERROR - ",
        "2026-12-01T10:00:00.1Z stderr F ",
        "ERROR 12-01 10:00:00 [core.py:396] ",
    ],
)
def test_a_wrapped_error_with_a_prefix_on_each_line(prefix):
    assert subjects(prefix + GLIBCXX.replace("\n", f"\n{prefix}")) == ["GLIBCXX_3.4.30"]
    lines = "RuntimeError: CUDA error: no kernel image is avai", "lable for execution on the device"
    errors = read_errors("\n".join(prefix + line for line in lines))
    assert 209 in [error.message.code for error in errors]


def test_an_error_in_dockers_json_with_escaped_quotes():
    entries = [{"log": f"{line}\n", "stream": "stderr"} for line in GLIBCXX.splitlines()]
    text = "\n".join(json.dumps(entry, separators=(",", ":")) for entry in entries)
    assert subjects(text.replace("'", r"\u0027")) == ["GLIBCXX_3.4.30"]
