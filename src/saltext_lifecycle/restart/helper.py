"""The process that carries out one restart, from outside the minion.

Everything is imported here at the start, since an upgrade may remove the files under us.
"""

import contextlib
import json
import os
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

from saltext_lifecycle import managers, spare_code, store, system
from saltext_lifecycle.errors import LifecycleError, Refused, StoreError
from saltext_lifecycle.managers.base import Manager, ManagerError
from saltext_lifecycle.processes import FOREVER, ProcessId, end, wait_for
from saltext_lifecycle.restart import record, revival, swap
from saltext_lifecycle.restart.drain import Drain, TimedOut
from saltext_lifecycle.restart.gate import Gate
from saltext_lifecycle.restart.outcome import Outcome
from saltext_lifecycle.restart.plan import GO, Plan
from saltext_lifecycle.restart.record import Restart
from saltext_lifecycle.restart.rollback import Rollback
from saltext_lifecycle.stock import instance, line

# Findings older than this are not trusted: the master may have changed its mind.
FRESH_FOR = 60.0
# Writing down each job of a quick stream would only wear the disk.
NOTE_WAITING_EVERY = 0.25
# A frozen minion has had its time.
FROZEN_STOP_TIMEOUT = 3.0
JOB_NAMES_LIMIT = 20
# A start that was arranged before the stop has shown a minion by then.
START_SHOWS_WITHIN = 10.0


class StoppedByUpgrade(Exception):
    """The minion stopped, perhaps at the hands of a package script."""


class Withdrawn(Exception):
    """The restart was cancelled, or its record never saved."""


def main(records: str) -> None:
    if not os.read(0, len(GO)):
        return
    # It leaves the job's process tree, which `saltutil.kill_job` would end. On Windows,
    # `__main__` has seen to that.
    if sys.platform != "win32":
        system.leave_parent()
    plan = store.build(Plan, json.load(sys.stdin))
    helper = Helper(Path(records), plan)
    print(json.dumps(vars(ProcessId.current())), flush=True)
    output = os.open(helper.output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
    for descriptor in (1, 2):
        os.dup2(output, descriptor)
    helper.run()


class Helper:
    def __init__(self, folder: Path, plan: Plan) -> None:
        self._folder, self._plan, self._old = folder, plan, plan.site.minion
        self.output = folder / "helper.log"
        self._gate = Gate(self._old)
        # Made before the job that asked is told to go on, so that its return is seen.
        self._drain = Drain(self._old, self._gate, self._tick)
        self._checked_at = self._noted_at = time.monotonic()
        self._stamp: tuple[int, ...] | None = None
        self._vigil = revival.Vigil(self._old)
        self._vigil.start()
        self._owner: Manager | None = None
        self._warnings: list[str] = []
        self._log: list[str] = []
        self._timed_out = False
        self._restart = Restart(plan.restart_id, time.time(), self._old.main, 0.0)

    def run(self) -> None:
        spare_code.keep(self._folder)
        with contextlib.suppress(LifecycleError):
            # Now, since it may import more when first asked, and a dead minion shows no owner.
            self._owner = managers.detect(self._plan.site, self._plan.owner)
        try:
            manager, rollback = self._get_ready_whatever_happens()
        except Withdrawn:
            self._gate.open()
        except Refused as refusal:
            self._finish("refused", str(refusal))
        except Exception as error:
            self._finish("aborted", _explain(error))
        else:
            self._replace(manager, rollback)

    @contextlib.contextmanager
    def _editing(self) -> Iterator[record.Journal]:
        with record.editing(self._folder) as journal:
            restart = journal.get(self._plan.restart_id)
            if not restart or restart.is_over:
                raise Withdrawn
            self._restart = restart
            yield journal

    def _tick(self, waiting_for: list[str]) -> Restart:
        """Take in cancellations and merged requests, and show in `status` what is awaited."""
        stamp = store.stamp(record.path_in(self._folder))
        waiting_for = _shorten(waiting_for)
        is_due = time.monotonic() - self._noted_at > NOTE_WAITING_EVERY
        news = is_due and waiting_for != self._restart.waiting_for
        if news or stamp != self._stamp:
            self._stamp, self._noted_at = stamp, time.monotonic()
            with self._editing():
                if news:
                    self._restart.waiting_for = waiting_for
        is_asking = any(asker.alive() for asker in self._restart.askers)
        if not self._old.main.alive() or (is_asking and self._is_stopping()):
            # A run that is still going may be installing a package.
            raise StoppedByUpgrade if is_asking else LifecycleError(revival.LEFT_STOPPED)
        return self._restart

    def _is_stopping(self) -> bool:
        return line.is_stopping(self._old)

    def _get_ready_whatever_happens(self) -> tuple[Manager, Rollback]:
        try:
            return self._get_ready()
        except (StoppedByUpgrade, LifecycleError) as trouble:
            if exited := revival.exit_of(self._old):
                raise LifecycleError(exited) from None
            if not self._plan.is_down and self._vigil.saw_a_crash():
                if not (self._owner and self._owner.leaves_a_crash):
                    raise LifecycleError(revival.LEFT_TO_OWNER) from None
                return self._get_ready_to_revive(self._owner)
            if isinstance(trouble, StoppedByUpgrade):
                return self._get_ready_to_revive(None)
            raise

    def _get_ready(self) -> tuple[Manager, Rollback]:
        """Everything up to the point of no return."""
        with self._editing():
            began = time.monotonic()
        if self._restart.finding == "frozen":
            line.expect_frozen()
        if self._plan.is_down:
            raise StoppedByUpgrade
        wait_for(lambda: time.monotonic() - began >= self._tick([]).splay, FOREVER)
        with self._editing():
            self._restart.advance("draining")
        while True:
            self._wait_for_work()
            manager = self._check_again()
            if self._is_stopping():
                raise LifecycleError(revival.LEFT_STOPPED)
            rollback = Rollback(self._plan)
            manager.prepare()
            with self._editing() as journal:
                if hold := journal.active_hold:
                    raise LifecycleError(str(hold))
                if not any(asker.alive() for asker in self._restart.askers):
                    self._gate.close(final=True)
                    self._restart.config_digest = self._plan.findings.config_digest
                    self._restart.advance("stopping")
                    return manager, rollback

    def _get_ready_to_revive(self, crashed_under: Manager | None) -> tuple[Manager, Rollback]:
        self._gate.open()
        self._plan.is_down = True
        with self._editing():
            if self._restart.state == "requested":
                self._restart.advance("draining")
            self._restart.waiting_for = ["whatever has stopped the minion"]
        if manager := crashed_under:
            self._warnings.append("The old minion died before it was to be stopped.")
            revival.await_askers(self._plan, self._restart.askers)
        else:
            manager = revival.await_upgrade(self._plan, self._restart.preflight)
        with self._editing():
            self._restart.advance("stopping")
        return manager, Rollback(self._plan)

    def _wait_for_work(self) -> None:
        try:
            self._drain.run()
        except TimedOut as late:
            names = "; ".join(_shorten(late.waiting_for))
            if self._restart.on_timeout != "force":
                raise LifecycleError(
                    f"Still running after {self._restart.drain_timeout:g} s: {names}. "
                    "Ask again later, or with a longer drain_timeout or on_timeout=force."
                ) from None
            self._gate.close()
            self._warnings.append(f"Did not wait for: {names}.")

    def _check_again(self) -> Manager:
        plan = self._plan
        manager = managers.detect(plan.site, plan.settings.manager)
        if obstacle := manager.obstacle():
            raise Refused(obstacle)
        command, plan.command = plan.command, manager.command() or plan.command
        is_stale = time.monotonic() - self._checked_at > FRESH_FOR
        if is_stale or command != plan.command or plan.findings.files_changed():
            plan.look_again(ask_masters=self._restart.preflight)
            self._checked_at = time.monotonic()
        if plan.findings.problems and self._restart.preflight:
            raise Refused("\n".join(plan.findings.problems))
        return manager

    def _stop(self, manager: Manager) -> None:
        plan = self._plan
        if plan.is_down:
            # A main process that waits for its jobs to end would keep a new one from starting.
            end([self._old.main], 0)
            if not instance.find(plan.next_profile):
                manager.start()
            return
        end(self._drain.interruptible(), plan.settings.stop_timeout / 2)
        timeout = plan.settings.stop_timeout
        if self._restart.finding == "frozen":
            timeout = min(timeout, FROZEN_STOP_TIMEOUT)
        self._warnings += swap.stop(manager, plan.restart_id, timeout)

    def _replace(self, manager: Manager, rollback: Rollback) -> None:
        """From here on, nothing that goes wrong with the record may keep a minion from starting."""
        arrival = swap.Arrival(manager, self._plan)
        try:
            try:
                self._stop(manager)
                self._begin_starting()
                new = arrival.wait()
            except LifecycleError:
                raise
            except Exception as error:
                # Our own error says nothing of the new minion, which is given another chance.
                self._warnings.append(_explain(error))
                self._start_if_down(manager)
                new = arrival.wait()
        except Exception as error:
            self._recover(manager, rollback, error)
            return
        self._warnings += self._plan.findings.warnings + arrival.warnings
        state = "connected" if arrival.is_tuned_in else "runs, and waits for its master"
        self._finish("done", f"The new minion {state}.", new.main)

    def _begin_starting(self) -> None:
        self._gate.open()
        with contextlib.suppress(StoreError, Withdrawn), self._editing():
            if self._restart.state == "stopping":
                self._restart.advance("starting")

    def _start_if_down(self, manager: Manager) -> None:
        def find() -> object:
            return instance.find(self._plan.next_profile) or instance.find(self._old.profile)

        if not self._old.main.runs_our("keeper") and line.carries_on(self._old):
            raise ManagerError("The old minion was not stopped, and runs on.")
        self._begin_starting()
        if not wait_for(find, START_SHOWS_WITHIN):
            manager.start()

    def _recover(self, manager: Manager, rollback: Rollback, failure: Exception) -> None:
        message, log_file = _explain(failure), self._plan.next_profile.log_file
        self._log = swap.last_lines(log_file) + swap.last_lines(str(self.output))
        try:
            if rollback.would_help(failure):
                kept = f"The rejected files are in {rollback.rejected}."
                message += f" The last working config was put back. {kept}"
                self._timed_out = isinstance(failure, swap.TimedOut)
                self._finish("rolled_back", message, rollback.run(manager).wait().main)
                return
        except Exception as error:
            message += f" That did not help: {_explain(error)}"
        # Unless the minion has had its three tries, it must not be left down.
        with contextlib.suppress(Exception):
            if not isinstance(failure, swap.WouldNotStart) or rollback.has_begun:
                self._start_if_down(manager)
        if self._plan.settings.rollback and not rollback.has_copy:
            message += " No working config had been saved to go back to."
        self._finish("failed", message)

    def _finish(self, state: str, message: str, new: ProcessId | None = None) -> None:
        self._gate.open()
        outcome = Outcome(state, message, new, self._warnings, self._log, self._timed_out)
        outcome.conclude(self._plan, self._restart)


def _shorten(names: list[str]) -> list[str]:
    more = len(names) - JOB_NAMES_LIMIT
    return sorted(names)[:JOB_NAMES_LIMIT] + ([f"{more} more"] if more > 0 else [])


def _explain(error: Exception) -> str:
    if isinstance(error, LifecycleError):
        return str(error)
    traceback.print_exception(error)
    # The error's text could quote anything, and this goes to the master.
    return f"The helper met a {type(error).__name__}. See helper.log among the minion's records."
