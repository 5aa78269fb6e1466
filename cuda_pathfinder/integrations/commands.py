"""What a command comes down to, through launchers, shell scripts and makefiles.

Nothing is run and no shell syntax is parsed. Each word that names a program counts as one that
may be started, and a wrong guess costs only a link that nobody follows.
"""

from __future__ import annotations

import os

from .._catalog import library_of
from .._system import answers_in_time
from .._target.filesystem import FileSystem
from .programs.elf_tables import library_names
from .programs.quick_check import QuickCheck, may_be_cuda

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

# Programs that start the commands in their arguments.
LAUNCHERS = (
    "ash", "bash", "chrt", "compute-sanitizer", "cuda-gdb", "dash", "env", "gdb", "gmake", "ionice",
    "ksh", "make", "mpiexec", "mpirun", "ncu", "nice", "nohup", "nsys", "numactl", "perf", "setsid",
    "sh", "srun", "stdbuf", "strace", "taskset", "time", "timeout", "valgrind", "xargs", "zsh",
)  # fmt: skip
MAKES, MAKEFILES = ("make", "gmake"), ("GNUmakefile", "makefile", "Makefile")
SCRIPT_ENDINGS = (".sh", ".bash", ".zsh", ".mk", ".sbatch", ".slurm", *MAKEFILES)
SYSTEM_DIRECTORIES = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/")
SEPARATORS = str.maketrans(dict.fromkeys("\"'`;&|<>()[]=:,@", " ") | dict.fromkeys("{}", ""))
LONGEST_SCRIPT, MOST_WORDS, MOST_DIRECTORIES = 1 << 16, 2000, 16

# A program may start thousands of children, so these answers are kept.
_reachable: set[str] = set()  # the directories of PATH that have answered
_names_cuda: dict[object, bool] = {}  # by a program's path and stamp


class ChildCommand:
    """A ChildCommand lists the programs that arguments may start, and what its scripts change."""

    def __init__(self, arguments: Sequence[str], environ: Mapping[str, str], cwd: str) -> None:
        self.environ = environ
        self.cwd = cwd
        self.natives: list[str] = []
        self.pythons: list[str] = []  # the interpreters
        self.python_files: list[str] = []
        self.sonames: list[str] = []  # of the CUDA libraries that its text names
        self.source_directories: list[str] = []  # what it puts on PYTHONPATH
        self.has_script = False
        self.drops_hooks = False  # it may start a Python without our entry of PYTHONPATH
        self.appends_to_loader_path = False  # so that our links would come before its own copies
        self._fs = FileSystem()
        self._path = environ.get("PATH", os.defpath).split(os.pathsep)
        self._directories = [cwd]  # where a relative path may start
        self._seen: set[str] = set()
        self._is_impatient = False
        program = self._locate(arguments[0])
        self._is_impatient = True  # the command itself would not look further along PATH
        self._visit(program)
        is_launcher = os.path.basename(program) in LAUNCHERS and len(arguments) > 1
        self._starts_others = is_launcher or self.has_script
        if self._starts_others:
            self._read_text(" ".join(arguments[1:]))

    def may_need_links(self) -> bool:
        """Return False if a quick check shows that a loader path would change nothing."""
        library_path = self.environ.get("LD_LIBRARY_PATH", "")
        check = QuickCheck(library_path)
        if self.drops_hooks or self.sonames or (check.is_driver_suspect and self._starts_others):
            return True
        directories = [*library_path.split(":"), "/usr/local/lib"]
        for path in map(self._fs.real, self.natives):
            if check.may_use_cuda(path, directories):
                return True
            is_the_systems = path.startswith(SYSTEM_DIRECTORIES)
            if not is_the_systems and (check.is_driver_suspect or self._has_cuda_name(path)):
                return True
        return False

    def _has_cuda_name(self, path: str) -> bool:
        """Return whether a program holds, as text, a library name that may be CUDA's."""
        key = path, self._fs.stamp(path)
        if key not in _names_cuda:
            names = self._fs.parse(path, library_names)
            _names_cuda[key] = isinstance(names, list) and any(map(may_be_cuda, names))
        return _names_cuda[key]

    def _locate(self, word: str) -> str:
        """Return the executable file that a word names as a command, or ""."""
        for directory in self._directories if os.path.dirname(word) else self._path:
            path = os.path.normpath(os.path.join(self.cwd, directory, word))
            if self._is_reachable(directory) and self._is_executable(path):
                return path
        return ""

    def _is_reachable(self, directory: str) -> bool:
        if self._is_impatient and directory not in _reachable and not answers_in_time(directory):
            return False
        _reachable.add(directory)
        return True

    def _is_executable(self, path: str) -> bool:
        return self._fs.is_file(path) and self._fs.allows(path, os.X_OK)

    def _visit(self, path: str) -> None:
        """Note a program or a script, and read on in a script."""
        if not path or path in self._seen:
            return
        self._seen.add(path)
        name, head = os.path.basename(path), self._fs.text(path, 256)
        first_line = head.partition("\n")[0] if head.startswith("#!") else ""
        if _is_python(name):
            self.pythons.append(path)
        elif head.startswith(("\x7fELF", "MZ")):
            self.natives.append(path)
            if name in MAKES:
                self._read_text(" ".join(MAKEFILES))
        elif "python" in first_line or name.endswith(".py"):
            self.python_files.append(path)
            words = [word for word in first_line[2:].split() if _is_python(os.path.basename(word))]
            self.pythons += filter(None, map(self._locate, words))
        elif "\0" not in head and not path.startswith(SYSTEM_DIRECTORIES):
            self.has_script = True
            self._add_directory(os.path.dirname(path))
            self._read_text(self._fs.text(path, LONGEST_SCRIPT))

    def _add_directory(self, path: str) -> None:
        if path not in self._directories and len(self._directories) < MOST_DIRECTORIES:
            self._directories.append(path)

    def _read_text(self, text: str) -> None:
        for line in text.splitlines():
            if line.lstrip().startswith("#"):
                continue
            words = [self._expand(word) for word in line.translate(SEPARATORS).split()]
            self.appends_to_loader_path |= _appends_to_loader_path(line)
            self.drops_hooks |= _replaces_python_path(line) or turns_off_hooks(words)
            for word in words:
                self._read_word(word, "PYTHONPATH" in line, has_rpath="rpath" in text)

    def _expand(self, word: str) -> str:
        """Fill in a variable at the start of a path. An unknown one may be any known directory."""
        variable, slash, rest = word.partition("/")
        if variable.startswith("$"):
            return self.environ.get(variable[1:], "." if slash else "") + slash + rest
        return word

    def _read_word(self, word: str, is_on_python_path: bool, has_rpath: bool) -> None:
        if not word or word in self._seen or len(self._seen) > MOST_WORDS:
            return
        if not has_rpath:  # which would lead a program that is yet to be built to its own copy
            self.sonames += _list_sonames(word)
        if word.startswith("-"):
            return
        self._visit(self._locate(word))
        # "$(dirname $0)/app" has become "/app".
        paths = [os.path.join(each, word.lstrip("/")) for each in self._directories]
        for path in map(os.path.normpath, [os.path.join(self.cwd, word), *paths]):
            if self._fs.is_directory(path):
                self._add_directory(path)
                self._read_makefiles(path)
                if is_on_python_path:
                    self.source_directories.append(path)
            elif os.path.basename(path) == "activate" and self._fs.is_file(path):
                self.pythons.append(os.path.join(os.path.dirname(path), "python"))
            elif self._is_executable(path) or self._is_source(path):
                self._visit(path)
        self._seen.add(word)

    def _read_makefiles(self, directory: str) -> None:
        if any(os.path.basename(each) in MAKES for each in self.natives):
            for path in filter(self._fs.is_file, (f"{directory}/{name}" for name in MAKEFILES)):
                self._visit(path)

    def _is_source(self, path: str) -> bool:
        return path.endswith((*SCRIPT_ENDINGS, ".py")) and self._fs.is_file(path)

    def list_python_sonames(self) -> list[str]:
        """Return the CUDA libraries that its Python files name, as for `ctypes.CDLL`."""
        text = " ".join(self._fs.text(path, LONGEST_SCRIPT) for path in self.python_files)
        words = [word for word in text.translate(SEPARATORS).split() if word.startswith("lib")]
        return [soname for word in words for soname in _list_sonames(word)]


def _is_python(name: str) -> bool:
    """Return whether a file name is that of an interpreter, such as python3.13t."""
    return name.removesuffix(".exe").removesuffix("t").rstrip("0123456789.") == "python"


def _list_sonames(word: str) -> list[str]:
    """Return the sonames that a word such as libcublas.so.12 or -lcublas may stand for."""
    name = f"lib{word[2:]}.so" if word.startswith("-l") else os.path.basename(word)
    artifact = library_of(name, windows=False)
    if not artifact or artifact.is_part_of_driver:
        return []
    return artifact.sonames if name.endswith(".so") else [name]


def turns_off_hooks(words: Sequence[str]) -> bool:
    """Return whether some words start a Python with -E, -I or -S, which ignores our hooks."""
    is_for_python = False
    for word in words:
        is_flags = is_for_python and word.startswith("-") and set(word) <= set("-bBdiOPqsuvxEIS")
        if is_flags and set(word) & set("EIS"):
            return True
        is_for_python = is_flags or _is_python(os.path.basename(word))
    return False


def _replaces_python_path(line: str) -> bool:
    return "PYTHONPATH" in line and not any(f"{sign}PYTHONPATH" in line for sign in "${(")


def _appends_to_loader_path(line: str) -> bool:
    plain = line.translate(str.maketrans("", "", "\"'{}()")).replace(":+", " ").replace(":-", " ")
    return "LD_LIBRARY_PATH=$LD_LIBRARY_PATH" in plain.replace("$$", "$").replace(" := ", "=")
