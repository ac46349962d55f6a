"""Whether a minion's event loop turns, on evidence that does not come through our hook.

A hook that says nothing may be broken itself. Only the kernel, or Salt's own event bus, can show
that the loop has stopped.
"""

import contextlib
import sys
import time
from typing import Literal

import psutil

from saltext_lifecycle.stock.bus import Echo
from saltext_lifecycle.stock.instance import Instance

Loop = Literal["turning", "busy", "stuck", "exiting", "unknown"]

_ECHO_WITHIN = 0.1
# A process that wants the CPU and gets less than this share of it is starved, not spinning.
_STARVED_BELOW = 0.25
_WANTS_TO_RUN = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP, psutil.STATUS_TRACING_STOP)


class EventLoop:
    def __init__(self, minion: Instance) -> None:
        self._minion, self._process = minion, psutil.Process(minion.main.pid)
        self._looked_at, self._usage = time.monotonic(), self._read_usage()
        self._echo: Echo | None = None
        self._has_echoed = False

    def look(self, hook_saw_a_turn: bool, is_in_slow_work: bool, hook_is_silent: bool) -> Loop:
        now, usage = time.monotonic(), self._read_usage()
        cpu, switches = (new - old for new, old in zip(usage, self._usage, strict=True))
        has_little_cpu = cpu < (now - self._looked_at) * _STARVED_BELOW
        self._looked_at, self._usage = now, usage
        if hook_saw_a_turn:
            if self._echo or not self._has_echoed:
                self._listen_for_echo()
            return "turning"
        status = self._minion.main.status()
        has_slept = bool(usage[1]) and not switches and status != psutil.STATUS_RUNNING
        if not has_slept and status != psutil.STATUS_STOPPED:
            if self._listen_for_echo():
                return "turning"
            # An echo that has never worked here may be our own fault, too.
            if not (self._echo and self._has_echoed) and not is_in_slow_work:
                return "unknown"
        # Windows and macOS call a sleeping process running. A starved one has a slow hook too.
        may_be_asleep = (psutil.WINDOWS or psutil.MACOS) and not hook_is_silent
        is_starved = has_little_cpu and status in _WANTS_TO_RUN and not may_be_asleep
        return "busy" if is_in_slow_work or is_starved or self._has_no_descriptor() else "stuck"

    def _listen_for_echo(self) -> bool:
        """An echo that does not come at once is still awaited at the next look."""
        has_returned = False
        with contextlib.suppress(OSError):
            self._echo = self._echo or Echo(self._minion.profile.bus)
            if not (has_returned := self._echo.has_returned(_ECHO_WITHIN)):
                return False
        if self._echo:
            self._echo.close()
        self._echo, self._has_echoed = None, self._has_echoed or has_returned
        return has_returned

    def _read_usage(self) -> tuple[float, float]:
        """CPU time, and context switches. Linux counts those of the main thread alone."""
        with contextlib.suppress(psutil.Error, NotImplementedError):
            return sum(self._process.cpu_times()[:2]), sum(self._process.num_ctx_switches())
        return 0.0, 0.0

    def _has_no_descriptor(self) -> bool:
        """The loop then turns, but can take no connection from us."""
        if sys.platform == "linux":
            with contextlib.suppress(psutil.Error):
                return self._process.num_fds() >= self._process.rlimit(psutil.RLIMIT_NOFILE)[0]
        return False
