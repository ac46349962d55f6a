"""The record of each restart: a small state machine, written to disk at each step."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from saltext_lifecycle import privileges, store
from saltext_lifecycle.processes import ProcessId
from saltext_lifecycle.restart import orphan

HISTORY_LIMIT = 50
REASON_LIMIT = 10
MESSAGE_LIMIT = 4000
_END_OF_TIME = 2**34
# This many restarts in a row, each asked of a minion younger than this, are a loop.
LOOP_LENGTH, LOOP_UPTIME = 5, 60.0
# A timeout may have been the master's doing, so the same config gets another try.
RETRY_TIMED_OUT_AFTER = 86400.0

NEXT = {
    "requested": {"draining", "refused", "cancelled", "aborted"},
    "draining": {"stopping", "refused", "cancelled", "aborted"},
    "stopping": {"starting", "failed"},
    "starting": {"done", "rolled_back", "failed"},
}
FAILURES = ("refused", "aborted", "rolled_back", "failed")
OUTCOMES = ("done", "cancelled", *FAILURES)


@dataclasses.dataclass
class Restart:
    id: str
    requested_at: float
    old: ProcessId
    uptime: float
    state: str = "requested"
    reasons: list[str] = dataclasses.field(default_factory=list)
    requests: int = 1
    askers: list[ProcessId] = dataclasses.field(default_factory=list)
    splay: float = 0.0
    drain_timeout: float = 0.0
    on_timeout: str = "abort"
    terms_set_by: int = 1  # Which request gave those two. The time counts from that one.
    preflight: bool = True
    finding: str = ""  # What the watchdog found, if it asked.
    config_digest: str = ""  # Of the config that it tried.
    timed_out: bool = False  # Its minion never connected, and nothing showed why.
    manager: str = ""
    helper: ProcessId | None = None
    new: ProcessId | None = None
    waiting_for: list[str] = dataclasses.field(default_factory=list)
    entered: dict[str, float] = dataclasses.field(default_factory=dict)
    message: str = ""
    warnings: list[str] = dataclasses.field(default_factory=list)
    log: list[str] = dataclasses.field(default_factory=list)  # Until `editing` saves it apart.
    sent_to_master: bool = False
    shown_in_state_run: bool = False

    def __post_init__(self) -> None:
        is_known = self.state in NEXT or self.state in OUTCOMES
        if not is_known or self.state not in ("requested", *self.entered):
            raise ValueError(f"a restart cannot be in the state {self.state!r:.40}")
        if not 0 <= self.requested_at < _END_OF_TIME:
            raise ValueError("a restart has an impossible date")

    @classmethod
    def of(cls, old: ProcessId, requested_at: float) -> "Restart":
        stamp = time.strftime("%Y%m%d%H%M%S", time.gmtime(requested_at))
        return cls(f"{stamp}-{os.urandom(3).hex()}", requested_at, old, old.age())

    @property
    def is_over(self) -> bool:
        return self.state not in NEXT

    @property
    def can_be_dropped(self) -> bool:
        """Nothing has been stopped yet."""
        return "cancelled" in NEXT.get(self.state, ())

    def advance(self, state: str, message: str = "") -> None:
        if state not in NEXT.get(self.state, ()):
            raise ValueError(f"A restart cannot go from {self.state} to {state}")
        self.state, self.message, self.waiting_for = state, message[:MESSAGE_LIMIT], []
        self.entered[state] = time.time()

    def add_request(self, reason: str, asker: ProcessId | None) -> None:
        if reason and reason not in self.reasons:
            self.reasons = [*self.reasons, reason][-REASON_LIMIT:]
        self.askers = [each for each in {*self.askers, asker} if each and each.alive()]

    def history_entry(self) -> dict[str, Any]:
        ended_at = self.entered[self.state] if self.is_over else 0.0
        more = {"shown_in_state_run": self.shown_in_state_run, "ended_at": ended_at}
        return self.summary() | more

    def failure(self) -> str:
        return f"The last restart ({self.id}) ended as {self.state}: {self.message}"

    def summary(self) -> dict[str, Any]:
        """What users and the master are told. The log stays out, as it may hold secrets."""
        moments = {"requested": self.requested_at, **self.entered}
        times = list(moments.values())
        spans = zip(moments, times, times[1:], strict=False)
        timings = {state: round(end - start, 3) for state, start, end in spans}
        if self.is_over:
            timings["total"] = round(times[-1] - times[0], 3)
        return {
            "restart_id": self.id,
            "state": self.state,
            "requested_at": utc(self.requested_at),
            "reasons": self.reasons,
            "requests": self.requests,
            "manager": self.manager,
            "old_pid": self.old.pid,
            "new_pid": self.new and self.new.pid,
            "waiting_for": self.waiting_for,
            "timings": timings,
            "message": self.message,
            "warnings": self.warnings,
        }


@dataclasses.dataclass
class Hold:
    reason: str
    until: float

    def __str__(self) -> str:
        why = f" ({self.reason})" if self.reason else ""
        return f"Restarts are on hold until {utc(self.until)}{why}."


@dataclasses.dataclass
class Journal:
    restarts: list[Restart] = dataclasses.field(default_factory=list)  # Oldest first.
    hold: Hold | None = None

    @property
    def pending(self) -> Restart | None:
        return next((restart for restart in self.restarts if not restart.is_over), None)

    @property
    def last(self) -> Restart | None:
        finished = [restart for restart in self.restarts if restart.is_over]
        return max(finished, key=lambda restart: restart.entered[restart.state], default=None)

    @property
    def active_hold(self) -> Hold | None:
        return self.hold if self.hold and self.hold.until > time.time() else None

    def get(self, restart_id: str) -> Restart | None:
        return next((restart for restart in self.restarts if restart.id == restart_id), None)

    def add(self, restart: Restart) -> None:
        self.restarts.append(restart)
        if len(self.restarts) > HISTORY_LIMIT:
            # A flood of refusals must not hide a loop from the brake.
            needed = self._carried_out()[-LOOP_LENGTH:]
            self.restarts.remove(next(r for r in self.restarts if r.is_over and r not in needed))

    def _carried_out(self) -> list[Restart]:
        return [restart for restart in self.restarts if "stopping" in restart.entered]

    def rollback_of(self, config_digest: str) -> Restart | None:
        """The restart that rolled this config back, unless it has worked since."""
        tried = [each for each in self.restarts if each.config_digest == config_digest]
        if not (config_digest and tried and tried[-1].state == "rolled_back"):
            return None
        is_forgiven = time.time() - tried[-1].entered["rolled_back"] > RETRY_TIMED_OUT_AFTER
        return None if tried[-1].timed_out and is_forgiven else tried[-1]

    def would_loop(self, uptime: float) -> bool:
        uptimes = [restart.uptime for restart in self._carried_out()[-LOOP_LENGTH:]] + [uptime]
        return len(uptimes) > LOOP_LENGTH and max(uptimes) < LOOP_UPTIME


def utc(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))


def path_in(folder: Path) -> Path:
    return folder / "restarts.json"


def _log_path(folder: Path, restart_id: str) -> Path:
    return folder / "logs" / f"{Path(restart_id).name}.log"


def read_log(folder: Path, restart_id: str) -> list[str]:
    with contextlib.suppress(OSError):
        return _log_path(folder, restart_id).read_text("utf-8", "replace").splitlines()
    return []


def _move_logs_out(journal: Journal, folder: Path) -> None:
    """A master reads the whole journal from a minion that has lost this extension."""
    if logged := [restart for restart in journal.restarts if restart.log]:
        for restart in logged:
            text = "\n".join(restart.log)
            store.write_bytes(_log_path(folder, restart.id), text.encode(errors="replace"))
            restart.log = []
        kept = {_log_path(folder, restart.id) for restart in journal.restarts}
        for path in set((folder / "logs").iterdir()) - kept:
            path.unlink()


@contextlib.contextmanager
def editing(folder: Path) -> Iterator[Journal]:
    privileges.check_records(folder)
    with store.locked(folder / "lock"):
        journal = store.read(path_in(folder), Journal) or Journal()
        before = repr(journal)
        if (pending := journal.pending) and orphan.is_orphan(pending):
            orphan.settle(pending, folder)
        yield journal
        _move_logs_out(journal, folder)
        if repr(journal) != before:
            store.write(path_in(folder), journal)


def read(folder: Path) -> Journal:
    privileges.check_records(folder)
    journal = store.read(path_in(folder), Journal) or Journal()
    if orphan.is_orphan(journal.pending):
        with editing(folder) as journal:
            pass
    return journal
