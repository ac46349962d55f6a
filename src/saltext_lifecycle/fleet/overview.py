"""How each minion of a fleet is doing."""

import collections
import dataclasses
from typing import Any

from saltext_lifecycle import store
from saltext_lifecycle.fleet import arguments, results, targets
from saltext_lifecycle.fleet.arguments import Patience
from saltext_lifecycle.fleet.records import Entry
from saltext_lifecycle.stock.fleet_client import Call, Client

NO_ANSWER = "no_answer"
_STATUS = Call("minion_lifecycle.status")
_RESTARTS = ("last", "pending")


@dataclasses.dataclass
class Status:
    health: str = "unknown"
    watchdog: str = ""
    running: str = ""
    installed: str = ""
    drift: list[str] = dataclasses.field(default_factory=list)
    compatibility: list[str] = dataclasses.field(default_factory=list)
    pending: str = ""
    last_restart: str = ""
    last_restart_at: str = ""
    problems: list[str] = dataclasses.field(default_factory=list)

    @property
    def has_answered(self) -> bool:
        return self.health != NO_ANSWER

    @classmethod
    def parse(cls, returned: Any) -> "Status":
        try:
            last, pending = (returned[key] and Entry.parse(returned[key]) for key in _RESTARTS)
            hold = returned["hold"]
            on_hold = [f"Restarts are on hold until {hold['until']}."] if hold else []
            fields = {
                "health": returned.get("health", "unknown"),
                "watchdog": returned.get("watchdog", ""),
                "running": (returned["running"] or {}).get("salt", ""),
                "installed": (returned["installed"] or {}).get("salt", ""),
                "drift": returned["drift"],
                "compatibility": list(returned.get("compatibility", ())),
                "pending": pending.state if pending else "",
                "last_restart": last.state if last else "",
                "last_restart_at": last.requested_at if last else "",
                "problems": returned["problems"] + on_hold,
            }
            return store.build(cls, fields)
        except (TypeError, ValueError, KeyError, AttributeError):
            return cls(problems=[results.complaint(returned)])

    def fault(self, version: str, strict: bool) -> str:
        if not self.has_answered:
            return "Did not answer"
        if not self.running:
            return "Gave no status"
        if self.health not in ("healthy", "unknown"):
            return "Not healthy"
        if not arguments.is_version(self.running, version):
            return f"Not running Salt {version}"
        if strict and (self.drift or self.pending or not self.installed):
            return "Not running what is on disk"
        return ""


def survey(client: Client, ids: list[str], patience: Patience) -> dict[str, Status]:
    answers = targets.ask_all(client, ids, _STATUS, patience.answer)
    return {
        minion: Status.parse(answers[minion]) if minion in answers else Status(NO_ANSWER)
        for minion in ids
    }


def report(statuses: dict[str, Status], version: str, strict: bool) -> dict[str, Any]:
    faults = collections.defaultdict(list)
    for minion, status in statuses.items():
        faults[status.fault(version, strict)].append(minion)
    return {
        "minions": {minion: vars(status) for minion, status in statuses.items()},
        "summary": dict(collections.Counter(status.health for status in statuses.values())),
        "errors": [f"{fault}: {targets.some(ids)}" for fault, ids in faults.items() if fault],
    }
