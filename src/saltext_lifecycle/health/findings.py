"""What the watchdog has found, on disk for `status`, and the events still to be sent."""

import contextlib
import dataclasses
import time
from pathlib import Path
from typing import Any

from saltext_lifecycle import store
from saltext_lifecycle.errors import StoreError
from saltext_lifecycle.processes import ProcessId
from saltext_lifecycle.restart.record import utc
from saltext_lifecycle.stock.answers import Answer

OUTBOX_LIMIT = 50


@dataclasses.dataclass
class Finding:
    state: str
    hearing_proven: bool = False
    detail: str = ""
    master_fingerprint: str = ""
    offered_fingerprint: str = ""
    since: str = ""
    remedy: str = ""

    @classmethod
    def of(cls, answer: Answer) -> "Finding":
        keys = answer.trusted_key, answer.offered_key
        return cls(answer.health, False, answer.detail, *keys, remedy=answer.remedy)


@dataclasses.dataclass
class Health:
    main: ProcessId | None = None
    watchdog: ProcessId | None = None
    observe_only: bool = False
    own_key: str = ""  # A hash of the key files that `main` started with.
    masters: dict[str, Finding] = dataclasses.field(default_factory=dict)
    announced: list[str] = dataclasses.field(default_factory=list)  # Since `main` started.
    told: dict[str, str] = dataclasses.field(default_factory=dict)  # The last event's state.
    outbox: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    sequence: int = 0

    def note(self, master: str, finding: Finding, key_fingerprint: str) -> dict[str, Any] | None:
        """Keep the finding, and return the event that it causes, if any."""
        before, is_start = self.masters.get(master), master not in self.announced
        is_same = before and before.state == finding.state and not is_start
        finding.since = before.since if before and is_same else utc(time.time())
        self.masters[master] = finding
        previous = self.told.get(master, "unknown")
        # Each reconnection passes through `unknown`, which is no news.
        if finding.state == "unknown" or (finding.state == previous and not is_start):
            return None
        self.told[master] = finding.state
        self.announced += [master] if is_start else []
        self.sequence += 1
        event = {
            **vars(finding),
            "previous": previous,
            "master": master,
            "key_fingerprint": key_fingerprint,
            "start": is_start,
            "sequence": self.sequence,
        }
        self.outbox = [*self.outbox, event][-OUTBOX_LIMIT:]
        return event


def path_in(folder: Path) -> Path:
    return folder / "health.json"


def read(folder: Path) -> Health:
    # A damaged file must not disarm the watchdog, which finds all of this again.
    with contextlib.suppress(StoreError):
        return store.read(path_in(folder), Health) or Health()
    return Health()
