"""The ledger to begin with, when a master's cache has none that can be read."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from saltext_lifecycle import record_folders, store
from saltext_lifecycle.errors import StoreError
from saltext_lifecycle.identity.ledger import UNKNOWN, Ledger
from saltext_lifecycle.stock.keystore import KeyStore
from saltext_lifecycle.stock.minion_data import MinionData

log = logging.getLogger(__name__)


def create(opts: Mapping[str, Any], keys: KeyStore, data: MinionData) -> Ledger:
    try:
        # Where version 0.1.0 kept it. The file stays, for other masters on this pki_dir.
        shared = store.read(record_folders.pki_folder(opts) / "ledger.json", Ledger)
    except StoreError:
        return rebuild(keys, data)
    return _migrate(shared, data) if shared else _adopt(keys, data)


def _adopt(keys: KeyStore, data: MinionData) -> Ledger:
    # Whatever key turns up for one of these ids, the data is not known to be its own.
    return Ledger(departed=dict.fromkeys(sorted(data.ids() - set(keys.ids())), UNKNOWN))


def _migrate(ledger: Ledger, data: MinionData) -> Ledger:
    """A purge in a ledger that masters have shared may have cleaned another master's cache."""
    for minion_id, purged_at in ledger.purged_at.items():
        is_stale = any(0 < at < int(purged_at) for at in data.write_times(minion_id))
        if is_stale and minion_id not in ledger.unfinished:
            ledger.departed[minion_id] = UNKNOWN
    return ledger


def rebuild(keys: KeyStore, data: MinionData) -> Ledger:
    """Nothing says whose data it is, so an id keeps it only if some is as new as its key."""
    log.error("The key ledger is damaged, so minion_lifecycle builds it again from file times.")
    ledger = _adopt(keys, data)
    ledger.rebuilt_at = time.time()
    for minion_id in keys.ids():
        if data.predates(minion_id, keys.accepted_at(minion_id)):
            ledger.departed[minion_id] = UNKNOWN
    return ledger
