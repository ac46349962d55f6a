"""Keeps the engine's own publishes from undoing a change to the master's keys.

`salt-key -d` and a restart of the master both change the key under which it publishes. The first
publish after that makes every minion sign in: a deleted key comes back, and a minion whose key file
is wrong for a moment exits. For ten checks after a change, that publish must not be ours.
"""

import time
from collections.abc import Mapping
from typing import Any

from saltext_lifecycle.identity import reconcile
from saltext_lifecycle.identity.ledger import LedgerFile
from saltext_lifecycle.settings import Settings
from saltext_lifecycle.stock import publish_key


def _is_recent(opts: Mapping[str, Any], moment: float) -> bool:
    return abs(time.time() - moment) < Settings.read_or_default(opts).key_grace


def _keys_changed_lately(opts: Mapping[str, Any]) -> bool:
    if _is_recent(opts, LedgerFile(opts).peek().changed_at):
        return True
    with reconcile.reconciling(opts, test=True) as run:  # The ledger may not have the change yet.
        run.look()
    return _is_recent(opts, run.ledger.changed_at)


class PublishHold:
    def __init__(self, opts: Mapping[str, Any]) -> None:
        self._opts = opts
        self._key_in_use: bytes | None = None
        self._deleted_at = 0.0

    def note_event(self, tag: str, data: Any) -> bool:
        if tag == "salt/key" and data.get("act") == "delete":
            self._deleted_at = time.time()  # The ledger does not follow rejected keys.
        elif publish_key.reaches_every_minion(self._opts, tag):
            self._key_in_use = publish_key.current()
        return False

    def is_on(self) -> bool:
        """Asked just before a publish."""
        opts, key = self._opts, publish_key.current()
        if key and key == self._key_in_use and not publish_key.is_about_to_change(opts):
            return False
        if _is_recent(opts, self._deleted_at) or _keys_changed_lately(opts):
            return True
        self._key_in_use = key
        return False
