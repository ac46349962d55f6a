"""Runs in each Windows Python. Wine lacks the call by which psutil finds a program's path."""

import _winapi
import ctypes

from psutil import _pswindows

PROCESS_QUERY_LIMITED_INFORMATION = 0x1000


def image_path(pid):
    path = ctypes.create_unicode_buffer(1024)
    process = _winapi.OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, False, pid)
    size = ctypes.byref(ctypes.c_ulong(len(path)))
    ctypes.windll.kernel32.QueryFullProcessImageNameW(process, 0, path, size)
    _winapi.CloseHandle(process)
    return path.value


_pswindows.cext.proc_exe = image_path
