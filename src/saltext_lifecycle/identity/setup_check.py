"""What on a master defeats the purge of reused ids: its config, or the state of the ledger."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from saltext_lifecycle import store
from saltext_lifecycle.errors import BadInput, StoreError
from saltext_lifecycle.identity import salt_check
from saltext_lifecycle.identity.ledger import LedgerFile
from saltext_lifecycle.settings import Settings
from saltext_lifecycle.stock import cache_drivers, minion_data

NAME = "minion_lifecycle"
_TELL_OF_REBUILD_FOR = 86400


def has_engine(opts: Mapping[str, Any]) -> bool:
    return any(
        entry == NAME
        or (isinstance(entry, Mapping) and (NAME in entry or f"'{NAME}'" in str(entry)))
        for entry in opts.get("engines") or ()
    )


def warnings(opts: Mapping[str, Any]) -> list[str]:
    """One message for each fault, with its fix. Empty when the set-up is sound."""
    found = [
        f"This master's config defeats the purge of reused ids. {fault}"
        for fault in _config_faults(opts)
    ]
    try:
        Settings.read(opts)
    except BadInput as error:
        found.append(f"This master runs on the default settings, because of an error. {error}")
    return [*found, *_ledger_faults(opts), *(salt_check.warnings(opts) if has_engine(opts) else ())]


def _config_faults(opts: Mapping[str, Any]) -> Iterator[str]:
    is_guarded = has_engine(opts) or cache_drivers.is_guarded(opts)
    add_engine = f"Add {NAME} to `engines`."
    if minion_data.caches_pillar(opts):
        leak = "A new machine can receive the pillar of the former machine with its id"
        if not is_guarded:
            yield f"{leak}: pillar_cache is on, and the engine is not. {add_engine}"
        if not minion_data.BANK_PER_KIND and not opts["minion_data_cache"]:
            yield (
                f"{leak}: pillar_cache is on and minion_data_cache is off, so Salt never calls "
                "the cache driver. Turn minion_data_cache on, or pillar_cache off."
            )
    if opts.get("memcache_expire_seconds") and not is_guarded:
        yield f"With memcache_expire_seconds, workers keep serving purged data. {add_engine}"
    # A reactor is configured under either option.
    has_reactor = f"salt://{NAME}/reactor/" in str([opts.get("reactor"), opts.get("engines")])
    if has_reactor and NAME not in opts["fileserver_backend"]:
        yield f"The reactor cannot find salt://{NAME}/ files. Add {NAME} to fileserver_backend."
    if not has_reactor and not has_engine(opts):
        yield f"Nothing purges a reused id by itself. {add_engine}"


def _ledger_faults(opts: Mapping[str, Any]) -> Iterator[str]:
    file = LedgerFile(opts)
    meanwhile = "Until then, a reused id's old mine and pillar are withheld but not purged."
    try:
        ledger = file.read()
        if ledger and time.time() - ledger.rebuilt_at < _TELL_OF_REBUILD_FOR:
            yield (
                f"The key ledger {file.path} was damaged, and has been built again. "
                "Each id whose data was older than its key file was purged."
            )
    except StoreError:
        yield f"The key ledger {file.path} is damaged. The next reconcile builds it again."
    if file.path.parent.exists():
        try:
            store.check_writable(file.path.parent)
        except StoreError as error:
            yield f"The key ledger cannot be saved. {error} Repair that. {meanwhile}"
