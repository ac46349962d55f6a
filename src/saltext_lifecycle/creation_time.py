"""A process's creation time outside Linux, in a form that a step of the clock does not change."""

import ctypes
import inspect

import psutil

_MILLION = 10**6


def _boot_microseconds() -> int:
    """psutil gives whole seconds only."""
    boot = (ctypes.c_long * 2)()  # A `struct timeval`.
    size = ctypes.c_size_t(ctypes.sizeof(boot))
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.sysctlbyname(b"kern.boottime", boot, ctypes.byref(size), None, ctypes.c_size_t(0)):
        raise OSError(ctypes.get_errno(), "cannot read kern.boottime")
    return int(boot[0] * _MILLION + boot[1])


def of(process: psutil.Process) -> str:
    # `Process.create_time` keeps its first answer.
    ask = vars(process)["_proc"].create_time
    while psutil.FREEBSD:
        # The kernel adds the time of the boot, which it moves with the clock.
        boot = _boot_microseconds()
        created = round(ask() * _MILLION)
        if boot == _boot_microseconds():
            return f"+{created - boot}"
    # On macOS the kernel's time is fixed, and psutil moves it unless asked not to.
    if psutil.MACOS and "monotonic" in inspect.signature(ask).parameters:
        return str(ask(monotonic=True))
    return str(process.create_time())
