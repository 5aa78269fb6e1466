"""What `cuda_pathfinder.doctor()` returns."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from typing import Literal

from cuda_pathfinder._records import Record

COLOURS = {"ok": "green", "warning": "darkorange", "problem": "crimson"}


class CheckResult(Record):
    """One finding, good or bad, with the command that fixes it, if any."""

    id: str
    status: Literal["ok", "warning", "problem", "skipped"]
    message: str
    fix: str | None


class PackageResult(Record):
    """The verdict on one package, with the ids of its findings."""

    name: str
    version: str | None
    cuda_version: tuple[int, ...] | None
    status: Literal["ok", "warning", "problem"]
    findings: tuple[str, ...]
    tried: Literal["read", "failed", "imported", "computed"]


class Report(Record):
    """The result of an examination. As text, it is what the command prints."""

    ok: bool
    checks: tuple[CheckResult, ...]
    packages: tuple[PackageResult, ...]
    plan: tuple[str, ...]  # shell commands, in order
    text: str

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        """Return the tables that a notebook shows."""
        faults = [finding for finding in self.checks if finding.status in ("problem", "warning")]
        rows = [
            *(
                (p.status, f"{p.name} {p.version or ''}", ", ".join(p.findings))
                for p in self.packages
            ),
            *((finding.status, finding.id, finding.message) for finding in faults),
        ]
        html = [f"<table>{''.join(map(_format_row, rows))}</table>"]
        if self.plan:
            html += ["<p>To fix it, run this in a terminal:</p>", _format_block(self.plan)]
        html.append(f"<details{'' if rows else ' open'}><summary>The whole report</summary>")
        html.append(f"{_format_block([self.text])}</details>")
        # These classes keep MathJax from reading a $ in a command.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(html)}</div>'


def _format_row(row: tuple[str, str, str]) -> str:
    status, *texts = row
    cells = "".join(f'<td style="text-align: left">{escape(text)}</td>' for text in texts)
    return f'<tr><td style="color: {COLOURS[status]}">{status}</td>{cells}</tr>'


def _format_block(lines: Iterable[str]) -> str:
    return "<pre>" + escape("\n".join(lines)) + "</pre>"
