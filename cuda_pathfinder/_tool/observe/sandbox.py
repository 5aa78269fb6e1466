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
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import IO, Any

from cuda_pathfinder._errors import PathfinderError
from cuda_pathfinder._load import Loader
from cuda_pathfinder._model import LoaderPaths
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.filesystem import absolute

from .child import GREETING, facts
from .child.working_directory import enter_scratch
from .recorder import OUR_DIRECTORY, Recorder
from .scratch import Scratch, anchor_search_paths

# Any Python can read this. It takes the current directory off sys.path before it imports anything,
# and our hooks let a module pass whose name starts as ours does.
START = """\
import sys
if sys.version_info < (3, 8):
    sys.exit("it is Python %d.%d, and only 3.8 or newer can be examined" % sys.version_info[:2])
sys.path[:] = filter(None, sys.path)
package = sys.modules["cuda_pathfinder_in_a_child"] = type(sys)("cuda_pathfinder_in_a_child")
package.__path__ = [sys.argv.pop()]
from cuda_pathfinder_in_a_child._tool.observe.child import answer_calls
answer_calls()
"""
Call = tuple[Any, ...]  # a function, and then its arguments


class ChildError(PathfinderError):
    """A call in a child has failed. The message is one line.

    `kind` is the name of the exception's class, or "Crashed", "Died" or "Hung" if the process has
    ended. `text` is the exception's own message. `code` is the status of a CUDA call.
    """

    def __init__(self, kind: str, text: str, is_ours: bool = True, code: int | None = None) -> None:
        line = text.strip().partition("\n")[0]
        super().__init__(line if is_ours else f"{kind}: {line}")
        self.kind, self.text, self.code = kind, text, code


class Sandbox:
    """A child Python, which starts at the first call and writes no bytecode.

    A child that dies is replaced at the next call, and the new one repeats the `preamble`.
    """

    def __init__(
        self, python: Callable[[], str], environ: Mapping[str, str], timeout: float
    ) -> None:
        self.preamble: list[Call] = []
        self.timeout = timeout
        self.changes: dict[str, str] = {}  # how the child's variables differ from those given
        self._python = python
        self._environ = environ
        self.child: Child | None = None  # the latest, which may have died
        self._recorder: Recorder | None = None
        self._is_closed = False
        self._lock = threading.RLock()  # another thread may close it while a child starts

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
        return self.start().call((function, *arguments), self.timeout)

    def start(self) -> Child:
        """Return the child, which is started now unless it is running."""
        with self._lock:
            if self._is_closed:  # by an interrupt
                raise ChildError("Died", "it was not run")
            if self.child and self.child.is_alive:
                return self.child
            self.changes = anchor_search_paths(self._environ) | self.scratch.marker
            self.changes["PYTHONDONTWRITEBYTECODE"] = "1"
            if self._recorder:
                self.changes |= self._recorder.make_variables({**self._environ, **self.changes})
            environ = {**self._environ, **self.changes}
            child = self.child = Child(self._python(), environ, self.scratch)
        # It starts in the user's directory, by which a launcher such as pyenv's chooses the Python.
        child.call((enter_scratch, str(self.scratch.work), absolute(os.curdir)), self.timeout)
        for call in self.preamble:
            child.call(call, self.timeout)
        return child

    def rest(self) -> None:
        """End the child, to give its memory back. The next call starts another."""
        with self._lock:
            if self.child:
                self.child.kill()

    def close(self) -> None:
        """End the child, start no other, and remove the scratch directory."""
        with self._lock:
            self._is_closed = True
            self.rest()
            if self.child or self._recorder:
                self.scratch.close()


class SandboxLoader(Loader):
    """Loads libraries into a child, so that a Finder here can choose for it."""

    def __init__(self, sandbox: Sandbox, paths: LoaderPaths) -> None:
        self.paths = paths
        self._call = sandbox.call

    def mapped(self) -> list[str]:
        return list(self._call(facts.list_mapped))

    def open(self, path: str, *, deep: bool = False, only_if_loaded: bool = False) -> int:
        try:
            return int(self._call(facts.open_library, path, deep, only_if_loaded))
        except ChildError as error:
            if error.kind.endswith("Error"):  # the loader has refused it, and the child lives
                raise OSError(error.text) from None
            raise

    def symbol(self, handle: int, name: str) -> int | None:
        address: int | None = self._call(facts.find_symbol, handle, name)
        return address

    def ask(self, question: Callable[..., Any], handle: int) -> Any:
        return self._call(facts.ask_library, _get_name(question), handle)


class Child:
    """One process that runs `child.answer_calls`."""

    def __init__(self, python: str, environ: Mapping[str, str], scratch: Scratch) -> None:
        self._scratch = scratch
        self.is_alive = True
        self.has_greeted = False
        self.status: int | None = None  # once it has ended by itself
        self.noise = ""  # the first line that it printed on stdout as it started
        self.last_words = ""  # its last line on stderr
        self._turn = threading.Lock()  # an answer must go to the thread that asked
        # A shell that is given this in place of a Python finds no command in it.
        command = [python, "-B", "-c", f"exec({START!r})", OUR_DIRECTORY]
        pipe = subprocess.PIPE
        self._process: Any = scratch.start(
            command,
            environ,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            bufsize=0,
            start_new_session=True,
        )
        self._answers: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self._read_stdout, daemon=True).start()
        self._listener = threading.Thread(target=self._read_stderr, daemon=True)
        self._listener.start()

    def call(self, call: Call, timeout: float) -> Any:
        """Return what a function gives in this process, or raise ChildError."""
        function, *arguments = call
        question = json.dumps([_get_name(function), *arguments]).encode() + b"\n"
        with self._turn:
            with suppress(OSError, ValueError):  # it is dead already, which the reader will tell
                self._process.stdin.write(question)
            try:
                if not (line := self._answers.get(timeout=timeout)):
                    raise self._explain_end(timeout)
            except (queue.Empty, subprocess.TimeoutExpired):
                self.kill()
                raise ChildError("Hung", f"it hung for {timeout:g} seconds") from None
        answer = json.loads(line)
        if "error" in answer:
            raise ChildError(*answer["error"])
        return answer["result"]

    def kill(self) -> None:
        """End the process, and all that it has started."""
        if self.is_alive:
            self.is_alive = False
            self._scratch.kill()
            self._process.stdin.close()

    def _explain_end(self, timeout: float) -> ChildError:
        self.status = status = self._process.wait(timeout)
        self._listener.join(1)
        self.kill()
        last_words = f" ({self.last_words})" if self.last_words else ""
        kind = "Crashed" if status < 0 else "Died"
        return ChildError(kind, _describe_status(status) + last_words)

    def _read_stdout(self) -> None:
        with io.BufferedReader(self._process.stdout) as stream:
            for line in _read_short_lines(stream):
                if line == GREETING:
                    self.has_greeted = True
                    break
                self.noise = self.noise or line
            for answer in stream:
                self._answers.put(answer)
        self._answers.put(b"")

    def _read_stderr(self) -> None:
        with io.BufferedReader(self._process.stderr) as stream:
            for line in _read_short_lines(stream):
                self.last_words = line or self.last_words


def _get_name(function: Callable[..., object]) -> str:
    return f"{function.__module__.partition('.')[2]}:{function.__name__}"


def _read_short_lines(stream: IO[bytes]) -> Iterator[str]:
    """Yield the start of each line, and keep little in memory even if a line never ends."""
    while line := stream.readline(1 << 16):
        yield line.decode(errors="replace").strip()[:200]


def _describe_status(status: int) -> str:
    """Return words for how a process has ended."""
    with suppress(ValueError):
        if status < 0:
            return f"it crashed with {signal.Signals(-status).name}"
    return f"it ended the process with status {status if status < 256 else hex(status)}"
