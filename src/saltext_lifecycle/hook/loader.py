"""Gets the hook into a minion's main process without holding up its start.

Only what cannot wait is noted at once. The rest is imported while the minion waits for something,
most often its master, or sooner if it is needed.
"""

import contextlib
import logging
import os
import sys
import threading
import time
from typing import TYPE_CHECKING

import saltext_lifecycle
from saltext_lifecycle import stop_signals
from saltext_lifecycle.errors import BadInput
from saltext_lifecycle.health import beacon_config
from saltext_lifecycle.hook.beginning import Beginning
from saltext_lifecycle.processes import FOREVER, wait_for
from saltext_lifecycle.stock import fatal, options
from saltext_lifecycle.stock.main_process import MainProcess

if TYPE_CHECKING:
    from saltext_lifecycle.hook.resident import Resident

log = logging.getLogger(__name__)

# Longer than a tick of Windows's CPU clock, and than most of the commands that grains run.
_LULL = 0.02
_LULL_WITHIN = 2.0

current: "Loader | None" = None


def install(late: bool) -> None:
    """Does nothing outside a minion's main process, and loads the hook only once.

    `late` says that the minion has been running, so its files may have changed since it read them.
    """
    global current
    if not (current and current.is_here()):
        if not (process := MainProcess.around_caller()) or not options.frozen_opts():
            return
        # With -d we are called again after the move to /, which would break a relative argument.
        here = os.environ.get("PWD", "/") if late and os.getcwd() == "/" else os.getcwd()
        # By then the options may show our own changes, too.
        opts = current.beginning.opts if current else options.starting_opts()
        current = Loader(process, Beginning(opts, current.beginning.cwd if current else here, late))
        saltext_lifecycle.hooked_pid = os.getpid()
        stop_signals.watch()
        with contextlib.suppress(BadInput):
            if not late and beacon_config.is_switched_on(current.beginning.opts):
                process.add_beacon(beacon_config.NAME)
        if current.beginning.outlives_a_rejection:
            process.masters.set_rejected_retry(True)
        current.stand_by()
    if late:
        current.load()


def enter_job() -> None:
    """A job that retried a rejection for ever would hold up every restart."""
    if current and current.beginning.outlives_a_rejection:
        current.process.masters.set_rejected_retry(False)


class Loader(logging.Handler):
    """As a handler it comes after Salt's own, so an announced exit is already in the log."""

    def __init__(self, process: MainProcess, beginning: Beginning) -> None:
        super().__init__(logging.ERROR)
        self.addFilter(logging.Filter(fatal.LOGGER))
        self.process, self.beginning = process, beginning
        self.resident: Resident | None = None
        self._loading, self._has_tried = threading.RLock(), False

    def is_here(self) -> bool:
        """A fork inherits this object, but not the hook."""
        return self.beginning.main.pid == os.getpid()

    def stand_by(self) -> None:
        logging.root.addHandler(self)
        if sys.platform != "win32":
            # A job forked during an import would wait for ever for that module's lock.
            os.register_at_fork(before=self.load)
        threading.Thread(target=self._load_in_a_lull, daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        self.load()  # A master may turn the minion away before any lull.
        try:
            if self.resident:
                self.resident.fatal_exit.on_log(record)
        except Exception:  # It would surface in the middle of Salt's sign-in.
            log.exception("minion_lifecycle: the hook cannot tell whether the minion must exit")

    def _load_in_a_lull(self) -> None:
        wait_for(self.process.is_established, FOREVER)
        fatal.keep_audible()
        wait_for(_is_idle, _LULL_WITHIN)
        self.load()

    def load(self) -> None:
        """Returns once the hook runs or has failed, whichever thread loads it."""
        if not self.is_here():
            return
        with self._loading:
            if self._has_tried:
                return
            self._has_tried = True
            try:
                from saltext_lifecycle.hook.resident import Resident

                self.resident = Resident.start_if_compatible(self.process, self.beginning)
            except Exception:
                log.exception("minion_lifecycle: the hook failed; the minion goes on without it")


def _is_idle() -> bool:
    before = time.process_time()
    time.sleep(_LULL)
    return time.process_time() - before < _LULL / 10
