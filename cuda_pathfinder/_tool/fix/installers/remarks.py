"""The sentences that stand above a command which is shown as a comment, and say why it is."""

from __future__ import annotations

REMARKS = {
    "read-only": "This environment is read-only. Where it is built, run:",
    "external": "This Python is externally managed. In a virtual environment, run:",
    "on-the-host": "On the host, and not in this container, run:",
    "only-conda": "Only conda has this. In a conda environment, run:",
    # After each of these, the edits of a project's manifest follow in words.
    "unparsed": "{} cannot be parsed: {}. Correct it, and then:",
    "declaration": (
        "No command makes this change safely, since the manifest has {}. "
        "Edit it and sync, or sync with another extra, so as to:"
    ),
    "index": "Only the manifest can tie a package to an index here. Edit it and sync, so as to:",
    "hold": (
        "This tool could replace a working package, unless the manifest pins that. "
        "Edit it and sync, and then loosen the pins again, so as to:"
    ),
    "secret": (
        "`uv add` would write the URL of your index into the manifest, with its query. "
        "Edit the manifest and sync, so as to:"
    ),
    "pixi-cuda": 'Add cuda = "{}" to your platform in the manifest\'s `platforms`, and then:',
}
