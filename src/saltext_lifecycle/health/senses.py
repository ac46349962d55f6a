"""Turning what the hook and the kernel say about a minion into a `Look`."""

import contextlib
import hashlib
import random
import time
from pathlib import Path
from typing import Any

from saltext_lifecycle.errors import StoreError
from saltext_lifecycle.health.event_loop import EventLoop
from saltext_lifecycle.health.verdict import Look
from saltext_lifecycle.restart import record
from saltext_lifecycle.stock import fingerprints, line
from saltext_lifecycle.stock.instance import Instance

_DAY = 86400.0


def own_key_of(minion: Instance) -> str:
    """A hash of the key pair, or '' if either half is missing."""
    folder = Path(minion.profile.connection["pki_dir"])
    with contextlib.suppress(OSError):
        halves = [(folder / name).read_bytes().split() for name in ("minion.pem", "minion.pub")]
        return hashlib.sha256(repr(halves).encode()).hexdigest()[:16] if all(halves) else ""
    return ""


def fingerprint_of(minion: Instance, name: str) -> str:
    return fingerprints.of_file(Path(minion.profile.connection["pki_dir"], f"{name}.pub"))


class Senses:
    def __init__(self, minion: Instance, tick: float, masters: list[str]) -> None:
        self._minion, self._tick = minion, tick
        self._pulses: dict[str, list[Any]] = {}
        self._read: dict[str, tuple[int, int]] = {}
        self._loop, self._looked_at = EventLoop(minion), time.monotonic()
        self._said: dict[str, Any] = {
            "turns": -1,
            "pulses": {},
            "read": {},
            "last_job": "",
            "is_full": False,
            "sent": 0,
            "attached": dict.fromkeys(masters, False),
            "signing_in": [],
            "rejected_by": [],
        }

    @property
    def sent(self) -> int:
        """The sequence number of the last event that the minion has sent on."""
        return int(self._said["sent"])

    def look(self, own_key_changed: bool, may_restart: bool, offer: dict[str, Any]) -> Look:
        before, patience, hook_is_silent = self._said, max(self._tick, 1), False
        try:
            said = line.Question(self._minion, "look", **offer).answer(patience)
        except line.NoAnswer:
            stopping, hook_is_silent = self._minion.main.is_told_to_stop(), True
            said = {**before, "activity": "", "stopping": stopping}
        self._said = said
        now = time.monotonic()
        waited, self._looked_at = now - self._looked_at, now
        # The hook shows no pulse while Salt redials, and the old one again afterwards.
        pulses = {m: pulse for m, pulse in said["pulses"].items() if pulse != self._pulses.get(m)}
        self._pulses |= pulses
        journal = self._journal() if may_restart else record.Journal()
        recoveries, pending = _recoveries(journal), journal.pending
        is_replaced = pending and pending.old == self._minion.main and not pending.can_be_dropped
        loop = self._loop.look(
            said["turns"] != before["turns"], bool(said["activity"]), hook_is_silent
        )
        return Look(
            # A longer gap means that we were suspended too, and saw nothing of it.
            elapsed=min(waited, self._tick + patience),
            loop="exiting" if said["activity"] == "exiting" else loop,
            attached=said["attached"],
            pulses={master: interval for master, (_, interval) in pulses.items()},
            named_by=[master for master, (pulse, _) in pulses.items() if self._is_named_in(pulse)],
            read_from=[
                m for m, (key, serial) in said["read"].items() if self._is_new(m, key, serial)
            ],
            signing_in=said["signing_in"],
            rejected_by=said["rejected_by"],
            job_heard=said["last_job"] != before["last_job"],
            is_full=said["is_full"],
            hook_is_silent=hook_is_silent,
            stopping=said["stopping"] or bool(is_replaced),
            own_key_changed=own_key_changed,
            recoveries=len(recoveries),
            since_recovery=min(recoveries, default=0.0),
            luck=random.random(),
        )

    def _is_new(self, master: str, key: int, serial: int) -> bool:
        """When Salt redials, it forgets the serial number without having read anything."""
        last_key, last_serial = self._read.get(master, (None, 0))
        if is_new := key != last_key or serial > last_serial:
            self._read[master] = key, serial
        return is_new

    def _is_named_in(self, pulse: str) -> bool:
        named = pulse.split(",")[1:]
        return bool(named) and fingerprints.short(fingerprint_of(self._minion, "minion")) in named

    def _journal(self) -> record.Journal:
        with contextlib.suppress(StoreError):
            return record.read(self._minion.profile.folder)
        return record.Journal()


def _recoveries(journal: record.Journal) -> list[float]:
    """How long ago each restart that the watchdog caused in the last day was."""
    stops = [
        r.entered["stopping"] for r in journal.restarts if r.finding and "stopping" in r.entered
    ]
    return [age for stop in stops if (age := abs(time.time() - stop)) < _DAY]
