"""The steps of a plan, and their text for a shell."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from . import shells
from .tool import Command

WIDTH = 90  # of a comment's text


class PlanStep(NamedTuple):
    """A series of commands, each of which starts only if those before it have worked."""

    commands: Sequence[Command]
    summary: Sequence[str] = ()  # what it changes
    notes: Sequence[str] = ()  # what it leaves for the user
    needs_root: bool = False
    needs_reboot: bool = False

    @property
    def pasted(self) -> list[Command]:
        """Return the commands that a paste runs. The others are shown as comments."""
        return [command for command in self.commands if not command.remark]

    def group_by_remark(self) -> dict[str, list[Command]]:
        """Return the commands that are shown as comments, under the reason for that."""
        remarks = filter(None, (command.remark for command in self.commands))
        return {remark: [c for c in self.commands if c.remark == remark] for remark in remarks}


def write_command(shell: str, command: Command) -> str:
    """Return a command as a shell reads it."""
    if command.for_the_shell:
        return command.for_the_shell
    packages = [shells.quote_requirement(shell, package) for package in command.packages]
    return " ".join([shells.command(shell, command.words, command.unset), *packages])


def write_line(shell: str, steps: Sequence[PlanStep]) -> str:
    """Return some steps as one line, which ends with all their comments."""
    chains = [_write_chain(shell, step.pasted) for step in steps if step.pasted]
    comments = []
    for step in steps:
        for remark, commands in step.group_by_remark().items():
            comments.append(f"{remark} {_write_chain(shell, commands)}")
        comments += step.notes
    return shells.append_comment(shell, "; ".join(chains), " ".join(comments))


def write_script(shell: str, steps: Sequence[PlanStep], is_annotated: bool) -> list[str]:
    """Return the lines of some steps. Only the annotated form spreads a step over several."""
    lines = []
    for step in steps:
        lines += [shells.comment(shell, text) for text in _list_comments(shell, step, is_annotated)]
        lines += filter(None, _write_chain(shell, step.pasted, is_annotated).split("\n"))
    return lines


def _list_comments(shell: str, step: PlanStep, is_annotated: bool) -> Iterator[str]:
    if is_annotated:
        for text in *step.summary, *step.notes:
            yield from textwrap.wrap(text, WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    else:
        yield from step.notes
    for remark, commands in step.group_by_remark().items():
        yield remark
        yield from (f"  {write_command(shell, command)}" for command in commands)
    if step.needs_root and step.pasted:
        yield "This needs root and a reboot:" if step.needs_reboot else "This needs root:"


def _write_chain(shell: str, commands: Sequence[Command], is_spread: bool = False) -> str:
    texts = [write_command(shell, command) for command in commands]
    return shells.chain(shell, texts, "\n" if is_spread else " ")
