"""Calls functions in a child Python, where they may crash or hang, each under a time limit.

`child` is the other end, and says which functions can be called. It runs in a scratch directory,
since a package may write files as it is imported.
"""

from __future__ import annotations

import io
import json
import os
import queue
import signal
import subprocess
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from subprocess import PIPE
from typing import Any

from cuda_pathfinder._errors import PathfinderError
from cuda_pathfinder._load import Loader
from cuda_pathfinder._model import LoaderPaths
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.filesystem import absolute
from cuda_pathfinder._tool.scratch import Scratch, anchor_search_paths

from ..redaction import shorten
from .child import ALIAS, BOOTSTRAP, OUR_DIRECTORY, facts
from .child.calls import GREETING
from .child.working_directory import enter_scratch
from .recorder import Recorder

# Any Python can read this. It takes the current directory off sys.path before it imports anything.
START = f"""\
import sys
if sys.version_info < (3, 8):
    sys.exit("it is Python %d.%d, and only 3.8 or newer can be examined" % sys.version_info[:2])
sys.path[:] = filter(None, sys.path)
exec(sys.argv.pop())
from {ALIAS}._tool.observe.child.calls import answer_calls
answer_calls()
"""
LONGEST_QUOTE = 200
# The result of a step. One that failed has `error`, a `type` such as "Crashed", and a CUDA `code`.
Answer = dict[str, Any]


class ChildError(PathfinderError):
    """A call in a child has failed. The message is one line.

    `kind` is the name of the exception's class, or "Crashed", "Died" or "Hung" if the process has
    ended. `text` is the exception's own message. `code` is the status of a CUDA call, and `module`
    the one that an ImportError names.
    """

    def __init__(
        self, kind: str, line: str, text: str = "", code: int | None = None, module: str = ""
    ) -> None:
        super().__init__(line)
        self.kind, self.text, self.code, self.module = kind, text, code, module


class Sandbox:
    """A child Python, which starts at the first call and writes no bytecode.

    A child that dies is replaced at the next call, and the new one repeats the `preamble`.
    """

    def __init__(
        self, python: Callable[[], str], environ: Mapping[str, str], timeout: float
    ) -> None:
        self.preamble: list[tuple[Any, ...]] = []  # each is a function, and then its arguments
        self.timeout = timeout
        self.changes: dict[str, str] = {}  # how the child's variables differ from those given
        self.noise: str | None = None  # what it printed before its greeting; None if it gave none
        self.status = 0  # that of the last child which has ended by itself
        self._python, self._environ = python, environ
        self._process: Any = None  # while it runs
        self._answers: queue.Queue[bytes] = queue.Queue()
        self._recorder: Recorder | None = None
        self._is_closed = False
        self._lock = threading.RLock()  # another thread may close it while a child starts
        self._turn = threading.RLock()  # an answer must go to the thread that asked

    @classmethod
    def like(cls, target: Target, timeout: float) -> Sandbox:
        """Return a sandbox with the Python of a Target, and its variables, sys.path and hooks."""
        python = target.interpreter
        sandbox = cls(python.command, target.environ, timeout)
        path = [absolute(entry or os.curdir) for entry in python.path if isinstance(entry, str)]
        sandbox.preamble.append((facts.set_path, path))
        if python.has_hooks:
            sandbox.preamble.append((facts.activate, os.path.dirname(OUR_DIRECTORY)))
        return sandbox

    @cached_property
    def scratch(self) -> Scratch:
        """Return the scratch directory of its children, which is made at the first use."""
        scratch = Scratch()
        weakref.finalize(self, scratch.close)
        return scratch

    def record(self) -> Recorder:
        """Return what records the loads of its children. Call this before the first one starts."""
        with self._lock:
            self._recorder = self._recorder or Recorder(self.scratch.path / "logs")
            return self._recorder

    def call(self, function: Callable[..., object], *arguments: object) -> Any:
        """Return what a function gives in the child, by way of JSON, or raise ChildError."""
        question = json.dumps([_get_name(function), *arguments]).encode() + b"\n"
        with self._turn:
            process = self.start()
            with suppress(OSError, ValueError):  # it is dead already, which the reader will tell
                process.stdin.write(question)
            try:
                if not (line := self._answers.get(timeout=self.timeout)):
                    raise self._explain_end(process)
            except (queue.Empty, subprocess.TimeoutExpired):
                self.end_child()
                raise ChildError("Hung", f"it hung for {self.timeout:g} seconds") from None
        answer = json.loads(line)
        if "error" in answer:
            raise ChildError(**answer["error"])
        return answer["result"]

    def attempt(self, function: Callable[..., object], *arguments: object) -> Answer:
        """Return the answer that a function gives in the child, or the answer of its failure."""
        try:
            return self.call(function, *arguments) or {}
        except ChildError as error:
            return describe_failure(error)

    def start(self) -> Any:
        """Return the child's process, which is started now unless it is running."""
        with self._lock:
            if self._is_closed:  # by an interrupt
                raise ChildError("Died", "it was not run")
            if self._process:
                return self._process
            process = self._process = self._start_process()
        # It starts in the user's directory, by which a launcher such as pyenv's chooses the Python.
        self.call(enter_scratch, str(self.scratch.work), absolute(os.curdir))
        for call in self.preamble:
            self.call(*call)
        return process

    def end_child(self) -> None:
        """End the child and all that it has started. The next call starts another."""
        with self._lock:
            if process := self._process:
                self._process = None
                self.scratch.kill()
                process.stdin.close()

    def close(self) -> None:
        """End the child, start no other, and remove the scratch directory."""
        with self._lock:
            self._is_closed = True
            self.end_child()
            if "scratch" in vars(self):
                self.scratch.close()

    def _start_process(self) -> Any:
        self.changes = anchor_search_paths(self._environ) | self.scratch.marker
        self.changes |= {"PYTHONDONTWRITEBYTECODE": "1", "PWD": str(self.scratch.work)}
        if self._recorder:
            self.changes |= self._recorder.make_variables({**self._environ, **self.changes})
        # A shell that is given this in place of a Python finds no command in it.
        command = [self._python(), "-B", "-c", f"exec({START!r})", BOOTSTRAP]
        environ, pipes = {**self._environ, **self.changes}, {"stdin": PIPE, "stdout": PIPE}
        with (self.scratch.path / "log").open("wb") as log:
            process = self.scratch.start(
                command, environ, stderr=log, bufsize=0, start_new_session=True, **pipes
            )
        self._answers = queue.Queue()
        arguments = process.stdout, self._answers
        threading.Thread(target=self._read_answers, args=arguments, daemon=True).start()
        return process

    def _read_answers(self, stdout: Any, answers: queue.Queue[bytes]) -> None:
        """Queue the lines that follow the greeting, and then an empty one for the end."""
        noise = ""
        with io.BufferedReader(stdout) as stream:
            while line := stream.readline(1 << 16):  # a line of noise may never end
                if (text := line.decode(errors="replace").strip()) == GREETING:
                    self.noise = noise
                    break
                noise = noise or shorten(text, LONGEST_QUOTE)
            for answer in stream:
                answers.put(answer)
        answers.put(b"")

    def _explain_end(self, process: Any) -> ChildError:
        """Return the error for a child that has ended by itself, with its last line on stderr."""
        self.status = status = process.wait(self.timeout)
        self.end_child()
        text = f"it ended the process with status {status if status < 256 else hex(status)}"
        with suppress(ValueError):  # the status is no signal
            text = f"it crashed with {signal.Signals(-status).name}"
        if line := self.scratch.read_end("log").strip().rpartition("\n")[2].strip():
            text += f" ({shorten(line, LONGEST_QUOTE)})"
        return ChildError("Crashed" if status < 0 else "Died", text)


class SandboxLoader(Loader):
    """Loads libraries into a child, so that a Finder here can choose for it."""

    def __init__(self, sandbox: Sandbox, paths: LoaderPaths) -> None:
        self.paths = paths
        self._call = sandbox.call

    def mapped(self) -> list[str]:
        return list(self._call(facts.call_loader, "mapped", {}))

    def open(self, path: str, *, deep: bool = False, only_if_loaded: bool = False) -> int:
        options = {"deep": deep, "only_if_loaded": only_if_loaded}
        try:
            return int(self._call(facts.call_loader, "open", options, path))
        except ChildError as error:
            if error.kind.endswith("Error"):  # the loader has refused it, and the child lives
                raise OSError(error.text) from None
            raise

    def symbol(self, handle: int, name: str) -> int | None:
        address: int | None = self._call(facts.call_loader, "symbol", {}, handle, name)
        return address

    def ask(self, question: Callable[..., Any], handle: int) -> Any:
        return self._call(facts.ask_library, _get_name(question), handle)


def describe_failure(error: Exception) -> Answer:
    """Return the answer of a step that has raised an exception."""
    line = str(error).partition("\n")[0]
    if isinstance(error, ChildError):
        return {"error": line, "type": error.kind, "code": error.code, "module": error.module}
    return {"error": line, "type": type(error).__name__, "code": None}


def _get_name(function: Callable[..., object]) -> str:
    return f"{function.__module__.partition('.')[2]}:{function.__name__}"
