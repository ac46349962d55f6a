"""Telling the master how each restart ended."""

import contextlib
from typing import Any

from saltext_lifecycle.restart import orphan, record
from saltext_lifecycle.stock import internals
from saltext_lifecycle.stock.instance import Profile


def event_for(restart: record.Restart, minion_id: str) -> tuple[str, dict[str, Any]]:
    return f"salt/minion_lifecycle/{minion_id}/restart/{restart.state}", restart.summary()


def send(journal: record.Journal, through: Profile) -> None:
    """Hand each outcome that the master has not had to a minion that is tuned in."""
    if internals.EVENT_BUS in through.lost:
        return
    with contextlib.suppress(OSError):
        for restart in journal.restarts:
            if restart.is_over and not restart.sent_to_master:
                through.bus.tell_master(*event_for(restart, through.id))
                restart.sent_to_master = True


def send_overdue(through: Profile, orphans_only: bool) -> bool:
    """Returns whether no restart is pending."""
    journal = record.read(through.folder)
    unsent = [each for each in journal.restarts if each.is_over and not each.sent_to_master]
    if any(each.message.startswith(orphan.DIED) or not orphans_only for each in unsent):
        with record.editing(through.folder) as journal:
            send(journal, through)
    return not journal.pending
