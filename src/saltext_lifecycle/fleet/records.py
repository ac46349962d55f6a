"""Reading a minion's restart records through published jobs.

The helper writes `done` only after the old process, known by pid and creation time, has gone. So
a job that returns such a record was run by a new process, whatever its pid. A minion that has lost
this extension is asked for the same file with stock functions.
"""

import contextlib
import dataclasses
import datetime
import json
from pathlib import Path
from typing import Any, NamedTuple

from saltext_lifecycle import record_folders, store
from saltext_lifecycle.fleet import results
from saltext_lifecycle.restart import record
from saltext_lifecycle.stock.fleet_client import Call

_HISTORY = Call("minion_lifecycle.history", (), {"limit": 10})
_VERSION = Call("test.version")
_PKI_DIR, _CONF_FILE = Call("config.get", ("pki_dir",)), Call("config.option", ("conf_file",))
# For telling an old failure from a new one.
_CLOCK = Call("status.time", (), {"format": "%s.%f"})
_STARTUP = Call("config.get", ("startup_states",))

_STATES = {*record.NEXT}.union(*record.NEXT.values())


@dataclasses.dataclass
class Entry:
    """What the master needs of a restart's summary."""

    restart_id: str
    state: str
    requested_at: str = ""
    requests: int = 1
    message: str = ""
    waiting_for: list[str] = dataclasses.field(default_factory=list)
    timings: dict[str, float] = dataclasses.field(default_factory=dict)
    shown_in_state_run: bool = False
    ended_at: float = 0.0  # Not in an event.

    @classmethod
    def parse(cls, summary: Any) -> "Entry":
        """Raises TypeError or ValueError for anything else that a minion might send."""
        entry = store.build(cls, summary)
        if entry.state not in _STATES:
            raise ValueError(f"unknown state {entry.state!r:.60}")
        entry.ended_by()
        entry.message = entry.message[: results.MESSAGE_LIMIT]
        return entry

    @property
    def is_over(self) -> bool:
        return self.state not in record.NEXT

    @property
    def can_be_dropped(self) -> bool:
        return "cancelled" in record.NEXT.get(self.state, ())

    def ended_by(self) -> float:
        """On the minion's clock. The time of the request is cut to the second."""
        requested = datetime.datetime.fromisoformat(self.requested_at.replace("Z", "+00:00"))
        return self.ended_at or requested.timestamp() + 1 + self.timings.get("total", 0)


@dataclasses.dataclass
class Reading:
    entries: list[Entry]  # Newest first.
    version: str
    clock: float | None
    runs_states_at_start: bool

    def get(self, restart_id: str) -> Entry | None:
        return next((entry for entry in self.entries if entry.restart_id == restart_id), None)


class Probe(NamedTuple):
    """One step towards the records. Minions at the same step share a publish."""

    step: str = "history"  # Without the extension: locate, find, then read or none.
    path: str = ""

    def calls(self, with_clock: bool) -> list[Call]:
        if self.step == "locate":
            return [_PKI_DIR, _CONF_FILE]
        if self.step == "find":
            folder = Path(self.path).parent
            return [Call("file.find", (str(folder),), {"name": record.path_in(folder).name})]
        if self.step == "none":
            return [_VERSION]
        file = Call("file.read", (str(record.path_in(Path(self.path))),))
        main = _HISTORY if self.step == "history" else file
        return [main, _VERSION, *([_CLOCK, _STARTUP] if with_clock else [])]

    def interpret(self, values: dict[str, Any], folder: str) -> "Reading | Probe | None":
        """The records, the next step, or None. `folder` holds them, if that is known."""
        with contextlib.suppress(TypeError, ValueError, KeyError, OverflowError, RecursionError):
            if self.step == "history":
                return _reading(values[_HISTORY.function], values)
            if self.step == "read":
                journal = store.build(record.Journal, json.loads(values["file.read"]))
                summaries = [each.history_entry() for each in reversed(journal.restarts)]
                return _reading(summaries, values)
            if self.step == "none":
                return _reading([], values)
            if self.step == "locate":
                opts = {call.args[0]: values[call.function] for call in (_PKI_DIR, _CONF_FILE)}
                return Probe("find", str(record_folders.usual_minion_folder(opts)))
            return self._choose(store.build(list[str], values["file.find"]))
        if self.step == "history":
            return Probe("read", folder) if folder else Probe("locate")
        return None

    def _choose(self, files: list[str]) -> "Probe | None":
        # A symbolic link on the minion gives the folder another name than the one worked out here.
        folders = [str(Path(file).parent) for file in files]
        if not folders:
            return Probe("none")
        if self.path in folders:
            return Probe("read", self.path)
        return Probe("read", folders[0]) if len(folders) == 1 else None


def _reading(summaries: Any, values: dict[str, Any]) -> Reading:
    entries = [Entry.parse(each) for each in store.build(list[Any], summaries)]
    clock = None
    with contextlib.suppress(KeyError, TypeError, ValueError):
        clock = float(values[_CLOCK.function])
    version = str(values.get(_VERSION.function, ""))[:60]
    return Reading(entries, version, clock, bool(values.get(_STARTUP.function)))
