"""Reads the errors out of a program's output, of any size, in bounded memory.

The output is taken a block at a time. Running some hundreds of patterns over each block would be
far too slow, so a pattern runs only where the block has all the plain words that the pattern has.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from string import ascii_letters

from cuda_pathfinder._catalog import RUNTIME_HEADERS, Artifact, find_row, row
from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._search.strategies import HOME_VARIABLES

from ..library_names import identify_library
from ..redaction import shorten
from .child.calls import LONGEST_LINE
from .messages import MESSAGES, MISSING_DRIVER, MISSING_LIBRARY, NAMED_COMPONENT, Message

BLOCK_SIZE = 1 << 20
OVERLAP = 1 << 12  # each block repeats this much of the last, so that no error is cut in two
MOST_ERRORS = 200
MOST_FOREIGN_ERRORS = 10
LONGEST_ECHO = 120
MOST_EXCEPTIONS = 4
NEARBY = 200  # how far from a match, in characters, the rest of its message is looked for

# What terminals, JSON and word processors do to a text, and how to undo it. Each pattern starts
# with a fixed byte, which makes it quick to search for.
REWRITES = (
    (rb"\x1b\[[0-9;?]{0,30}[A-Za-z]", b""),
    (rb"\\(?:u001b|x1b)\[[0-9;?]{0,30}[A-Za-z]", b""),
    (rb"\\(?:r\\n|t|n(?!v[a-df-z]|ccl|pp))", b"\n"),  # but not the \n of bin\nvrtc64_130_0.dll
    (rb"\\u(?:201[89cd]|002[27]|0060)|\\(?=[\"'])", b""),
    (rb"\xe2\x80[\x98\x99\x9c\x9d]", b"'"),
)
# Every byte that is not printable ASCII becomes a space, which removes frames around tracebacks.
PRINTABLE = bytes(byte if 32 < byte < 127 or byte == 10 else 32 for byte in range(256))
LETTERS = bytes(byte if chr(byte) in f"{ascii_letters}\n" else 32 for byte in range(256)).lower()
# What loggers and launchers put before each line: a time, [rank3]:, (Worker pid=7), pytest's E,
# Docker's step, service or JSON, or the > of a quotation.
TIMESTAMP = r"(?:[A-Za-z]{1,8} +)?(?:[\d/-]{1,10}[ T])?\d\d:\d\d:\d\d\S* "
LOG_SOURCE = r"(?:- )?(?:[A-Z]{4,8}:?|std(?:err|out) [FP]|\S+ \S+\[\d+\]:) (?:- )?"
LINE_PREFIX = re.compile(
    rf"\n(?: *(?:{TIMESTAMP}(?:{LOG_SOURCE})?|\[[^]\n]{{1,60}}\]:?|\([^)\n]{{1,40}}=\d+\)"
    r"|#?\d[\dTZ:.,/+-]* |E |>|[\w-]{0,40} *\||\{log:|,stream:.*\}\n\{log:))+"
)
CODE_IN_TEXT = re.compile(
    r"cu(?:(?:da|dart init|init|da[gs]etdevice\w{0,5})(?: runtime| driver)?\W{0,3}"
    r"(?:error|err|failure|failed|returned)|dadevices\(\) that might have .{20,25} error)"
    r"[ :=(]{1,3}(?:with )?(?:code.{1,2}?)?(\d{1,3})\b"
)
WORDS_BEFORE_A_CODE = (r"\w*err\w*", r"\w*fail\w*", r"\w*returned")
FAILURE = re.compile(
    r"error\b|exception\b|\b(?:fail(?:ed|ure|s)|fatal|cannot|cant|couldnt|unable|missing|no such"
    r"|not (?:be )?(?:found|find|set|exist|installed|recognized|defined|available)"
    r"|no [a-z ]{0,30}found|(?:must be|please) set)\b"
)
# The ways to name a component, for the kinds that have more than their file's name. `siblings` also
# matches a header such as cublas_v2.h.
NAME_FORMS = {
    "library": (r"lib{name}\.so(?:\.\d+)*", "-l{name}", r"{dll}[\d_]*\.dll"),
    "static": (r"lib{name}\.a", "-l{name}", r"{name}\.lib"),
    "headers": ("{siblings}",),
}
# The names that stand for a component, and that its row in the catalogue does not have.
OTHER_NAMES = {
    RUNTIME_HEADERS: (
        *map(str.lower, HOME_VARIABLES),
        "cuda headers", "cuda toolkit", r"(?:vector|driver|device|builtin)_types\.h",
    ),
    row("cudnn"): (r"libcudnn_\w+\.so(?:\.\d+)*",),
    row("cccl", "headers"): ("nv/target", r"cuda/std/\w+", r"thrust/[\w/]+\.h", r"cub/[\w/]+\.cuh"),
}  # fmt: skip
EXCEPTION = re.compile(r"(?m)^ *([\w.]*(?:Error|Exception|Interrupt)\b(?::.*)?)$")
# Launchers raise these to say that another process has failed, which has printed its own error.
LAUNCHERS_ERRORS = re.compile(r"[\w.]*(?:ChildFailed|CalledProcess|Process(?:Raised|Exited))")


@dataclass(frozen=True)
class Error:
    """An error that a program has printed."""

    message: Message  # its row in the table, or NAMED_COMPONENT for a sentence that is not known
    text: str  # the words by which it was recognised
    subject: str = ""  # what it is about: a file's name, "-lcurand", "CUDA_HOME" or a version
    component: Artifact | None = None  # the catalogue's row for the subject
    cuda_major: int | None = None  # the CUDA major that the names in the error show

    @property
    def is_missing_file(self) -> bool:
        """Return whether it says that the file of a CUDA library was not found."""
        is_missing = self.message in (MISSING_DRIVER, MISSING_LIBRARY)
        return is_missing and self.component is not None and "." in self.subject

    @property
    def is_foreign(self) -> bool:
        """Return whether it is about a missing library that is not CUDA's, as a plugin may be."""
        return self.message is MISSING_LIBRARY and self.component is None


class ErrorReader:
    """Collects the errors in a stream. `feed` it the bytes in pieces of any size, then `finish`."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._errors: dict[tuple[Message, str], Error] = {}

    def feed(self, data: bytes) -> None:
        """Take the next piece of the stream."""
        self._buffer += data.replace(b"\0", b"")  # without its NULs, UTF-16 reads like ASCII
        while len(self._buffer) > BLOCK_SIZE + 2 * OVERLAP:
            end = self._find_line_start(BLOCK_SIZE)
            self._keep(_search(Block(bytes(self._buffer[:end]))))
            del self._buffer[: self._find_line_start(end - 2 * OVERLAP)]

    def finish(self) -> list[Error]:
        """Return each distinct error once. Of very many, the latest are kept."""
        rest = Block(bytes(self._buffer))
        self._keep(_search(rest))
        # A terminal wraps a long line anywhere, even inside a word. A prefix may then be added.
        as_wrapped = re.sub(rb"(?<=[^\r\n]{40})\r?\n", b"", self._buffer)
        without_prefixes = re.sub(r"(?<=[^\n]{20})\n *", "", rest.lines).encode()
        for unwrapped in map(Block, (as_wrapped, without_prefixes)):
            # Joining also glues names to the next line, so it may only add a new kind of sentence.
            known = {(error.message, error.is_foreign) for error in self._errors.values()}
            found = _search_sentences(unwrapped)
            self._keep(error for error in found if (error.message, error.is_foreign) not in known)

        errors = list(self._errors.values())
        return [
            error for error in errors if not any(_is_covered_by(error, other) for other in errors)
        ]

    def read_ending(self) -> tuple[str, ...]:
        """Return the lines of the last few exceptions in the stream, or else its last line."""
        text = Block(bytes(self._buffer[-16 * OVERLAP :])).read_lines()
        exceptions = [line for line in EXCEPTION.findall(text) if not LAUNCHERS_ERRORS.match(line)]
        lines = exceptions[-MOST_EXCEPTIONS:] or text.strip().splitlines()[-1:]
        return tuple(shorten(line.strip(), LONGEST_LINE) for line in lines)

    def read_complaints(self) -> frozenset[str]:
        """Return the lines near the end of the stream that tell of a failure."""
        lines = Block(bytes(self._buffer[-16 * OVERLAP :])).lower_lines.splitlines()
        return frozenset(filter(FAILURE.search, lines))

    def _find_line_start(self, position: int) -> int:
        """Return where the next line starts, or in a very long line the next word."""
        for separator in b"\n", b" ":
            if start := self._buffer.find(separator, position, position + OVERLAP) + 1:
                return start
        return position

    def _keep(self, errors: Iterator[Error]) -> None:
        for error in errors:
            self._errors.setdefault((error.message, error.subject), error)
        foreign = [key for key, error in self._errors.items() if error.is_foreign]
        for key in foreign[:-MOST_FOREIGN_ERRORS]:
            del self._errors[key]
        with_subject = [key for key, error in self._errors.items() if error.subject]
        for key in with_subject[:-MOST_ERRORS]:
            del self._errors[key]


def read_errors(text: str) -> list[Error]:
    """Return the errors in a text."""
    reader = ErrorReader()
    reader.feed(text.encode(errors="replace"))
    return reader.finish()


def choose_errors(errors: Sequence[Error]) -> list[Error]:
    """Return the most specific of some errors, and then the missing libraries that are not CUDA's.

    A known sentence says more than a bare name does, and a name says more than a vague sentence.
    """
    foreign = [error for error in errors if error.is_foreign]
    named = [error for error in errors if error.message is NAMED_COMPONENT]
    vague = [error for error in errors if error.message.is_vague]
    specific = [error for error in errors if error not in (*foreign, *named, *vague)]
    named = [error for error in named if not any(other.text in error.text for other in vague)]
    return [*(specific or named or vague[:1]), *foreign]


class Block:
    """A piece of output, in the forms in which it is searched."""

    def __init__(self, data: bytes) -> None:
        if (
            data.count(b"+") > len(data) // 200
        ):  # base64, whose random words would be slow to search
            data = re.sub(rb"[A-Za-z0-9+/]{60,}", _drop_unless_path, data)
        for pattern, replacement in REWRITES:
            data = re.sub(pattern, replacement, data)
        self._data = data.replace(b"\r", b"\n")
        # Most lines of a log differ only in their numbers, so few are left to split into words.
        self._distinct_lines = set(
            self._data.replace(b"n't", b"nt").translate(LETTERS).split(b"\n")
        )
        self._words = set(b" ".join(self._distinct_lines).split())
        self._vocabulary = b" ".join(self._words)

    @cached_property
    def lines(self) -> str:
        """Return the text without quotes and the prefixes of lines."""
        return self.read_lines(without=b"\"'`")

    def read_lines(self, without: bytes = b"") -> str:
        """Return the text without the prefixes of lines, and without some characters."""
        return LINE_PREFIX.sub("\n", "\n" + self._data.translate(PRINTABLE, without).decode())

    @cached_property
    def text(self) -> str:
        """Return the text as one line, with single spaces."""
        return re.sub("  +", " ", self.lines.replace("\n", " "))

    @cached_property
    def lower_text(self) -> str:
        """Return `text` in lower case."""
        return self.text.lower()

    @cached_property
    def lower_lines(self) -> str:
        """Return `lines` in lower case."""
        return self.lines.lower()

    def may_match(self, pattern: str) -> bool:
        """Return whether the block has the letters without which a pattern cannot match."""
        words, fragments = _list_required_words(pattern)
        return words <= self._words and all(part in self._vocabulary for part in fragments)

    def may_name_in_failure(self, pattern: str) -> bool:
        """Return whether one line has both the letters of a pattern and a word of failure."""
        if not self.may_match(pattern):
            return False
        longest = max(_list_required_words(pattern)[1], key=len, default=b"")
        lines = [line for line in self._distinct_lines if longest in line]
        # In a very long line, it is quicker to look for the name itself.
        return any(len(line) > OVERLAP or FAILURE.search(line.decode()) for line in lines)


def _drop_unless_path(run: re.Match[bytes]) -> bytes:
    """Return a long run of letters if it has as many slashes as a path has, or else a space."""
    return run[0] if run[0].count(b"/") > len(run[0]) // 16 else b" "


@cache
def _list_required_words(pattern: str) -> tuple[set[bytes], list[bytes]]:
    """Return the whole words that every match of a pattern has, and the parts of words."""
    # Each part that is not fixed text becomes a #, which may stand for letters.
    outline = re.sub(r"\\[b.+(){}*?\\]", " ", pattern)
    outline = re.sub(r"\\.|\[.*?\]|\.", "#", outline)
    while "(" in outline:
        outline = re.sub(r"\((?!\?)([^()|]*)\)(?![?*{])", r"\1", outline)  # a plain capture
        outline = re.sub(r"\([^()]*\)", "#", outline, count=1)
    outline = re.sub(r".(?:[?*+]|\{.*?\})", "#", outline)
    words = re.findall(r"(?<![a-z#])[a-z]+(?![a-z#])", outline)
    fragments = re.findall(r"[a-z]+", outline)
    return set(map(str.encode, words)), list(map(str.encode, fragments))


def _search(block: Block) -> Iterator[Error]:
    yield from _search_sentences(block)
    yield from _search_names(block)


def _search_sentences(block: Block) -> Iterator[Error]:
    """Yield the errors whose wording is in the table."""
    codes = {}
    if any(map(block.may_match, WORDS_BEFORE_A_CODE)):
        codes = {int(match[1]): match for match in CODE_IN_TEXT.finditer(block.lower_text)}
    for message in MESSAGES:
        patterns = [*message.patterns.split(" | "), *message.names.lower().split()]
        matches = {"": codes[message.code]} if message.code and message.code in codes else {}
        for pattern in filter(block.may_match, patterns):
            for match in re.finditer(pattern, block.lower_text):
                subject = block.text[slice(*match.span(match.lastindex))] if match.lastindex else ""
                matches.setdefault(subject, match)
        # Of the countless libraries that are not CUDA's, only the last few can matter.
        latest = list(matches)[-MOST_FOREIGN_ERRORS:]
        for subject, match in matches.items():
            component = _find_library(subject)
            if component or subject in latest:
                echo = block.text[match.start() : match.end()][-LONGEST_ECHO:]
                nearby = block.text[max(match.start() - NEARBY, 0) : match.end() + NEARBY]
                major = _find_cuda_major(subject or nearby)
                yield Error(message, echo, subject, component, major)


def _search_names(block: Block) -> Iterator[Error]:
    """Yield an error for each of the catalogue's names in a line that tells of a failure."""
    for component, pattern in _list_name_patterns(tuple(ARTIFACTS)):
        if not block.may_name_in_failure(pattern):
            continue
        # A name with a line number after it is where a compiler met an error, and not its subject.
        lower = block.lower_lines
        for match in re.finditer(rf"{pattern}(?![\w-]|\.\w|[:(]\d|/)", lower):
            start, end = match.span()
            before = lower[max(start - NEARBY, 0) : start].rpartition("\n")[2]
            after = lower[end : end + NEARBY].partition("\n")[0]
            if not re.match(r"[\w-]", before[-1:]) and FAILURE.search(f"{before} {after}"):
                name = block.lines[start:end]
                line = block.lines[start - len(before) : end + len(after)].strip()
                yield Error(NAMED_COMPONENT, line, name, component, _find_cuda_major(name))
                break


@cache
def _list_name_patterns(components: tuple[Artifact, ...]) -> list[tuple[Artifact, str]]:
    """Return a pattern for each way in which an error may name a component."""
    patterns = [(component, name) for component, names in OTHER_NAMES.items() for name in names]
    # The longest name comes first, so that cuda_runtime.h is not taken for a sibling of cuda.h.
    for component in sorted(components, key=lambda component: -len(component.file)):
        name = component.file.lower().replace(".", r"\.")
        siblings = name.replace(r"\.h", r"(?:_\w+|lt)?\.h")
        patterns += [
            (component, form.format(name=name, siblings=siblings, dll=component.dll.lower()))
            for form in NAME_FORMS.get(component.kind, [r"{name}\b(?:\.exe)?"])
        ]
    return patterns


def _find_library(name: str) -> Artifact | None:
    """Return the catalogue's row for a library's file name, or for a name like nvrtc or -lcuda."""
    return identify_library(name) if "." in name else find_row(name.removeprefix("-l"))


def _find_cuda_major(text: str) -> int | None:
    """Return the CUDA major that the names of the libraries and symbols in a text agree on."""
    majors = set(map(int, re.findall(r"__nvJitLink[A-Za-z]+_(\d+)_\d", text)))
    for name in re.findall(r"[\w-]+\.(?:so[.\d]*\d|dll)", text):
        library = _find_library(name)
        if library and (major := library.read_major_from(name)):
            majors.add(major)
    return majors.pop() if len(majors) == 1 else None


def _is_covered_by(error: Error, other: Error) -> bool:
    """Return whether another error tells all that an error does, and more exactly."""
    if error.message is other.message:
        return bool(other.subject) and not error.subject
    is_general = error.message is NAMED_COMPONENT or error.message is MISSING_LIBRARY
    is_same_subject = error.subject == other.subject and other.message is not NAMED_COMPONENT
    return is_general and is_same_subject
