"""A URL's credentials and query are hidden, and the text around it is left alone."""

import json

import pytest

from cuda_pathfinder._tool.redaction import redact, shorten


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://me:p@ss@a.test/simple", "https://****@a.test/simple"),
        ("Max retries exceeded with url: /x?key=1", "Max retries exceeded with url: /x?****"),
        ("https://me:a/b?c@a.test/simple", "https://****@a.test/simple"),
        ("git+https://token@a.test/x.git@main", "git+https://****@a.test/x.git@main"),
        ("(`http://a.test/x.whl?key=1&sig=a/b`).", "(`http://a.test/x.whl?****`)."),
        ("'x @ https://a.test/x?k=me@b' y", "'x @ https://a.test/x?****' y"),
        ("http://a:1@a.test/x,http://b:2@b.test", "http://****@a.test/x,http://****@b.test"),
        (f"https://a.test/t/{'ab-12' * 8}/main", "https://a.test/t/****/main"),
    ],
)
def test_a_secret_is_hidden_in_text_and_in_json(text, expected):
    assert redact(text) == expected
    assert json.loads(redact(json.dumps([f'"{text}"\n']))) == [f'"{expected}"\n']


@pytest.mark.parametrize(
    "text",
    [
        "git+ssh://git@a.test/x@1a2b",
        "Is it at https://a.test/x? Ask me@a.test",
        "file:///a@b",
        "https://a.test:8443/x.git@main",
    ],
)
def test_text_with_no_secret_stays(text):
    assert redact(text) == text


def test_a_password_is_hidden_wherever_a_text_is_cut():
    text = "cannot fetch https://me:ZZZZZZ@a.test/x"
    assert not any("Z" in redact(shorten(text, length)) for length in range(len(text)))
