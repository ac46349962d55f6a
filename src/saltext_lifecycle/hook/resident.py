"""The hook's thread in the main process, and the questions that it answers."""

import logging
import os
import threading
import time
from typing import Any

import saltext_lifecycle
from saltext_lifecycle import privileges, spare_code, store, system
from saltext_lifecycle.errors import LifecycleError
from saltext_lifecycle.health import last_exit
from saltext_lifecycle.hook import hearing
from saltext_lifecycle.hook.beginning import Beginning
from saltext_lifecycle.hook.fatal import FatalExit
from saltext_lifecycle.hook.orphans import Orphans
from saltext_lifecycle.hook.warden import Warden
from saltext_lifecycle.processes import FOREVER, wait_for
from saltext_lifecycle.restart import record, report
from saltext_lifecycle.settings import Settings
from saltext_lifecycle.stock import (
    fatal,
    instance,
    internals,
    jobs,
    launcher,
    line,
    network,
    profile,
    stacks,
)
from saltext_lifecycle.stock.instance import Instance, Profile
from saltext_lifecycle.stock.main_process import MainProcess

log = logging.getLogger(__name__)

_TEND_EVERY = 2.0
# Longer than a helper watches a new minion.
_PROVEN_AFTER = 10.0
# If no request to exit has followed by then, the minion goes back to work.
_BRACE_FOR = 10.0


class Resident(threading.Thread):
    # A job forked while this thread imports a module could deadlock, so it imports nothing.

    @classmethod
    def start_if_compatible(cls, process: MainProcess, beginning: Beginning) -> "Resident | None":
        described = profile.describe(beginning.opts, beginning.files, saltext_lifecycle.__version__)
        for loss in described.losses().values():
            log.warning("minion_lifecycle: %s", loss)
        if internals.NEEDED_BY_HOOK.intersection(described.lost):
            return None
        resident = cls(process, beginning, described)
        resident.start()
        return resident

    def __init__(self, process: MainProcess, beginning: Beginning, described: Profile) -> None:
        super().__init__(name="minion_lifecycle", daemon=True)
        self.process = process
        opts = beginning.opts
        address = line.address_for(opts["sock_dir"], described.records)
        me, cwd = beginning.main, beginning.cwd
        command = launcher.own_command(cwd)
        self.instance = Instance(
            me, described, command, cwd, me.cgroups(), bool(opts.get("daemon")), address
        )
        self.environment, self._began_as_root = beginning.environment, beginning.as_root
        self._orphans = Orphans.adopt(self.instance)
        self.warden = Warden(process, self.instance, opts, self.environment, beginning.umask)
        self._turns, self._turn_is_due, self._tuned_in_for = 0, False, 0.0
        self._is_exiting = self._has_reported = self._has_saved_config = False
        self._announced_as: tuple[int, ...] | None = None
        self._reported_at: tuple[int, ...] | None = None
        settings = Settings.read_or_default(opts)
        self._config = beginning.config if settings.rollback else None
        self.fatal_exit = FatalExit(
            process,
            self.instance,
            settings.exit_grace,
            self.warden.retire,
            beginning.outlives_a_rejection,
        )

    def run(self) -> None:
        try:
            wait_for(self.process.is_established, FOREVER)
            if self._began_as_root and not system.is_root():
                # Salt does this as it drops to `user:`, which a minion started by us will not.
                account = privileges.account_variables()
                self.environment |= {x: account[x] for x in account if x in self.environment}
            self.warden.recall()
            line.serve(self.instance.hook, self._answers())
        except Exception:
            log.exception("minion_lifecycle: the hook failed; restarts will be slower")
            return
        # Each is tried again if it fails, as on a full disk, and holds up no other.
        chores = [self._stay_announced, self._report, self._save_when_proven, self._tend_watchdog]
        chores += [self._orphans.reap_helpers] if self._orphans else []
        failing = set()
        while not self.process.is_stopping():
            for chore in chores:
                try:
                    chore()
                except Exception as error:
                    if chore not in failing:
                        is_bug = not isinstance(error, LifecycleError)
                        log.error("minion_lifecycle: %s", error, exc_info=is_bug)
                    failing.add(chore)
            time.sleep(_TEND_EVERY)
        self.warden.retire()

    def _stay_announced(self) -> None:
        folder = self.instance.profile.folder
        path = instance.announcement_in(folder)
        if store.stamp(path) != self._announced_as:
            # A second minion on this config is left its turn, or the two would never stop.
            if self._announced_as is None or not instance.published(folder):
                self.instance.publish()
            self._announced_as = store.stamp(path)

    def _report(self) -> None:
        """Tell the master of the restarts that nobody else could."""
        profile = self.instance.profile
        stamp = store.stamp(record.path_in(profile.folder))
        if stamp == self._reported_at or not self.process.is_tuned_in() or self._is_stopping():
            return
        is_first = not self._has_reported
        if is_first:
            last_exit.path_in(profile.folder).unlink(missing_ok=True)
        # A later outcome may be unsent because the master rejects the key.
        is_quiet = report.send_overdue(profile, orphans_only=not is_first)
        self._has_reported, self._reported_at = True, stamp if is_quiet else None

    def _tend_watchdog(self) -> None:
        if self._announced_as:  # That file is how the watchdog finds the minion.
            self.warden.tend()

    def _save_when_proven(self) -> None:
        if self._tuned_in_for < _PROVEN_AFTER:
            self._tuned_in_for += _TEND_EVERY if self.process.is_tuned_in() else 0
            if self._tuned_in_for >= _PROVEN_AFTER:
                spare_code.keep(folder := self.instance.profile.folder)
                store.sweep(folder)
                store.sweep(folder / "gate")
        elif not self._has_saved_config:
            self._save_config()

    def _save_config(self) -> bool:
        """Returns whether the config has proved itself. Each restart has it saved afresh."""
        if self._config and self.process.is_tuned_in():
            self._config.save(self.instance.profile.folder)
            self._has_saved_config = True
        return self.process.is_tuned_in()

    def _answers(self) -> dict[str, Any]:
        return {
            "environment": lambda: self.environment,
            "jobs": jobs.of_this_process,
            "connections": self.process.connections,
            "flush": self.process.flush_requests,
            "tuned_in": self.process.is_tuned_in,
            "signed_in": self.process.masters.has_signed_in,
            "masters": self._masters,
            "subscription": self.process.masters.subscription,
            "bytes_received": network.bytes_received,
            "stopping": self._is_stopping,
            "brace": lambda: self.process.hold_loop(lambda: self._is_exiting, _BRACE_FOR),
            "exit": self._exit,
            "exit_rejected": self._exit_rejected,
            "save_config": self._save_config,
            "look": self._look,
            "offer": self.warden.offer,
            "stacks": stacks.dump,
            "reconnect": self._reconnect,
            "log": lambda message: log.warning("minion_lifecycle: %s", message),
        }

    def _is_stopping(self) -> bool:
        return self._is_exiting or self.process.is_stopping() or self.fatal_exit.is_under_way

    def _exit(self, restart_id: str, grace: float, become: list[str]) -> None:
        """End this minion now. With `become`, the process lives on as that program."""
        self._is_exiting = True
        log.warning("minion_lifecycle: stopping for restart %s", restart_id)
        self.warden.retire()
        self.process.wind_down(grace - self.process.outwait_job_threads(grace / 2))
        if become:
            os.execve(become[0], become, self.environment)
        os._exit(0)

    def _exit_rejected(self) -> None:
        self.process.on_loop(lambda: self.fatal_exit.carry_out(fatal.REJECTED))

    def _masters(self) -> dict[str, Any]:
        masters = self.process.masters
        return {"attached": masters.attached(), "signing_in": masters.signing_in()}

    def _turn(self) -> None:
        self._turns += 1
        self._turn_is_due = False

    def _look(self, events: list[dict[str, Any]], masters: list[str]) -> dict[str, Any]:
        if not self._turn_is_due:
            self._turn_is_due = True
            self.process.on_loop(self._turn)
        wait_for(lambda: not self._turn_is_due, 0.05)
        self.warden.offer(events, masters)
        return {
            "turns": self._turns,
            "activity": "exiting" if self.fatal_exit.is_under_way else stacks.main_activity(),
            "stopping": self.process.is_stopping(),
            **self._masters(),
            "rejected_by": self.process.masters.rejected_by(),
            "pulses": self.process.masters.by_configured_master(dict(hearing.latest)),
            "read": self.process.masters.read_so_far(),
            "last_job": self.process.last_jid(),
            "is_full": self.process.is_at_process_limit(len(jobs.of_this_process())),
            "sent": self.warden.sent,
        }

    def _reconnect(self, master: str, address: list[Any]) -> None:
        log.warning(
            "minion_lifecycle: reconnecting to %s:%s, whose publishes do not arrive", *address
        )
        self.process.reconnect(master, *address)
