"""Commands for bash and zsh, fish and PowerShell. Any value stays text, and no control character is printed."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from itertools import groupby

from ._machine import Machine


def default_shell(machine: Machine) -> str:
    name = os.path.basename(
        machine.environ.get("SHELL", "pwsh" if machine.windows else "")
    ).removesuffix(".exe")
    return {"fish": "fish", "pwsh": "powershell", "powershell": "powershell"}.get(name, "bash")


def quote(shell: str, text: str) -> str:
    # PowerShell decodes our output by the console's code page, and takes curly quotes for quotes.
    is_plain = (lambda c: " " <= c <= "~") if shell == "powershell" else str.isprintable
    runs = [(plain, "".join(run)) for plain, run in groupby(text, is_plain)] or [(True, "")]
    if shell == "powershell":
        parts = [
            "'" + run.replace("'", "''") + "'" if plain else _utf16(run) for plain, run in runs
        ]
        return parts[0] if text.isascii() and text.isprintable() else f"('' + {' + '.join(parts)})"
    if shell == "fish":
        return "".join(
            "'" + re.sub(r"['\\]", r"\\\g<0>", run) + "'" if plain else _bytes(run, "X")
            for plain, run in runs
        )
    return "".join(shlex.quote(run) if plain else f"$'{_bytes(run, 'x')}'" for plain, run in runs)


def _bytes(text: str, letter: str) -> str:
    return "".join(f"\\{letter}{byte:02x}" for byte in os.fsencode(text))


def _utf16(text: str) -> str:
    return " + ".join(
        f"[char]{unit:#x}"
        for unit in memoryview(text.encode("utf-16-le", "surrogatepass")).cast("H")
    )


def assign(shell: str, name: str, value: str) -> str:
    form = {"fish": "set -gx {} {}", "powershell": "$env:{} = {}"}.get(shell, "export {}={}")
    return form.format(name, quote(shell, value))


def unset(shell: str, name: str) -> str:
    return {"fish": "set -e {}", "powershell": "$env:{} = $null"}.get(shell, "unset {}").format(
        name
    )


def prepend(shell: str, name: str, directories: Sequence[str]) -> str:
    """It leaves no empty entry, which would mean the current directory."""
    if shell == "fish":
        quoted = " ".join(quote(shell, directory) for directory in directories)
        return f"set -gx --path {name} {quoted} (string match -v '' -- ${name})"
    value = quote(shell, os.pathsep.join(directories))
    if shell == "powershell":
        return f"$env:{name} = ({value} + '{os.pathsep}' + $env:{name}).TrimEnd('{os.pathsep}')"
    return f'export {name}={value}"${{{name}:+:${name}}}"'


def evaluate(shell: str, command: str) -> str:
    """Run what `command` prints."""
    form = {"fish": "{} | source", "powershell": "{} | Out-String | Invoke-Expression"}.get(
        shell, 'eval "$({})"'
    )
    return form.format(command)
