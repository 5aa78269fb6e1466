"""Words findings for a public bug report, from only what is known to be safe to publish.

The templates are ours. Each fact is shown according to its type, and a type that is not handled
here is not shown at all. A name or a path keeps only the words of a fixed vocabulary, and the
names that belong to packages from an index.
"""

from __future__ import annotations

import os
import platform
import re
import signal
from collections.abc import Iterable, Iterator
from itertools import groupby

from cuda_pathfinder._catalog import find_library_row
from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._catalog.consumers import CONSUMERS
from cuda_pathfinder._model import Candidate, Fault, Origin, Release
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.distributions import Distribution
from cuda_pathfinder._tool.fix.installers import own_package
from cuda_pathfinder._tool.observe.child.calls import CANNOT_OPEN
from cuda_pathfinder._tool.wheel_names import major_by_name
from cuda_pathfinder._versions import format_version
from cuda_pathfinder.integrations.metadata import BINARY_SUFFIXES, metadata_of
from cuda_pathfinder.integrations.programs.contents import find_consumer

from ..finding import Fact, Quote, Rejected
from ..system_packages import PACKAGE_OF_LIBRARY
from .sentences import Wording

WORDS_OF_PATHS = """
    a aarch64 amd64 anaconda appdata apps arm aws azure bash bashrc bin bit builtins c cache compat
    computing conda conf cpython csh cu cuda d default dev dist dll drivers engines env envs etc exe
    extras files fish forge fp gcc gcp generic gnu gpu graph h home hpc hpp include kit ld lib libc
    libdevice libs libstdc linux local mamba math micromamba microsoft miniconda miniforge mnt
    module modulefiles modules nvidia nvidiactl ops opt org origin packages pathfinder pixi proc
    profile program programs py pyenv pypoetry pyproject python pytorch root sbin sbsa scratch
    scripts sdk sh share site so software src srv standard stubs sys system targets tegra tmp toml
    toolkit ubuntu users usr uv uvm v var venv versions virtualenvs whl windows wsl x zsh zshrc
"""
WORDS_OF_COMMANDS = """
    abi add apt autoinstall bnb ccbin chmod compute cpu cxxabi deps devel devices dkms dnf enable
    eval export fabricmanager find force g get glibc glibcxx headers index install ir ldconfig
    library links m modprobe no now order p path pdm pin pip poetry policy preload reboot reinstall
    remove set sm smi stdlib sudo sync systemctl u uninstall unset update url version visible y
"""
USER_VARIABLES = "USER", "LOGNAME", "USERNAME", "SLURM_CLUSTER_NAME", "SLURM_JOB_ACCOUNT"
# A file's or a package's name, or else a URL, whose host may be private.
TOKEN = re.compile(r"""[a-z+]+://[^\s"']*|[\w.+-]+""")
PUBLIC_URL = re.compile(r"https://download\.pytorch\.org/whl/(cu\d+|cpu)(/torch[a-z]*)?/?")
# A word, or a whole version. A bare number of three digits or more may be a user's or a project's.
WORD = r"(?<![^\W_])v?\d+(?:\.\d+)+|[^\W_]+"
VERSION = re.compile(r"v?\d+(\.\d+)+|\d\d?")
IP_ADDRESS = re.compile(r"\d+(\.\d+){3}")
# The parts of an error that are defined by CUDA, the loader or the system.
RECOGNISED = re.compile(
    rf"\b(?:{CANNOT_OPEN} file|undefined symbol|file too short|invalid ELF header"
    r"|No module named|no kernel image is available|out of memory|CUDA_ERROR_[A-Z_]+"
    r"|(?:error|returned) \d{1,3}"
    rf"|(?:GLIBC|GLIBCXX|CXXABI)_[\d.]+|{'|'.join(number.name for number in signal.Signals)})\b"
)
LIBRARY = re.compile(r"[\w.+-]+\.(?:so|dll|pyd)\b[.\d]*")
MISSING_SYMBOL = re.compile(r"([\w.+-]+): undefined symbol: (\w+)")
PUBLIC_SYMBOL = re.compile(r"__nvJitLink[A-Za-z]+_\d+_\d+|_ZN?K?(?:3c10|2at|5torch|St)\w+")


class PublicWording(Wording):
    """Words facts without private names. Each of those becomes `name1`, `name2` and so on.

    `private_packages` are distributions to hide although they look as if they came from an index.
    """

    def __init__(self, target: Target, private_packages: Iterable[str] = ()) -> None:
        self._aliases: dict[str, str] = {}
        catalogue = [f"{row.name} {row.file} lib{row.file} {row.package.pip}" for row in ARTIFACTS]
        catalogue += [name for consumer in CONSUMERS for name in consumer.distributions]
        words = " ".join([WORDS_OF_PATHS, WORDS_OF_COMMANDS, *catalogue]).lower()
        self._words = {*re.findall("[a-z]+", words), *re.findall("[a-z0-9]+", words)}
        self._public_names = set(PACKAGE_OF_LIBRARY).union(*PACKAGE_OF_LIBRARY.values())

        # These are hidden even if they consist of common words, as "gpu-apps" does.
        private = {platform.node(), *(target.environ.get(name, "") for name in USER_VARIABLES)}
        private = {name for name in private if not self._is_common(name)} | {*private_packages}
        for distribution in target.distributions.by_name.values():
            is_public = distribution.name not in private and _is_from_an_index(target, distribution)
            if is_public or distribution.name == own_package.NAME:
                self._public_names.update(_list_names(target, distribution))
            elif not (find_consumer(distribution.name) or major_by_name(distribution.name)):
                private.update(self._list_private_names(target, distribution))
        spellings = [re.sub(r"\\?[-_.]", "[-_.]?", re.escape(name)) for name in private if name]
        pattern = "|".join(sorted(spellings, key=len, reverse=True)) or "(?!)"
        self._private_part = re.compile(pattern, re.IGNORECASE)
        self._private_name = re.compile(rf"(?<![^\W_])(?:{pattern})(?![^\W_])", re.IGNORECASE)
        home = target.environ.get("USERPROFILE" if target.windows else "HOME", "").rstrip("/")
        self._homes = sorted({home, home and target.fs.real(home)} - {""}, key=len, reverse=True)

    def format_outside_fact(self, fact: Fact) -> str:
        match fact:
            case str():
                return self.hide(fact)
            case Candidate():
                name = self.hide(
                    f"{fact.artifact.name} {fact.version or format_version(fact.cuda)}"
                )
                return f"{name} ({self.hide(fact.path)})"
            case Fault():
                root = fact.root_cause
                return f"{root.code} ({self.hide(root.soname or root.file)})"
            case Origin():
                return self.hide(fact.variable) or fact.route
            case Release():
                return fact.source
            case Rejected(rejection):
                return self.format_field(rejection.fault) if rejection.fault else rejection.code
            case Quote():
                return f"[{', '.join(dict.fromkeys(self._recognise(fact))) or 'text left out'}]"
        return "[left out]"

    def hide(self, text: str) -> str:
        """Return names, paths or a command, with `~` for the home and aliases for unknown words."""
        for home in self._homes:
            text = re.sub(rf"(?<![\w.-]){re.escape(home)}(?![\w.-])", "~", text)
        return TOKEN.sub(self._hide_token, self._private_name.sub(self._choose_alias_for, text))

    def _list_private_names(self, target: Target, distribution: Distribution) -> Iterator[str]:
        """Yield the names of a private package and of its own modules and libraries."""
        yield distribution.name
        for name in _list_names(target, distribution):
            stem = name.partition(".")[0]
            if not (
                self._is_common(stem) or stem.isdecimal() or find_library_row(name, target.windows)
            ):
                yield stem

    def _recognise(self, quote: Quote) -> Iterator[str]:
        """Yield the exception's type, and the parts of an error that are public knowledge."""
        if quote.exception.isidentifier():
            yield self._private_part.sub(self._choose_alias_for, quote.exception)
        yield from RECOGNISED.findall(quote.text)
        yield from map(self.hide, LIBRARY.findall(quote.text))
        for binary, symbol in MISSING_SYMBOL.findall(quote.text):
            is_public = binary in self._public_names or PUBLIC_SYMBOL.fullmatch(symbol)
            if is_public and not self._private_part.search(symbol):
                yield symbol

    def _hide_token(self, match: re.Match[str]) -> str:
        token = match[0]
        if token in self._public_names or PUBLIC_URL.fullmatch(token):
            return token
        is_in_a_path = match.string[: match.start()].endswith(("/", "\\"))
        if "://" in token or (is_in_a_path and IP_ADDRESS.fullmatch(token)):
            return self._choose_alias(token)
        shown = ""
        pieces = re.findall(rf"([\W_]*)({WORD})?", token)  # each word, after its separator
        for is_common, run in groupby(pieces, lambda piece: self._is_common(piece[1])):
            (gap, first), *rest = run
            words = first + "".join(map("".join, rest))  # acme-labs is one name
            shown += gap + (words if is_common else self._choose_alias(words))
        return shown

    def _is_common(self, word: str) -> bool:
        word = word.lower()
        stem = word.rstrip("0123456789")  # lib64, x86 and cu126 are common, and c123 is somebody
        is_numbered = stem in self._words and len(word) - len(stem) <= (3 if stem[1:] else 2)
        is_ours = not word or word in self._words or word in self._aliases.values()
        return is_numbered or is_ours or bool(VERSION.fullmatch(word))

    def _choose_alias(self, name: str) -> str:
        key = re.sub(r"[\W_]+", "", name.lower())
        return self._aliases.setdefault(key, f"name{len(self._aliases) + 1}")

    def _choose_alias_for(self, match: re.Match[str]) -> str:
        return self._choose_alias(match[0])


def _is_from_an_index(target: Target, distribution: Distribution) -> bool:
    """Return whether an installer has put a distribution into the environment from an index."""
    real, metadata = target.fs.real, metadata_of(target)
    prefixes = tuple(os.path.join(real(prefix), "") for prefix in target.interpreter.prefixes)
    if not real(distribution.site).startswith(prefixes):
        return False
    if metadata.is_from_conda(distribution):  # whose direct_url.json names the build directory
        return True
    # PyPI refuses a local version, such as 1.0+acme. Those of PyTorch's indexes name the build.
    if not re.fullmatch(r"(cpu|cu\d+)?", distribution.version.partition("+")[2]):
        return False
    is_a_wheel = distribution.dist_info.endswith(".dist-info")
    return is_a_wheel and not metadata.read(distribution, "direct_url.json")


def _list_names(target: Target, distribution: Distribution) -> Iterator[str]:
    """Yield a distribution's name, its version, and each part of the paths of its binaries."""
    yield from (distribution.name, distribution.version, *metadata_of(target).modules(distribution))
    for entry in metadata_of(target).record(distribution, *BINARY_SUFFIXES) or ():
        yield from entry.file.split("/")
