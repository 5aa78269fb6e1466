"""Passes a watched command's error output and signals on, as if we were not in between."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

from .errors import ErrorReader

if sys.platform != "win32":
    import fcntl
    import termios
    import tty

STDOUT, STDERR = 1, 2
CHUNK_SIZE = 1 << 16
READS_AFTER_THE_END = 64  # more than it takes to empty a pipe or a terminal
COPY_STDIN = "import os\nwhile data := os.read(0, 65536): os.write(1, data)"
FORWARDED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")


class OutputRelay:
    """Copies to our stderr what is written to `writer`, and reads the errors in it.

    Where our stderr is a terminal, `writer` is one too.
    """

    def __init__(self) -> None:
        self._errors = ErrorReader()
        self._has_ended = False
        if sys.platform != "win32" and os.isatty(STDERR):
            self._reader, self.writer = os.openpty()
            tty.setraw(self.writer)  # the real terminal translates the line ends
            self.copy_window_size()
        else:
            self._reader, self.writer = os.pipe()
        self._thread = threading.Thread(target=self._copy, daemon=True)
        self._thread.start()

    def copy_window_size(self) -> None:
        """Give the command's terminal the size that ours has now."""
        if sys.platform != "win32" and os.isatty(self._reader):
            with suppress(OSError):
                size = fcntl.ioctl(STDERR, termios.TIOCGWINSZ, bytes(8))
                fcntl.ioctl(self._reader, termios.TIOCSWINSZ, size)

    def finish(self) -> ErrorReader:
        """Copy the rest of the output of a command that has ended, and return its reader."""
        self._has_ended = True
        self._thread.join(2 if sys.platform == "win32" else None)  # there, a read may never end
        return self._errors

    def _copy(self) -> None:
        # After an error the command finds its stderr broken, as it would have without us.
        with open(self._reader, "rb", 0) as source, suppress(OSError):
            reads_left = READS_AFTER_THE_END
            while reads_left:
                reads_left -= self._has_ended
                timeout = 0 if self._has_ended else 0.1
                if sys.platform == "win32" or select.select([source], [], [], timeout)[0]:
                    if not (data := source.read(CHUNK_SIZE)):
                        return
                    self._errors.feed(data)
                    _write_all(data)
            # The command has left a process in the background, which must be able to go on writing.
            _start_copier(stdin=source, stdout=STDERR, start_new_session=True)


class SignalRelay:
    """Gives a process each signal that was sent to us alone.

    A terminal's Ctrl-C goes to our whole process group, and the command must not get it twice: the
    second would interrupt its clean-up. So an idle process in our group serves as a witness. If a
    signal has ended the witness, the command has had that signal too.
    """

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch  # where the witness leaves its core file after a SIGQUIT
        self._pending: list[int] = []
        self._last = 0
        self._handlers: dict[int, Any] = {}
        self._witness = _start_copier(stdin=subprocess.PIPE, cwd=self._scratch)
        numbers = [getattr(signal, name) for name in FORWARDED if hasattr(signal, name)]
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            # The command inherits that a signal is ignored, as under nohup.
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                self._handlers[number] = signal.signal(number, self._note)

    def forward(self, process: subprocess.Popen[bytes]) -> None:
        """Pass on the signals that have come since the last call."""
        if not self._pending or sys.platform == "win32":  # its console tells every process
            return
        try:
            self._witness.wait(0.3)
            self._witness.communicate()
            self._witness = _start_copier(stdin=subprocess.PIPE, cwd=self._scratch)
        except subprocess.TimeoutExpired:
            for number in self._pending:
                process.send_signal(number)
        self._pending.clear()

    def close(self) -> None:
        """Let signals act on this process again, and tell our caller's handler of the last one."""
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        with self._witness:
            self._witness.kill()
        handler = self._handlers.get(self._last)
        if callable(handler) and handler is not signal.default_int_handler:
            handler(self._last, None)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self._last = number
        self._pending.append(number)


def _write_all(data: bytes) -> None:
    while data:
        try:
            data = data[os.write(STDERR, data) :]
        except BlockingIOError:  # another process has made our stderr non-blocking
            select.select([], [STDERR], [])


def _start_copier(**options: Any) -> subprocess.Popen[bytes]:
    """Start a process that copies its stdin to its stdout."""
    command = [sys.executable, "-I", "-S", "-c", COPY_STDIN]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL, **options)
