"""Makes real the exit that Salt announces when a master rejects the key, or is an impostor."""

import contextlib
import logging
import os
import random
import signal
import time
from collections.abc import Callable

from saltext_lifecycle import store
from saltext_lifecycle.errors import StoreError
from saltext_lifecycle.health import last_exit
from saltext_lifecycle.processes import ProcessId, multiprocessing_children, wait_for
from saltext_lifecycle.restart.record import utc
from saltext_lifecycle.stock import fatal, internals, jobs
from saltext_lifecycle.stock.instance import Instance
from saltext_lifecycle.stock.main_process import MainProcess

log = logging.getLogger(__name__)

# With Salt's longest pause, this keeps the whole exit within 25 s.
_ENGINE_GRACE = 3.0


class FatalExit:
    def __init__(
        self,
        process: MainProcess,
        minion: Instance,
        grace: float,
        end_ours: Callable[[], None],
        needs_every_master: bool,
    ) -> None:
        """`needs_every_master`: Salt was told to retry, and exits only if all masters reject it."""
        self._process, self._minion, self._grace, self._end_ours = process, minion, grace, end_ours
        self._needs_every_master = needs_every_master
        self.is_under_way = self._hurry = False

    def on_log(self, record: logging.LogRecord) -> None:
        """If this record means that the minion must exit, this never returns."""
        if (
            os.getpid() != self._minion.main.pid
            or internals.EXIT_MESSAGE in self._minion.profile.lost
        ):
            return
        if verdict := fatal.announced_by(record):
            self.carry_out(verdict)
        elif refusal := fatal.refusal_in(record):
            self._process.masters.note_refusal(*refusal)
            if self._needs_every_master and self._process.masters.is_rejected_by_all():
                self.carry_out(fatal.REJECTED)

    def carry_out(self, verdict: fatal.Verdict) -> None:
        if self.is_under_way:
            return
        self.is_under_way, code = True, verdict.code
        try:
            self._wind_down(verdict)
            if fatal.exits_cleanly() and self._would_be_started_again():
                code = 0
        finally:
            os._exit(code)

    def _would_be_started_again(self) -> bool:
        """Under 3008.7's own unit, until it hits its start limit and fails."""
        from saltext_lifecycle.managers.systemd import Unit  # No other minion needs this.

        unit = Unit.around(self._minion.cgroups)
        return bool(unit and unit.restarts_on_failure(self._minion.top()))

    def _wind_down(self, verdict: fatal.Verdict) -> None:
        began = time.monotonic()
        log.critical("minion_lifecycle: exiting with code %d. %s", verdict.code, verdict.reason)
        with contextlib.suppress(StoreError):
            why = last_exit.Exit(
                verdict.code, verdict.reason, utc(time.time()), ProcessId.current()
            )
            store.write(last_exit.path_in(self._minion.profile.folder), why)
        # Salt's own handler needs the event loop, which we are holding up.
        with contextlib.suppress(ValueError):
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: setattr(self, "_hurry", True))
        wait_for(lambda: self._hurry, random.randint(*verdict.pause))
        wait_for(
            lambda: self._hurry or not self._is_working(), began + self._grace - time.monotonic()
        )
        self._end_ours()
        self._process.wind_down(_ENGINE_GRACE)

    def _is_working(self) -> bool:
        """No master will take a return now, but a returner may."""
        own = {self._minion.main, *multiprocessing_children().values()}
        is_working = any(
            job.process in own for job, _ in jobs.registered(self._minion.profile.cachedir)
        )
        return is_working or any(job.has_returner for job in jobs.of_this_process())
