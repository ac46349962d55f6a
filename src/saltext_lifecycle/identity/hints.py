"""Events are hints. This is the cheap look that tells whether one deserves a reconcile."""

import time
from collections.abc import Mapping
from typing import Any

from saltext_lifecycle.errors import LifecycleError
from saltext_lifecycle.identity import ids, repair
from saltext_lifecycle.identity.ledger import UNKNOWN, Ledger, LedgerFile
from saltext_lifecycle.settings import Settings
from saltext_lifecycle.stock import fingerprints, keystore


def named_id(tag: str, data: Any) -> str | None:
    """The id that an event claims to be about."""
    claimed: Any
    if tag.startswith("salt/beacon/"):
        claimed = tag.split("/")[2]
    else:
        claimed = data.get("id") if isinstance(data, Mapping) else None
    return claimed if ids.is_valid(claimed) else None


def _has_waited_enough(opts: Mapping[str, Any], ledger: Ledger) -> bool:
    """Whether some data's key has now been gone for longer than it may take to come back."""
    grace = Settings.read_or_default(opts).key_grace
    return any(
        not ledger.may_return(name, time.time(), grace)
        for name, owner in ledger.departed.items()
        if name in ledger.keys or not (owner == UNKNOWN or opts["preserve_minion_cache"])
    )


def deserves_reconcile(opts: Mapping[str, Any], tag: str, data: Any) -> bool:
    """Reads the list of keys and one key, where a reconcile looks at every key."""
    try:
        ledger, keys = LedgerFile(opts).peek(), keystore.open_keys(opts)
        if ledger.unfinished or repair.due(ledger) or ledger.keys.keys() != set(keys.ids()):
            return True
        if _has_waited_enough(opts, ledger):
            return True
        minion_id = named_id(tag, data)
        if minion_id is None or minion_id not in ledger.keys:
            return False
        return ledger.keys[minion_id] != fingerprints.of(keys.read(minion_id) or "")
    except LifecycleError:
        return True  # The reconcile reports it.
