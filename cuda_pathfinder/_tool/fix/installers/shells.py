"""Commands for bash and zsh, fish and PowerShell.

Any value stays text, and no control character is printed.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from itertools import groupby

from cuda_pathfinder._target import Target

# Any other shell is taken to read what bash does.
SHELLS = {"zsh": "zsh", "fish": "fish", "pwsh": "powershell", "powershell": "powershell"}
# Double quotes keep these characters as they are, in every shell that is supported.
PLAIN_REQUIREMENT = r"[A-Za-z0-9][A-Za-z0-9_.,<>=~*+\[\]();' -]*"
# The commands that change the shell itself. zsh has those of bash.
SYNTAX = {
    "bash": {
        "set": "export {name}={value}",
        "unset": "unset {name}",
        "evaluate": 'eval "$({value})"',
        "prepend": 'export {name}={value}"${{{name}:+:${name}}}"',
    },
    "fish": {
        "set": "set -gx {name} {value}",
        "unset": "set -e {name}",
        "evaluate": "{value} | source",
        "prepend": "set -gx --path {name} {value} (string match -v '' -- ${name})",
    },
    "powershell": {
        "set": "$env:{name} = {value}",
        "unset": "$env:{name} = $null",
        "evaluate": "{value} | Out-String | Invoke-Expression",
        "prepend": "$env:{name} = ({value} + '{separator}' + $env:{name}).TrimEnd('{separator}')",
    },
}


def default_shell(target: Target) -> str:
    """Return "bash", "zsh", "fish" or "powershell", by the variable SHELL."""
    program = target.environ.get("SHELL", "pwsh" if target.windows else "")
    name = os.path.basename(program).removesuffix(".exe")
    return SHELLS.get(name, "bash")


def quote(shell: str, text: str) -> str:
    """Return any text as one argument."""
    if not text:
        return "''"
    if shell == "powershell":
        return _quote_for_powershell(text)
    quoted = ""
    for is_printable, characters in groupby(text, str.isprintable):
        run = "".join(characters)
        if shell == "fish":
            quoted += _quote_for_fish(run) if is_printable else _escape_bytes(run, "X")
        else:
            quoted += shlex.quote(run) if is_printable else f"$'{_escape_bytes(run, 'x')}'"
    return quoted


def word(shell: str, text: str) -> str:
    """Return a text as one argument, and leave a plain word or an option without quotes."""
    return text if re.fullmatch(r"[A-Za-z_+-]+", text) else quote(shell, text)


def quote_requirement(shell: str, text: str) -> str:
    """Return a requirement as one argument, in double quotes where those are safe."""
    # A version may come from a directory's name, and so be any text.
    is_plain = re.fullmatch(PLAIN_REQUIREMENT, text.replace("!=", ""))
    return f'"{text}"' if is_plain else quote(shell, text)


def command(shell: str, words: Sequence[str], without: Sequence[str] = ()) -> str:
    """Return the command that starts a program with its arguments, and without some variables."""
    if without and shell == "powershell":  # which has no way to do that for one command only
        return "; ".join([*(unset(shell, name) for name in without), command(shell, words)])
    if without:
        words = "env", *(part for name in without for part in ("-u", name)), *words
    text = " ".join(word(shell, argument) for argument in words)
    is_quoted = not text.startswith(words[0])
    return f"& {text}" if shell == "powershell" and is_quoted else text


def chain(shell: str, commands: Sequence[str], gap: str) -> str:
    """Return commands of which each runs only if those before it have worked.

    `gap` is a space or a line break. Unlike `set -e`, this never ends the user's shell.
    """
    if shell == "powershell":  # the one that comes with Windows has no &&
        return "; if ($?) { ".join(commands) + " }" * (len(commands) - 1)
    return f" &&{gap}".join(commands)


def comment(shell: str, text: str) -> str:
    """Return a line that shows a text and does nothing."""
    text = "".join(character if character.isprintable() else "?" for character in text)
    # At its prompt, zsh takes # for a command, and would run what follows a semicolon.
    return f": {shlex.quote(f'# {text}')}" if shell == "zsh" else f"# {text}"


def append_comment(shell: str, line: str, text: str) -> str:
    """Return a line with a comment at its end. Either may be empty."""
    gap = "; " if shell == "zsh" else " "
    return gap.join(filter(None, (line, text and comment(shell, text))))


def spell(shell: str, action: str, name: str = "", value: str = "", separator: str = "") -> str:
    """Return a command from SYNTAX. The value is put in as it is, so it must be quoted already."""
    template = SYNTAX.get(shell, SYNTAX["bash"])[action]
    return template.format(name=name, value=value, separator=separator)


def assign(shell: str, name: str, value: str) -> str:
    """Return the command that sets a variable."""
    return spell(shell, "set", name, quote(shell, value))


def unset(shell: str, name: str) -> str:
    """Return the command that unsets a variable."""
    return spell(shell, "unset", name)


def assign_path(shell: str, name: str, directories: Sequence[str], *, windows: bool) -> str:
    """Return the command that sets a search path to these directories."""
    separator, entries = _search_path(shell, directories, windows)
    return assign(shell, name, separator.join(entries))


def prepend(shell: str, name: str, directories: Sequence[str], *, windows: bool) -> str:
    """Return the command that puts directories first on a search path, with no empty entry."""
    separator, entries = _search_path(shell, directories, windows)
    values = entries if shell == "fish" else [separator.join(entries)]  # fish takes a list
    quoted = " ".join(quote(shell, value) for value in values)
    return spell(shell, "prepend", name, quoted, separator)


def _search_path(shell: str, directories: Sequence[str], windows: bool) -> tuple[str, list[str]]:
    """Return the separator and the entries of a search path, as this shell wants them."""
    if windows and shell != "powershell":
        return ":", [_as_in_git_bash(directory) for directory in directories if directory]
    return ";" if windows else ":", list(directories)


def _as_in_git_bash(directory: str) -> str:
    """Return a directory with `/c` for `C:`, since Git Bash and MSYS2 split PATH at colons."""
    path = directory.strip('"').replace("\\", "/")
    path = path.replace("//?/UNC/", "//").removeprefix("//?/")
    return f"/{path[0].lower()}{path[2:]}" if path[1:2] == ":" else path


def _quote_for_fish(text: str) -> str:
    escaped = re.sub(r"['\\]", r"\\\g<0>", text)
    return f"'{escaped}'"


def _escape_bytes(text: str, letter: str) -> str:
    return "".join(f"\\{letter}{byte:02x}" for byte in os.fsencode(text))


def _quote_for_powershell(text: str) -> str:
    """Return a text as an expression in ASCII.

    PowerShell decodes our output by the console's code page, and ends text at curly quotes.
    """
    parts = []
    for is_plain, characters in groupby(text, _is_plain_ascii):
        run = "".join(characters)
        if is_plain:
            parts.append("'" + run.replace("'", "''") + "'")
        else:
            units = memoryview(run.encode("utf-16-le", "surrogatepass")).cast("H")
            parts += [f"[char]{unit:#x}" for unit in units]
    return parts[0] if _is_plain_ascii(text) else f"('' + {' + '.join(parts)})"


def _is_plain_ascii(text: str) -> bool:
    return text.isascii() and text.isprintable()
