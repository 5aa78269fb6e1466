"""A job object, by which Windows ends a tree of processes when the process that owns it ends."""

from __future__ import annotations

import ctypes
import struct
import subprocess
from typing import Any, cast

CREATE_SUSPENDED = 0x4
EXTENDED_LIMITS = 9  # JobObjectExtendedLimitInformation
KILL_ON_JOB_CLOSE = 0x2000


class Job:
    """The processes that were started through it, and all that those start."""

    def __init__(self) -> None:
        self._libraries: Any = ctypes.LibraryLoader(vars(ctypes)["WinDLL"])
        self._kernel = self._libraries.kernel32
        self._handle = ctypes.c_void_p(self._kernel.CreateJobObjectW(None, None))
        self._set_limits(KILL_ON_JOB_CLOSE)

    def start(self, command: list[str], **options: Any) -> subprocess.Popen[bytes]:
        """Start a process, which cannot start another before it is in the job."""
        process: Any = subprocess.Popen(command, creationflags=CREATE_SUSPENDED, **options)
        handle = ctypes.c_void_p(process._handle)
        self._kernel.AssignProcessToJobObject(self._handle, handle)
        self._libraries.ntdll.NtResumeProcess(handle)
        return cast("subprocess.Popen[bytes]", process)

    def kill(self) -> None:
        """End all the processes."""
        self._kernel.TerminateJobObject(self._handle, 1)

    def release(self) -> None:
        """Give the job up, and leave its processes running."""
        self._set_limits(0)
        self._kernel.CloseHandle(self._handle)

    def _set_limits(self, flags: int) -> None:
        limits = struct.pack("16xI124x", flags)  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
        self._kernel.SetInformationJobObject(self._handle, EXTENDED_LIMITS, limits, len(limits))
