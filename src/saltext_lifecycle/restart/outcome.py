"""The end of a restart: the held jobs, the record, and the event."""

import contextlib
import dataclasses

from saltext_lifecycle import store
from saltext_lifecycle.errors import StoreError
from saltext_lifecycle.processes import ProcessId
from saltext_lifecycle.restart import courier, gate, record, report
from saltext_lifecycle.restart.plan import Plan
from saltext_lifecycle.restart.record import Journal, Restart
from saltext_lifecycle.stock import instance, internals, line
from saltext_lifecycle.stock.instance import Profile


@dataclasses.dataclass
class Outcome:
    state: str
    message: str
    new: ProcessId | None
    warnings: list[str]
    log: list[str]
    timed_out: bool

    def conclude(self, plan: Plan, last_read: Restart) -> None:
        """The master is told even if the record can no longer be read or written."""
        old = plan.site.minion.profile
        running = instance.find(plan.next_profile) or instance.find(old)
        through = running.profile if running and line.can_pass_on_events(running) else None
        self.warnings += gate.hand_over(old.folder, through)
        restart = last_read
        try:
            with record.editing(old.folder) as journal:
                if saved := journal.get(plan.restart_id):
                    restart = saved
                else:
                    journal.add(restart)
                if restart.is_over:
                    return  # It was cancelled meanwhile.
                self._enter(plan, restart, journal, through)
                if self.new and plan.next_profile.folder != old.folder:  # pki_dir has changed.
                    store.write(record.path_in(plan.next_profile.folder), journal)
        except StoreError as error:
            if not restart.is_over:
                self.warnings.append(str(error))
                self._enter(plan, restart, Journal([restart]), through)
        if internals.EVENT_BUS in through.lost if through else self.state != "done":
            _announce(plan, restart)

    def _enter(
        self, plan: Plan, restart: Restart, journal: Journal, through: Profile | None
    ) -> None:
        if self.new and restart.state == "stopping":
            restart.advance("starting")
        restart.advance(self.state, self.message)
        restart.new, restart.log, restart.timed_out = self.new, self.log, self.timed_out
        restart.warnings = list(dict.fromkeys(restart.warnings + self.warnings))
        if through and not plan.findings.is_rejected:
            report.send(journal, through)


def _announce(plan: Plan, restart: Restart) -> None:
    old = plan.site.minion.profile
    if courier.reaches_master(plan, report.event_for(restart, old.id)):
        with contextlib.suppress(StoreError), record.editing(old.folder) as journal:
            if saved := journal.get(restart.id):
                saved.sent_to_master = True
