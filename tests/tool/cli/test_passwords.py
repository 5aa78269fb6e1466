"""A password that looks like a port and a path is hidden all the same."""

import pytest

from cuda_pathfinder._tool.redaction import redact


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://me:12/secret@host/simple", "https://****@host/simple"),
        ("https://first.last:12/secret@host/simple", "https://****@host/simple"),
        ("https://u:12/secret@host/simple", "https://****@host/simple"),
        ("https://me:/secret@host/simple", "https://****@host/simple"),
        ("https://me:12/sec@ret@host/simple", "https://****@host/simple"),
        ("git+https://me:12/secret@host/x.git@main", "git+https://****@host/x.git@main"),
        ("'https://me:12/sec?ret@host/simple'.", "'https://****'."),
        ("https://host:8443/x?user=me@a.test&token=secret", "https://****"),
        ("https://host:8443/x?token=secret", "https://host:8443/x?****"),
    ],
)
def test_what_may_be_a_password_is_hidden(text, expected):
    assert redact(text) == redact(expected) == expected


@pytest.mark.parametrize(
    "text", ["https://host:8443/simple", "git+https://host:8443/x.git@main", "file://C:/a@b/x.whl"]
)
def test_a_port_or_a_drive_with_no_password_stays(text):
    assert redact(text) == text


def test_a_message_of_a_command_hides_it(host):
    error = host.cli("diff", "https://me:12/secret@host/a.json", "b.json", status=2).stderr
    assert "cannot read https://****@host/a.json" in error
