"""Asking for a restart: check, record, hand over to the helper, and return."""

import dataclasses
import time
from collections.abc import Mapping
from random import SystemRandom
from typing import Any

from saltext_lifecycle import record_folders, settings, spare_code
from saltext_lifecycle.errors import LifecycleError, Refused
from saltext_lifecycle.managers.base import Manager
from saltext_lifecycle.processes import wait_for
from saltext_lifecycle.restart import record, refusals, revival
from saltext_lifecycle.restart.launch import Launch
from saltext_lifecycle.restart.plan import Plan
from saltext_lifecycle.restart.preflight import Findings, Preflight
from saltext_lifecycle.restart.record import Journal, Restart
from saltext_lifecycle.restart.situation import Situation
from saltext_lifecycle.stock import caller, line
from saltext_lifecycle.stock.instance import Instance

LEFT_ALONE = "The running minion was left alone."
# A restart that has stopped the old minion cannot take in another request, and is soon over.
_FINISH_WITHIN = 30.0
_OVERRIDES = ("splay", "drain_timeout", "on_timeout")


@dataclasses.dataclass(frozen=True)
class Request:
    reason: str = ""
    preflight: bool = True
    force: bool = False
    test: bool = False
    overrides: dict[str, Any] = dataclasses.field(default_factory=dict)
    finding: str = ""

    @classmethod
    def parse(cls, arguments: Mapping[str, Any]) -> "Request":
        flags = ("preflight", "force", "test")
        settings.reject_unknown("argument", arguments, ("reason", *_OVERRIDES, *flags))
        given = {name: value for name, value in arguments.items() if value is not None}
        overrides = {name: given[name] for name in _OVERRIDES if name in given}
        settings.Settings().override(overrides)
        return cls(
            reason=settings.text("reason", given.get("reason")),
            overrides=overrides,
            preflight=settings.flag("preflight", given.get("preflight", True)),
            force=settings.flag("force", given.get("force", False)),
            test=settings.flag("test", given.get("test", False)),
        )


def submit(opts: Mapping[str, Any], request: Request) -> dict[str, Any]:
    """Raises LifecycleError, with the minion untouched, unless a restart is (or would be) due."""
    try:
        with refusals.recorded(opts, request.reason, request.test, request.finding):
            return _Submission(opts, request).run()
    except LifecycleError as error:
        raise Refused(f"Cannot restart: {error}\n{LEFT_ALONE}") from error


class _Submission:
    def __init__(self, opts: Mapping[str, Any], request: Request) -> None:
        self._request, self._asker, self._began = request, caller.asker(opts), time.time()
        self._stopped = False
        folder = record_folders.minion_folder(opts)
        if not wait_for(lambda: _takes_requests(record.read(folder)), _FINISH_WITHIN):
            raise Refused("Another restart is still starting the minion. Ask again when it ends.")
        self._situation = Situation.of(opts, or_stopped=True)
        self._settings = self._situation.settings.override(request.overrides)

    def run(self) -> dict[str, Any]:
        minion = self._situation.minion
        if not minion or (self._is_stopped(minion) and not self._was_upgraded(minion)):
            raise Refused(f"No minion runs on {self._situation.conf_file}. Start it instead.")
        journal = record.read(self._situation.folder)
        self._check_journal(journal, minion)
        manager = self._manager()
        with Launch(manager.site, self._situation.next_command(manager)) as launch:
            preflight = self._situation.preflight(manager, self._request.preflight)
            if not (self._request.test or journal.pending):
                launch.prepare()
                spare_code.keep(self._situation.folder)  # Slow, so done while the preflight runs.
            findings = self._check(minion, preflight)
            if self._request.test:
                return self._answer(None, manager, findings)
            restart = self._schedule(minion, manager, findings, launch)
        if self._stopped:
            restart = self._see_through(restart)
        return self._answer(restart, manager, findings)

    def _is_stopped(self, minion: Instance) -> bool:
        self._stopped = line.is_stopping(minion)
        return self._stopped

    def _was_upgraded(self, minion: Instance) -> bool:
        looked = self._situation.preflight(self._situation.manager(), ask_masters=False)
        return revival.was_upgraded(minion.profile, looked.findings())

    def _see_through(self, restart: Restart) -> Restart:
        """This job's return needs a minion to carry it, so here it is the job that waits."""
        folder = self._situation.folder
        wait_for(lambda: not record.read(folder).pending, self._settings.start_timeout)
        return record.read(folder).get(restart.id) or restart

    def _manager(self) -> Manager:
        manager = self._situation.manager()
        assert manager
        if obstacle := manager.obstacle():
            raise Refused(obstacle)
        return manager

    def _check(self, minion: Instance, preflight: Preflight) -> Findings:
        twins = minion.twins()
        findings = preflight.findings()
        refusal = refusals.RejectedKey if findings.is_rejected else Refused
        if twins:
            raise refusal(f"A second minion (pid {twins[0].pid}) runs on this config. Stop it.")
        if findings.problems and self._request.preflight:
            raise refusal("\n".join(findings.problems))
        earlier = record.read(self._situation.folder).rollback_of(findings.config_digest)
        if earlier and not self._request.force:
            later = "wait until a day after that, " if earlier.timed_out else ""
            raise refusal(
                f"Restart {earlier.id} tried this same config and had to roll it back. "
                f"Change the config, {later}or pass force=True."
            )
        return findings

    def _check_journal(self, journal: Journal, minion: Instance) -> None:
        if hold := journal.active_hold:
            raise Refused(f"{hold} Run minion_lifecycle.release to allow them.")
        if (
            not journal.pending
            and not self._request.force
            and journal.would_loop(minion.main.age())
        ):
            raise Refused(
                f"The last {record.LOOP_LENGTH} restarts were each asked within a minute of the "
                "start before. That is a loop: find what keeps asking, or pass force=True."
            )

    def _schedule(
        self, minion: Instance, manager: Manager, findings: Findings, launch: Launch
    ) -> Restart:
        chosen = self._settings
        splay = SystemRandom().uniform(0, chosen.splay)
        with record.editing(self._situation.folder) as journal:
            self._check_journal(journal, minion)
            if not _takes_requests(journal) or not (minion.main.alive() or self._stopped):
                raise Refused("Another restart stopped the minion just now. Ask again.")
            if restart := journal.pending:
                restart.requests += 1
                restart.add_request(self._request.reason, self._asker)
                restart.splay = min(restart.splay, splay + time.time() - restart.requested_at)
                restart.preflight &= self._request.preflight
                restart.finding = self._request.finding or restart.finding
                for name in self._request.overrides.keys() - {"splay"}:
                    setattr(restart, name, getattr(chosen, name))
                    restart.terms_set_by = restart.requests
                return restart
            restart = Restart.of(minion.main, self._began)
            restart.add_request(self._request.reason, self._asker)
            restart.finding = self._request.finding
            restart.splay, restart.preflight = splay, self._request.preflight
            restart.drain_timeout, restart.on_timeout = chosen.drain_timeout, chosen.on_timeout
            restart.manager, restart.warnings = str(manager), findings.warnings
            # The helper needs this lock for its first step, so it acts only on a saved record.
            command = self._situation.next_command(manager)
            restart.helper = launch.carry_out(
                Plan(
                    restart.id, manager.site, chosen, command, findings, manager.name, self._stopped
                )
            )
            journal.add(restart)
            return restart

    def _answer(
        self, restart: Restart | None, manager: Manager, findings: Findings
    ) -> dict[str, Any]:
        terms = restart or self._settings
        late = "go ahead regardless" if terms.on_timeout == "force" else "give up"
        when = (
            f"restart through {manager} once this job has returned and other jobs have ended, "
            f"or {late} if they take more than {terms.drain_timeout:g} s."
        )
        if terms.splay:
            when += f" A splay adds {'' if restart else 'up to '}{terms.splay:.0f} s first."
        if self._stopped:
            when = f"be started through {manager}, as an upgrade has stopped it."
        merged = bool(restart and restart.requests > 1)
        return {
            "restart_id": restart and restart.id,
            "state": restart.state if restart else "predicted",
            "merged": merged,
            "manager": str(manager),
            "records": str(self._situation.folder),
            "comment": ("Joined the pending restart. " if merged else "")
            + f"The minion {'will' if restart else 'would'} {when}",
            "warnings": findings.warnings,
        }


def _takes_requests(journal: Journal) -> bool:
    return not journal.pending or journal.pending.can_be_dropped
