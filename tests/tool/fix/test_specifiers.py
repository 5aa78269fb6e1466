"""The specifiers in a plan are as short as they can be."""

import pytest

from cuda_pathfinder._tool.fix.specifiers import can_be_met, intersect


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("<2.0,>=1.8.4", "<2.0.0,>=1.4.0", "<2.0,>=1.8.4"),
        ("==13.0.*", "==13.*", "==13.0.*"),
        (">=13.5,<14", "==13.5.79", "==13.5.79"),
        ("==2.11.0", "==2.11.0+cu128", "==2.11.0+cu128"),
        (">=9", "!=8.1,~=9.1", "~=9.1"),
        ("", "", ""),
        ("=12.9", ">=12", "=12.9,>=12"),
    ],
)
def test_no_clause_is_needless(first, second, expected):
    assert intersect(first, second) == expected


@pytest.mark.parametrize(("first", "second"), [("==1.0rc1", ">=1.0"), ("==13.*", "<12.9,>=12")])
def test_a_contradiction_stays_one(first, second):
    assert not can_be_met(intersect(first, second))
