"""Telling processes apart, starting our own, and waiting."""

import contextlib
import dataclasses
import functools
import multiprocessing.process
import os
import signal
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import psutil

from saltext_lifecycle import spare_code

if not psutil.LINUX:
    from saltext_lifecycle import creation_time

T = TypeVar("T")

# SIGKILL cannot be refused, but a process in disk I/O takes a while to notice it.
KILL_WAIT = 10.0
FOREVER = float("inf")
# On Windows each look at a process lists all of them, which slows whatever is waited for.
_PAUSE_FACTOR = 10 if psutil.WINDOWS else 1


@functools.cache
def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text()[:8]


def _birth(pid: int) -> str | None:
    """When the process was created, or None if it is gone, hidden or a zombie.

    Raises OSError if we cannot look, as when we are out of file descriptors.
    """
    with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError, psutil.Error):
        if psutil.LINUX:
            # psutil's creation time moves when the clock is stepped. Ticks since boot do not.
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            # A thread that calls exec passes through the zombie state, with other threads left.
            ended = fields[0] in (b"Z", b"X") and int(fields[17]) <= 1
            return None if ended else f"{_boot_id()}+{int(fields[19])}"
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else creation_time.of(process)
    return None


@dataclasses.dataclass(frozen=True)
class ProcessId:
    """A pid and its creation time, so that a reused pid is never taken for the same process."""

    pid: int
    born: str

    @classmethod
    def of(cls, pid: int) -> "ProcessId | None":
        born = _birth(pid)
        return cls(pid, born) if born else None

    @classmethod
    def current(cls) -> "ProcessId":
        me = cls.of(os.getpid())
        assert me
        return me

    def alive(self) -> bool:
        """True until it is seen to have gone."""
        with contextlib.suppress(OSError):
            return _birth(self.pid) == self.born
        return True

    def _ask(self, question: Callable[[psutil.Process], T], otherwise: T) -> T:
        with contextlib.suppress(OSError, psutil.Error):
            if _birth(self.pid) == self.born:
                return question(psutil.Process(self.pid))
        return otherwise

    def age(self) -> float:
        return self._ask(lambda process: time.time() - process.create_time(), 0.0)

    def status(self) -> str:
        return self._ask(lambda process: str(process.status()), "")

    def is_told_to_stop(self) -> bool:
        """Whether it is gone, or SIGTERM awaits a stopped process. Only Linux tells the latter."""
        with contextlib.suppress(OSError, IndexError):
            status = Path(f"/proc/{self.pid}/status").read_text()
            if int(status.split("ShdPnd:")[1].split()[0], 16) >> (signal.SIGTERM - 1) & 1:
                return True
        return not self.alive()

    def cgroups(self) -> list[str]:
        """Its place in each hierarchy that systemd keeps track in."""
        with contextlib.suppress(OSError):
            lines = Path(f"/proc/{self.pid}/cgroup").read_text().splitlines()
            entries = [line.split(":", 2) for line in lines]
            return [path for _, kind, path in entries if kind in ("", "name=systemd")]
        return []

    def title(self) -> str:
        return self._ask(lambda process: " ".join(process.cmdline()), "")

    def parent(self) -> "ProcessId | None":
        return self._ask(lambda process: ProcessId.of(process.ppid()), None)

    def children(self, recursive: bool = False) -> "list[ProcessId]":
        found: list[psutil.Process] = self._ask(lambda process: process.children(recursive), [])
        return identify(child.pid for child in found)

    def runs_our(self, program: str = "") -> bool:
        return f"saltext_lifecycle{os.sep}__main__.py {program}" in self.title()

    def signal(self, number: int) -> None:
        self._ask(lambda process: process.send_signal(number), None)

    def resume(self) -> None:
        self._ask(psutil.Process.resume, None)

    def terminate(self) -> None:
        self._ask(psutil.Process.terminate, None)

    def kill(self) -> None:
        self._ask(psutil.Process.kill, None)


def identify(pids: Iterable[int]) -> list[ProcessId]:
    return [process for pid in pids if (process := ProcessId.of(pid))]


def multiprocessing_children() -> dict[Any, ProcessId]:
    """Those that still run. Another thread may close any of them meanwhile."""
    found = {}
    # Before Python 3.11, `active_children` itself fails on one that is closed under it.
    for child in list(multiprocessing.process._children):  # type: ignore[attr-defined]
        with contextlib.suppress(ValueError):  # It has ended, and been closed.
            if child.exitcode is None and (process := ProcessId.of(child.pid)):
                found[child] = process
    return found


def wait_for(condition: Callable[[], T], seconds: float, shortest_pause: float = 0) -> T:
    """Poll until the condition is true or time is up, and return its last value."""
    began = time.monotonic()
    while not (value := condition()) and (waited := time.monotonic() - began) < seconds:
        # The pause grows with the wait, so the delay that it adds stays a small share of it.
        time.sleep(max(min(max(waited / 50, 0.004) * _PAUSE_FACTOR, 0.5), shortest_pause))
    return value


def wait_until_gone(processes: list[ProcessId], seconds: float) -> bool:
    return wait_for(lambda: not any(process.alive() for process in processes), seconds)


def end(processes: list[ProcessId], grace: float) -> bool:
    """TERM, then KILL for those that outlast the grace. Returns whether all are gone."""
    for process in processes:
        process.terminate()
    wait_until_gone(processes, grace)
    for process in processes:
        process.kill()
    return wait_until_gone(processes, KILL_WAIT)


def our_command(python: str, program: str, *arguments: str) -> list[str]:
    return [python, spare_code.main_script(), program, *arguments]
