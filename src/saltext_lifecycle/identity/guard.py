"""Stands before Salt's cache, so that a request never gets ahead of the purge that is owed.

It runs inside the master's workers. Data from under another key is withheld from every reader, and
purged when the new key first writes. If our own records fail, requests still go on: a minion that
cannot get its pillar cannot start.
"""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Mapping
from typing import Any

from saltext_lifecycle import record_folders, spare_code, store
from saltext_lifecycle.errors import LifecycleError, Refused, StoreError
from saltext_lifecycle.identity import ids, reconcile, setup_check
from saltext_lifecycle.identity.ledger import LedgerFile
from saltext_lifecycle.stock import cache_drivers, fingerprints, keystore, minion_data

log = logging.getLogger(__name__)

# A reconcile that has failed, as on a full disk, must not be paid for again by each request.
_RETRY_AFTER = 10.0


class _Worker(threading.local):
    """A worker serves one request at a time, which tells us when the present one began."""

    last_pillar_at = 0.0


_worker = _Worker()
_failed_at: dict[str, float] = {}


def install() -> None:
    """Called as Salt loads the engine. A master does that before it forks its workers."""
    opts = cache_drivers.starting_masters_opts()
    if not opts or not setup_check.has_engine(opts):
        return
    spare = None
    with contextlib.suppress(StoreError, OSError):
        store.make_folder(record_folders.cache_folder(opts))
        spare = spare_code.keep(record_folders.cache_folder(opts))
    cache_drivers.install_guard(opts, spare and spare / "cache")


@functools.lru_cache(maxsize=64)
def _log_once(message: str) -> None:
    log.error("The minion_lifecycle cache driver cannot update the key ledger. %s", message)


def _refusal(minion_id: str) -> Refused:
    return Refused(
        f"Withheld the pillar of {minion_id!r}: its key changed during the request, so the pillar "
        "may be the former machine's. The minion asks again."
    )


class Guard:
    """One for each `salt.cache.Cache`. Salt's PillarCache makes its own for each request."""

    def __init__(self, opts: Mapping[str, Any], cachedir: str | None, names_driver: bool) -> None:
        """`names_driver`: the Cache was given a `driver`, as PillarCache's is."""
        self.opts, self._cachedir, self._names_driver = opts, cachedir, names_driver
        self.file = LedgerFile(opts)
        # The pillar entry that was last looked for, and the keys that were accepted then.
        self._compiling: tuple[str, list[str]] | None = None

    @functools.cached_property
    def keys(self) -> keystore.KeyStore:
        return keystore.open_keys(self.opts)

    def _is_served_pillar(self, bank: str) -> bool:
        return self._names_driver and bank in minion_data.PILLAR_BANKS

    def cache_for(self, bank: str, key: str | None = None) -> Any:
        """What minions are served never comes from a worker's memory, which no purge reaches."""
        if self._is_served_pillar(bank):
            return cache_drivers.pillar_cache(self.opts, self._cachedir)
        if minion_data.classify(bank, key or "")[0] == "mine":
            return cache_drivers.data_cache(self.opts, self._cachedir)
        return cache_drivers.memory_cache(self.opts, self._cachedir)

    def _key(self, minion_id: str) -> str:
        with contextlib.suppress(LifecycleError):  # Salt lets nobody in on an unreadable key.
            if ids.is_valid(minion_id):
                return fingerprints.of(self.keys.read(minion_id) or "")
        return ""

    def _keys(self, owners: list[str]) -> list[str]:
        return [self._key(name) for name in owners]

    def _reconcile(self, minion_id: str, patient: bool) -> None:
        cachedir = self.opts["cachedir"]
        if time.monotonic() - _failed_at.get(cachedir, -_RETRY_AFTER) < _RETRY_AFTER:
            return
        try:
            report = reconcile.reconcile(self.opts, only=[minion_id], patient=patient)
            if "errors" in report:
                raise LifecycleError(" ".join(report["errors"]))
        except (LifecycleError, OSError) as error:
            _failed_at[cachedir] = time.monotonic()
            _log_once(str(error))

    def _may_read(self, minion_id: str) -> bool:
        """Whether the id's data was gathered under the key that it has now, if it has one."""
        if not (key := self._key(minion_id)):
            return True
        if self.file.peek().keys.get(minion_id) != key:
            self._reconcile(minion_id, patient=True)
        ledger = self.file.peek()
        if ledger.knows(minion_id):
            return ledger.owner(minion_id) == key and minion_id not in ledger.unfinished
        data = minion_data.MinionData(self.opts)
        return not data.predates(minion_id, self.keys.accepted_at(minion_id))

    def _is_settled(self, minion_id: str) -> bool:
        return not (key := self._key(minion_id)) or self.file.peek().is_settled(minion_id, key)

    def _purge_for_new_keys(self, owners: list[str]) -> None:
        for name in owners:
            if not self._is_settled(name):
                self._reconcile(name, patient=False)

    def fetch(self, bank: str, key: str) -> Any:
        kind, owners = minion_data.classify(bank, key)
        if is_pillar := self._is_served_pillar(bank):
            self._compiling = key, self._keys(owners)
        if (is_pillar or kind == "mine") and not all(map(self._may_read, owners)):
            return {}
        return self.cache_for(bank, key).fetch(bank, key)

    def store(self, bank: str, key: str, data: Any, **options: Any) -> Any:
        kind, owners = minion_data.classify(bank, key)
        cache = self.cache_for(bank, key)
        if kind == "data" and minion_data.caches_pillar(self.opts):
            self._check_served_pillar(owners[0], data.get("pillar"))
        if not self._compiling or self._compiling[0] != key:
            self._purge_for_new_keys(owners)
            return cache.store(bank, key, data, **options)
        # A slow compile for the former machine can end after the purge, or during this write.
        asked_under, self._compiling = self._compiling[1], None
        if self._keys(owners) == asked_under:
            self._purge_for_new_keys(owners)
            result = cache.store(bank, key, data, **options)
            if self._keys(owners) == asked_under:
                return result
            cache.flush(bank, key)
        raise _refusal(key)

    def _check_served_pillar(self, minion_id: str, pillar: Any) -> None:
        """Before 3008 we see a pillar only after it was read or compiled, but before it is sent."""
        began_after, _worker.last_pillar_at = _worker.last_pillar_at, time.time()
        if not ids.is_valid(minion_id):
            return
        ledger = self.file.peek()
        if self._is_settled(minion_id) and ledger.purged_at.get(minion_id, 0) <= began_after:
            return
        # The request either read the former machine's file, or compiled a pillar and wrote a file.
        # Told before any reconcile, which would remove that file.
        data = minion_data.MinionData(self.opts)
        is_fresh = data.pillar_cache_holds(minion_id, pillar, self.keys.accepted_at(minion_id) or 0)
        data.pillar_cache_file(minion_id).remove()
        if not is_fresh:
            raise _refusal(minion_id)
