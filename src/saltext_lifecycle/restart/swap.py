"""Stopping one minion, and making sure that the next one runs."""

import contextlib
import os
import time

import psutil

from saltext_lifecycle.errors import LifecycleError
from saltext_lifecycle.managers.base import Manager, ManagerError
from saltext_lifecycle.processes import FOREVER, KILL_WAIT, ProcessId, end, wait_for
from saltext_lifecycle.restart.plan import Plan
from saltext_lifecycle.stock import instance, line
from saltext_lifecycle.stock.instance import Instance

START_ATTEMPTS = 3
RETRY_PAUSE = 1.0
# On a changed config, a minion must outlive the first turns of its scheduler and beacons.
STAY_UP = 3.0
# Asking a service manager costs a process, so it is not done at every look.
_ASK_MANAGER_EVERY = 1.5
# On Windows, each look at a minion that is starting takes time from it.
_LOOK_EVERY = 1.0 if psutil.WINDOWS else 0.0
# A minion that has signed in and waits for its pillar gets this many times `start_timeout`.
SLOW_MASTER_TIMEOUTS = 10
# How long a manager's own stop signal may take to arrive.
_SIGNAL_WITHIN = 3.0


class WouldNotStart(LifecycleError):
    """No minion stays up."""


class WouldNotConnect(LifecycleError):
    """A minion runs, but does not reach a master that would take it."""


class TimedOut(WouldNotConnect):
    """It does not, and nothing shows why."""


def _has_taken_the_signal(old: Instance, parent: ProcessId) -> bool:
    """A keepalive parent that passes SIGTERM on to a main process that has gone exits with 1."""
    if not old.hook or not old.main.alive():
        return True
    if not line.is_stopping(old):
        return False
    # Looked at second: a manager may signal both processes at once.
    is_passing_it_on = parent.is_told_to_stop() or parent.status() == psutil.STATUS_RUNNING
    return parent == old.main or not is_passing_it_on


def stop(manager: Manager, restart_id: str, timeout: float) -> list[str]:
    """Ends the minion, with a new one to follow. Returns warnings."""
    old = manager.site.minion
    processes, parent = manager.old_processes(), old.top()
    if manager.sends_stop:
        with contextlib.suppress(line.NoAnswer):
            line.ask(old, "brace")
    become = manager.begin(timeout + 2 * KILL_WAIT)
    old.main.resume()
    if manager.sends_stop:
        wait_for(lambda: _has_taken_the_signal(old, parent), _SIGNAL_WITHIN)
    try:
        line.Question(old, "exit", restart_id=restart_id, grace=timeout * 0.8, become=become)
    except line.NoAnswer:
        if not manager.sends_stop:
            old.main.terminate()

    def has_stopped() -> bool:
        return not old.main.alive() or (bool(become) and old.main.runs_our("keeper"))

    warnings = []
    if not wait_for(has_stopped, timeout):
        warnings.append(f"The old minion did not stop within {timeout:g} s and was killed.")
        processes += [old.main, *old.forks()]
        for process in processes:
            process.kill()
    # The keepalive parent leaves by itself. TERM would make it signal a process that is gone.
    parent_leaves = wait_for(lambda: not any(each.alive() for each in processes), 1.0)
    if not parent_leaves and not end(processes, timeout):
        raise ManagerError("The old minion survives SIGKILL, so no new one can take its place.")
    with contextlib.suppress(ManagerError):
        manager.hurry()
    return warnings


class Arrival:
    """Waits for the new minion, and starts it again if it dies."""

    def __init__(self, manager: Manager, plan: Plan) -> None:
        self._manager, self._plan = manager, plan
        self._profile = plan.next_profile
        self._gone = {manager.site.minion.main}
        self.minion: Instance | None = None
        self.is_tuned_in = False
        self.warnings: list[str] = []

    def wait(self) -> Instance:
        for attempt in range(1, START_ATTEMPTS + 1):
            if minion := self._attempt():
                if twins := minion.twins():
                    raise ManagerError(f"A second minion (pid {twins[0].pid}) runs too. Stop it.")
                if attempt > 1:
                    self.warnings.append(f"The minion started at attempt {attempt}.")
                return minion
            if attempt < START_ATTEMPTS:
                time.sleep(RETRY_PAUSE)
                # A supervisor may have been quicker.
                if not self._find():
                    with contextlib.suppress(ManagerError):
                        self._manager.start()
        raise WouldNotStart(f"The new minion did not stay up in {START_ATTEMPTS} attempts.")

    def _find(self) -> Instance | None:
        found = instance.find(self._profile)
        return found if found and found.main not in self._gone else None

    def _attempt(self) -> Instance | None:
        """The minion, once it is as connected as it can be, or None if it died."""
        findings = self._plan.findings
        deadline = time.monotonic() + self._plan.settings.start_timeout
        self.minion, self.is_tuned_in = self._appear(deadline), False
        if not (minion := self.minion):
            return None
        main = minion.main
        self._await_connection(main, deadline)
        if self.is_tuned_in and (findings.changed_settings or not findings.profile):
            wait_for(lambda: not main.alive(), STAY_UP)
        if main.alive():
            self._check_bus(minion)
            return self._find() or minion
        self._gone.add(main)
        return None

    def _appear(self, deadline: float) -> Instance | None:
        ask_at = time.monotonic() + _ASK_MANAGER_EVERY

        def is_hopeless() -> bool:
            nonlocal ask_at
            if (now := time.monotonic()) < ask_at:
                return False
            ask_at = now + _ASK_MANAGER_EVERY
            return now > deadline or self._manager.has_given_up()

        found = wait_for(lambda: self._find() or is_hopeless(), FOREVER, _LOOK_EVERY)
        return found if isinstance(found, Instance) else None

    def _tuned_in(self, main: ProcessId) -> bool:
        minion = self._find()
        self.is_tuned_in = bool(minion and minion.main == main and line.is_tuned_in(minion))
        return self.is_tuned_in

    def _await_connection(self, main: ProcessId, deadline: float) -> None:
        """A pending key, an outage or a slow master is not the new minion's fault."""
        findings, timeout = self._plan.findings, self._plan.settings.start_timeout

        def is_over() -> bool:
            return self._tuned_in(main) or not main.alive()

        patience = STAY_UP if findings.expects_no_master else deadline - time.monotonic()
        for timeouts in range(1, SLOW_MASTER_TIMEOUTS + 1):
            if wait_for(is_over, patience, _LOOK_EVERY):
                return
            if not findings.expects_no_master:
                findings = self._plan.look_again()
                if is_over():
                    return
            late = f"The new minion runs, but did not connect within {timeouts * timeout:g} s."
            if findings.problems:
                raise WouldNotConnect(" ".join([late, *findings.problems]))
            if findings.expects_no_master:
                self.warnings += findings.warnings
                return
            # The master may only just have begun to answer, so the first timeout proves nothing.
            if timeouts > 1 and not self._has_signed_in():
                break
            patience = timeout
        raise TimedOut(f"{late} Its master accepts its key, and the cause is not known.")

    def _has_signed_in(self) -> bool:
        with contextlib.suppress(line.NoAnswer):
            return bool((minion := self._find()) and line.ask(minion, "signed_in"))
        return False

    def _check_bus(self, minion: Instance) -> None:
        bus = minion.profile.bus
        if self.is_tuned_in and not wait_for(minion.holds_its_bus, STAY_UP):
            raise WouldNotStart(
                f"The new minion does not hold tcp_pub_port {bus.pub} and tcp_pull_port "
                f"{bus.pull}, so no job could return. Choose ports that no other program uses."
            )


def last_lines(path: str, count: int = 20) -> list[str]:
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as log:
                log.seek(max(os.path.getsize(path) - 16384, 0))
                lines = log.read(16384).decode(errors="replace").splitlines()
            return [line[:500] for line in lines[-count:]]
    return []
