"""Dropping a pending restart, and keeping restarts from happening."""

import time
from collections.abc import Mapping
from typing import Any

from saltext_lifecycle import record_folders, settings
from saltext_lifecycle.errors import Refused
from saltext_lifecycle.restart import record, report
from saltext_lifecycle.stock import instance, line


def _drop_pending(journal: record.Journal, opts: Mapping[str, Any], message: str) -> str | None:
    if not (pending := journal.pending) or not pending.can_be_dropped:
        return None
    pending.advance("cancelled", message)
    minion = instance.published(record_folders.minion_folder(opts))
    if minion and line.is_tuned_in(minion):
        report.send(journal, minion.profile)
    return pending.id


def cancel(opts: Mapping[str, Any]) -> dict[str, Any]:
    with record.editing(record_folders.minion_folder(opts)) as journal:
        cancelled = _drop_pending(journal, opts, "Cancelled on request.")
        if journal.pending:
            raise Refused(f"Cannot cancel: restart {journal.pending.id} has stopped the minion.")
    comment = "The restart was cancelled." if cancelled else "No restart is pending."
    return {"cancelled": cancelled, "comment": comment}


def hold(opts: Mapping[str, Any], duration: Any, reason: Any) -> dict[str, Any]:
    until = time.time() + settings.positive_seconds("duration", duration)
    new = record.Hold(settings.text("reason", reason), until)
    with record.editing(record_folders.minion_folder(opts)) as journal:
        journal.hold = new
        cancelled = _drop_pending(journal, opts, f"Cancelled by a hold. {new}")
    return {"until": record.utc(until), "cancelled": cancelled, "comment": str(new)}


def release(opts: Mapping[str, Any]) -> dict[str, Any]:
    with record.editing(record_folders.minion_folder(opts)) as journal:
        released, journal.hold = bool(journal.active_hold), None
    comment = "Restarts are allowed again." if released else "There was no hold."
    return {"released": released, "comment": comment}
