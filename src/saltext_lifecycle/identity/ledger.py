"""Which key each id's data was gathered under, and what is still owed for it."""

import contextlib
import dataclasses
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Any

from saltext_lifecycle import record_folders, store
from saltext_lifecycle.errors import StoreError

# A purged id is remembered so that it is repaired if its key comes back.
REMEMBER_SECONDS = 30 * 86400
REMEMBER_IDS = 100_000
REMEMBER_REVOKED_SECONDS = 86400
UNKNOWN = ""


@dataclasses.dataclass
class Purge:
    reason: str
    old: str
    new: str


@dataclasses.dataclass
class Repair:
    since: float
    tries: int = 0
    busy_until: float = 0.0


@dataclasses.dataclass
class Revoked:
    """A key that stopped being an id's accepted key, and when the id's key last changed."""

    key: str
    at: float


@dataclasses.dataclass
class Ledger:
    """Every mapping is by minion id. This is a released format: add fields, change none."""

    keys: dict[str, str] = field(default_factory=dict)
    # While a key's stamp stays the same, the key need not be read again.
    stamps: dict[str, str] = field(default_factory=dict)
    # Ids whose data is still there although the key it was gathered under is not, and that key.
    departed: dict[str, str] = field(default_factory=dict)
    # Saved before anything is removed, so that a crash repeats the purge.
    unfinished: dict[str, Purge] = field(default_factory=dict)
    purged_at: dict[str, float] = field(default_factory=dict)
    repairs: dict[str, Repair] = field(default_factory=dict)
    revoked: dict[str, Revoked] = field(default_factory=dict)
    # When any accepted key was last removed or replaced.
    changed_at: float = 0.0
    # When it was last built again from file times, because both of its files were damaged.
    rebuilt_at: float = 0.0

    def knows(self, minion_id: str) -> bool:
        return minion_id in self.keys or minion_id in self.departed or minion_id in self.unfinished

    def owner(self, minion_id: str) -> str:
        """The key that this id's data was gathered under."""
        if minion_id in self.unfinished:
            return self.unfinished[minion_id].old
        return self.departed.get(minion_id, self.keys.get(minion_id, UNKNOWN))

    def awaits_purge(self, minion_id: str) -> bool:
        return minion_id in self.unfinished or minion_id in self.departed

    def is_settled(self, minion_id: str, fingerprint: str) -> bool:
        return self.keys.get(minion_id) == fingerprint and not self.awaits_purge(minion_id)

    def may_return(self, minion_id: str, now: float, grace: float) -> bool:
        """Whether the id's former key went so lately that it loses nothing if it comes back."""
        return minion_id in self.revoked and abs(now - self.revoked[minion_id].at) < grace

    def owe(self, minion_id: str, reason: str, new: str) -> None:
        self.unfinished[minion_id] = Purge(reason, self.owner(minion_id), new)
        self.departed.pop(minion_id, None)

    def _revoke(self, minion_id: str, now: float) -> None:
        self.revoked[minion_id], self.changed_at = Revoked(self.owner(minion_id), now), now

    def saw_key(self, minion_id: str, fingerprint: str, now: float, grace: float) -> None:
        """Note an accepted key that is not the one on record."""
        is_known, owner = self.knows(minion_id), self.owner(minion_id)
        if minion_id in self.revoked and self.revoked[minion_id].key == fingerprint:
            if self.may_return(minion_id, now, grace):
                del self.revoked[minion_id]
        elif is_known and owner not in (UNKNOWN, fingerprint):
            self._revoke(minion_id, now)
        if minion_id in self.unfinished:
            self.unfinished[minion_id].new = fingerprint
        elif is_known and owner != fingerprint:
            self.departed[minion_id] = owner
        else:
            self.departed.pop(minion_id, None)
            if not is_known and minion_id in self.purged_at:
                # A minion that kept running does not send its grains again by itself.
                self.repairs[minion_id] = Repair(now)
        self.keys[minion_id] = fingerprint

    def saw_no_key(self, minion_id: str, now: float) -> None:
        self._revoke(minion_id, now)
        if minion_id in self.unfinished:
            self.unfinished[minion_id].new = UNKNOWN
        else:
            self.departed[minion_id] = self.owner(minion_id)
        for by_id in (self.keys, self.stamps):
            by_id.pop(minion_id, None)

    def finish(self, minion_id: str, now: float) -> None:
        del self.unfinished[minion_id]
        self.purged_at.pop(minion_id, None)  # Keeps the mapping in order of time.
        self.purged_at[minion_id] = now
        self.repairs.pop(minion_id, None)
        if minion_id in self.keys:
            self.repairs[minion_id] = Repair(now)

    def forget_old_entries(self, now: float) -> None:
        newest = list(self.purged_at.items())[-REMEMBER_IDS:]
        self.purged_at = {name: at for name, at in newest if now - at < REMEMBER_SECONDS}
        self.revoked = {
            name: each
            for name, each in self.revoked.items()
            if name in self.departed or now - each.at < REMEMBER_REVOKED_SECONDS
        }


class LedgerFile:
    """The ledger and a copy of it, beside the cache that they describe."""

    def __init__(self, opts: Mapping[str, Any]) -> None:
        self.path = record_folders.cache_folder(opts) / "ledger.json"
        self.copy = self.path.with_name("ledger-copy.json")
        self.lock = self.path.with_suffix(".lock")

    def read(self) -> Ledger | None:
        """None if there is no ledger yet. Raises StoreError if both files are damaged."""
        try:
            return store.read(self.path, Ledger) or store.read(self.copy, Ledger)
        except StoreError:
            if ledger := store.read(self.copy, Ledger):
                return ledger
            raise

    def is_whole(self) -> bool:
        """Whether the two files are alike, as `write` leaves them."""
        with contextlib.suppress(OSError):
            return self.path.read_bytes() == self.copy.read_bytes()
        return False

    def write(self, ledger: Ledger) -> None:
        store.write(self.path, ledger)
        store.write(self.copy, ledger)

    def peek(self) -> Ledger:
        """A shared copy that costs one stat while the file is unchanged. Do not modify it."""
        stamp = store.stamp(self.path)
        if self.path not in _peeked or _peeked[self.path][0] != stamp:
            try:
                _peeked[self.path] = stamp, self.read() or Ledger()
            except StoreError:
                _peeked[self.path] = stamp, Ledger()  # The next reconcile builds it again.
        return _peeked[self.path][1]


_peeked: dict[Path, tuple[tuple[int, ...], Ledger]] = {}
