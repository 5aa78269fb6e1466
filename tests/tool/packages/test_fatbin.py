"""The reader of GPU code is bounded, and the verdict follows NVIDIA's rules."""

import io
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import files
from support.fatbins import code, container, elf_with, pe_with

from cuda_pathfinder._formats import FormatError
from cuda_pathfinder._tool.packages import fatbin
from cuda_pathfinder._tool.packages.device_code import best_match

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=150)
CODES = st.builds(
    lambda *parts: code("{}_{}{}/{}.{}".format(*parts)),
    st.sampled_from(["sm", "compute", "lto"]),
    st.integers(30, 139),
    st.sampled_from(["", "a", "f"]),
    st.integers(6, 10),
    st.integers(0, 9),
)
# The entries of each container, their payload, and the padding that follows.
PARTS = st.lists(
    st.tuples(
        st.lists(CODES, min_size=1, max_size=4),
        st.binary(max_size=40).filter(lambda payload: not payload.startswith(b"\x7fELF")),
        st.integers(0, 70),
    ),
    max_size=4,
)
FORMATS = st.sampled_from([elf_with, pe_with])


class Counted(io.BytesIO):
    taken = 0

    def read(self, count):
        self.taken += count
        return super().read(count)


def read(data):
    return fatbin.read(io.BytesIO(data), len(data))


def section(parts):
    return b"".join(container(codes, payload) + bytes(gap) for codes, payload, gap in parts)


@SEEDED
@given(FORMATS, PARTS)
def test_what_was_written_is_read(wrap, parts):
    assert read(wrap(section(parts))) == Counter(frozenset(codes) for codes, _, _ in parts)


@SEEDED
@given(FORMATS, PARTS, st.data())
def test_a_damaged_file_is_read_or_refused_after_little_work(wrap, parts, choose):
    data = bytearray(wrap(section(parts)))
    for _ in range(choose.draw(st.integers(1, 8))):
        at = choose.draw(st.integers(0, len(data) - 1))
        data[at : at + 4] = choose.draw(st.sampled_from([bytes(4), b"\xff" * 4, b"\1\0\0\0"]))
    size = choose.draw(st.just(len(data)) | st.integers(0, len(data)))
    file = Counted(data[:size])
    try:
        for codes in fatbin.read(file, size):
            best_match(codes, (9, 0), (13, 0))
    except FormatError as error:
        assert str(error)
    assert file.taken <= 20 * len(data)


def test_payloads_are_not_read():
    file = Counted(data := elf_with(container([code("sm_90")], bytes(1 << 22))))
    assert fatbin.read(file, len(data)) == {frozenset([code("sm_90")]): 1}
    assert file.taken < 1024


def test_the_number_of_headers_is_limited(monkeypatch):
    monkeypatch.setattr(fatbin, "MOST_READS", 100)
    with pytest.raises(FormatError, match="too many"):
        read(elf_with(container([]) * 101))


def test_a_layout_that_is_not_known_spoils_the_whole_file():
    """What follows may be the code that the GPU needs."""
    with pytest.raises(FormatError, match="not known"):
        read(elf_with(container([code("sm_50")]) + b"\x50\xed\x55\xba\x02" + bytes(11)))


def test_a_file_without_gpu_code():
    assert read(files.pe()) == read(elf_with(b"")) == {}


@pytest.mark.parametrize(
    ("names", "gpu", "driver", "outcome"),
    [
        ("sm_80", 89, (12, 4), "cubin"),
        ("sm_86", 80, (12, 4), "none"),
        ("sm_80", 90, (12, 4), "none"),
        ("sm_80", 87, (12, 4), "unknown"),
        ("sm_90a", 90, (12, 4), "cubin"),
        ("sm_120a", 121, (13, 0), "none"),
        ("sm_100f", 103, (13, 0), "cubin"),
        ("sm_100f compute_100f", 120, (13, 0), "none"),
        ("compute_100f", 103, (13, 0), "ptx"),
        ("compute_90a", 100, (13, 0), "none"),
        ("compute_100", 90, (13, 0), "none"),
        ("sm_80 compute_80", 120, (12, 8), "ptx"),
        ("compute_80/8.7", 120, (12, 8), "ptx"),
        ("compute_80/8.8", 120, (12, 8), "old-driver"),
        ("compute_80/9.5", 90, (), "ptx"),
        ("sm_90 compute_80/9.5", 90, (13, 0), "cubin"),
        ("lto_80", 90, (13, 0), "unknown"),
    ],
)
def test_what_a_gpu_runs(names, gpu, driver, outcome):
    assert best_match(map(code, names.split()), divmod(gpu, 10), driver).outcome == outcome
