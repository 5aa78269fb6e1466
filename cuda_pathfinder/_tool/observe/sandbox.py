"""Calls functions in a child Python, where they may crash or hang, each under a time limit.

`child` is the other end, and says which functions can be called.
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
from pathlib import Path
from typing import IO, Any

from cuda_pathfinder._errors import PathfinderError
from cuda_pathfinder._load import Loader
from cuda_pathfinder._model import LoaderPaths
from cuda_pathfinder._target import Target

from .child import GREETING, facts

OUR_DIRECTORY = str(Path(__file__).parents[2])
NO_BYTECODE = "PYTHONDONTWRITEBYTECODE"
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
    """A ChildError means that a call in a child has failed. Its message is one line.

    `kind` is the name of the exception's class, or "Crashed", "Died" or "Hung" if the process has
    ended. `text` is the exception's own message, and `code` the status of a CUDA call.
    """

    def __init__(self, kind: str, text: str, is_ours: bool = True, code: int | None = None) -> None:
        line = text.strip().partition("\n")[0]
        super().__init__(line if is_ours else f"{kind}: {line}")
        self.kind, self.text, self.code = kind, text, code


class Sandbox:
    """A Sandbox keeps a child Python, which starts at the first call and writes no bytecode.

    A child that dies is replaced at the next call, and the new one repeats the `preamble`.
    """

    def __init__(
        self, python: Callable[[], str], environ: Mapping[str, str], timeout: float
    ) -> None:
        self.preamble: list[Call] = []
        self.timeout = timeout
        self._python = python
        self._environ = environ
        self._child: Child | None = None
        self._is_closed = False

    @classmethod
    def like(cls, target: Target, timeout: float) -> Sandbox:
        """Return a sandbox with the Python of a Target, and its variables, sys.path and hooks."""
        python = target.interpreter
        sandbox = cls(python.command, target.environ, timeout)
        path = [entry for entry in python.path if isinstance(entry, str)]
        sandbox.preamble.append((facts.set_path, path))
        if python.has_hooks:
            sandbox.preamble.append((facts.activate, os.path.dirname(OUR_DIRECTORY)))
        return sandbox

    def call(self, function: Callable[..., object], *arguments: object) -> Any:
        """Return what a function gives in the child, by way of JSON, or raise ChildError."""
        return self.start().call((function, *arguments), self.timeout)

    def start(self) -> Child:
        """Return the child, which is started now unless it is running."""
        if self._is_closed:  # by an interrupt
            raise ChildError("Died", "it was not run")
        if self._child is None or not self._child.is_alive:
            self._child = Child(self._python(), self._environ)
            weakref.finalize(self, self._child.kill)
            for call in self.preamble:
                self._child.call(call, self.timeout)
        return self._child

    def rest(self) -> None:
        """End the child, to give its memory back. The next call starts another."""
        if self._child:
            self._child.kill()

    def close(self) -> None:
        """End the child, and start no other."""
        self._is_closed = True
        self.rest()


class SandboxLoader(Loader):
    """A SandboxLoader loads libraries into a child, so that a Finder here can choose for it."""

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
        return self._call(facts.ask_library, _name_of(question), handle)


class Child:
    """A Child is one process that runs `_child.answer_calls`."""

    def __init__(self, python: str, environ: Mapping[str, str]) -> None:
        self.is_alive = True
        self.has_greeted = False
        self.noise = ""  # the first line that it printed on stdout as it started
        self.last_words = ""  # its last line on stderr
        self._turn = threading.Lock()  # an answer must go to the thread that asked
        # A shell that is given this in place of a Python finds no command in it.
        command = [python, "-B", "-c", f"exec({START!r})", OUR_DIRECTORY]
        pipe, variables = subprocess.PIPE, {**environ, NO_BYTECODE: "1"}
        self._process: Any = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=variables, bufsize=0
        )
        self._answers: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self._read_stdout, daemon=True).start()
        self._listener = threading.Thread(target=self._read_stderr, daemon=True)
        self._listener.start()

    def call(self, call: Call, timeout: float) -> Any:
        """Return what a function gives in this process, or raise ChildError."""
        function, *arguments = call
        question = json.dumps([_name_of(function), *arguments]).encode() + b"\n"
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
        """End the process."""
        self.is_alive = False
        self._process.kill()
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):  # one that is stuck in the kernel would never end
            self._process.wait(5)

    def _explain_end(self, timeout: float) -> ChildError:
        status = self._process.wait(timeout)
        self._listener.join(1)
        self.kill()
        last_words = f" ({self.last_words})" if self.last_words else ""
        return ChildError(
            "Crashed" if status < 0 else "Died", _describe_status(status) + last_words
        )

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


def _name_of(function: Callable[..., object]) -> str:
    return f"{function.__module__.partition('.')[2]}:{function.__name__}"


def _read_short_lines(stream: IO[bytes]) -> Iterator[str]:
    """Yield the start of each line, and keep little in memory even if a line never ends."""
    while line := stream.readline(1 << 16):
        yield line.decode(errors="replace").strip()[:200]


def _describe_status(status: int) -> str:
    with suppress(ValueError):
        if status < 0:
            return f"it crashed with {signal.Signals(-status).name}"
    return f"it ended the process with status {status if status < 256 else hex(status)}"
