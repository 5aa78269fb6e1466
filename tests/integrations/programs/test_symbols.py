"""The readers of symbols and sections give the right facts, and meet any damage within bounds."""

import io
import os
import re
import subprocess

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from support import real

from cuda_pathfinder._formats import FormatError
from cuda_pathfinder.integrations.programs.elf_tables import Symbols, find_section

with open("/proc/self/maps") as maps:
    LIBC = re.search(r"/\S+/libc[.-]\S+", maps.read())[0]
# A small library of glibc's, with sections, imports and symbol versions.
SAMPLE = os.path.join(os.path.dirname(LIBC), "libdl.so.2")


def facts(data):
    symbols = Symbols(io.BytesIO(data), len(data))
    section = find_section(io.BytesIO(data), len(data), ".dynsym")
    return list(symbols.imports()), symbols.versions(), symbols.has_version("x"), section


@pytest.mark.real
@pytest.mark.system
def test_imports_agree_with_readelf():
    path = real.target(real.EXTRAS[12][2]) / "nvidia/cusparse/lib/libcusparse.so.12"
    listing = subprocess.check_output(["readelf", "-W", "--dyn-syms", path], text=True)
    expected = re.findall(r"GLOBAL +\w+ +UND ([^@\s]+)", listing)
    with path.open("rb") as file:
        imports = dict(Symbols(file, path.stat().st_size).imports())
    assert sorted(imports) == sorted(expected)
    assert imports["__nvJitLinkCreate_12_9"] == "libnvJitLink.so.12"


@seed(20261225)
@settings(max_examples=600, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 2000) | st.integers(-4600, -1),  # the tables lie at its two ends
            st.sampled_from([b"\xff" * 8, b"\xff\x7f", bytes(4)]) | st.binary(max_size=4),
        )
    )
)
def test_any_damage_ends_in_facts_or_a_format_error(edits):
    with open(SAMPLE, "rb") as file:
        data = bytearray(file.read())
    assert facts(data)[1]
    for offset, junk in edits:
        data[offset % len(data) : offset % len(data) + len(junk)] = junk
    try:
        facts(data)
    except FormatError as error:
        assert str(error)
