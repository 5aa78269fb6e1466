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
        unsets = [spell(shell, "unset", name) for name in without]
        return "; ".join([*unsets, command(shell, words)])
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


def spell_search_path(
    shell: str, action: str, name: str, directories: Sequence[str], *, windows: bool
) -> str:
    """Return the command that sets a search path to some directories, or prepends them to it."""
    if windows and shell != "powershell":
        directories = [_as_in_git_bash(directory) for directory in directories if directory]
    separator = ";" if windows and shell == "powershell" else ":"
    values = directories if shell == "fish" else [separator.join(directories)]  # fish takes a list
    quoted = " ".join(quote(shell, value) for value in values)
    return spell(shell, action, name, quoted, separator)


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
    if text.isascii() and text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    units = "".join(map(chr, memoryview(text.encode("utf-16-le", "surrogatepass")).cast("H")))
    parts = [
        _quote_for_powershell(plain) if plain else f"[char]{ord(other):#x}"
        for plain, other in re.findall(r"([ -~]+)|([^ -~])", units)
    ]
    return f"('' + {' + '.join(parts)})"
