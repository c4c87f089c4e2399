"""What Windows does with other calls than the rest. Nothing here is called on another system."""

import ctypes
import sys
from ctypes import wintypes
from pathlib import Path

assert sys.platform == "win32"

_BELOW_NORMAL_PRIORITY = 0x4000
_KILL_ON_JOB_CLOSE = 0x2000
_EXTENDED_LIMITS = 9
_PROTECTED_ACCESS_LIST = 0x80000004
_TOKEN_USER = 1
_THIS_PROCESS, _ITS_TOKEN = wintypes.HANDLE(-1), wintypes.HANDLE(-4)

_kernel, _security = (ctypes.WinDLL(name, use_last_error=True) for name in ("kernel32", "advapi32"))
_kernel.CreateJobObjectW.restype = wintypes.HANDLE


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION on 64 bits. Only its flags are set."""

    _fields_ = (("times", ctypes.c_int64 * 2), ("flags", wintypes.DWORD), ("rest", ctypes.c_uint64 * 15))


def end_children_with_this_process() -> None:
    """Only this process holds the job, so Windows closes it when the process ends, however that happens."""
    job, limits = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None)), _JobLimits(flags=_KILL_ON_JOB_CLOSE)
    _check(
        _kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
    )
    _check(_kernel.AssignProcessToJobObject(job, _THIS_PROCESS))


def lower_priority() -> None:
    _kernel.SetPriorityClass(_THIS_PROCESS, _BELOW_NORMAL_PRIORITY)


def restrict_to_owner(path: Path) -> None:
    """A file's mode means nothing here: it takes its folder's access list, unless it is given its own."""
    descriptor = wintypes.LPVOID()
    convert = _security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    _check(convert(f"D:P(A;;FA;;;{_user()})", 1, ctypes.byref(descriptor), None))
    try:
        _check(_security.SetFileSecurityW(str(path), wintypes.DWORD(_PROTECTED_ACCESS_LIST), descriptor))
    finally:
        _kernel.LocalFree(descriptor)


def _user() -> str | None:
    """The security identifier of the user who runs this process."""
    user, size, text = (wintypes.LPVOID * 32)(), wintypes.DWORD(), wintypes.LPWSTR()
    _check(
        _security.GetTokenInformation(_ITS_TOKEN, _TOKEN_USER, user, ctypes.sizeof(user), ctypes.byref(size))
    )
    _check(_security.ConvertSidToStringSidW(wintypes.LPVOID(user[0]), ctypes.byref(text)))
    try:
        return text.value
    finally:
        _kernel.LocalFree(text)


def _check(succeeded: int) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())
