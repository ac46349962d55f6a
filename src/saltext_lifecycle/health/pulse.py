"""The master engine's duty to give an idle fleet something to hear."""

import os
import random
import time
from typing import Any

from saltext_lifecycle.duties import Duty
from saltext_lifecycle.identity.ledger import LedgerFile
from saltext_lifecycle.identity.publish_hold import PublishHold
from saltext_lifecycle.settings import Settings
from saltext_lifecycle.stock import fingerprints, keystore
from saltext_lifecycle.stock.pulse import Publisher

# Every minion decrypts every pulse. When more keys than this are revoked, they take turns.
_NAMED_AT_MOST = 100


def _keys_to_ask_about(opts: dict[str, Any], grace: float) -> list[str]:
    """Keys that were rejected or replaced for good. A minion that holds one signs in to find out.

    A deleted key is never named, because that sign-in would bring it back.
    """
    ledger, keys = LedgerFile(opts).peek(), keystore.open_keys(opts)
    ids = [name for name in ledger.revoked if not ledger.may_return(name, time.time(), grace)]
    ids = [name for name in ids if name in ledger.keys or keys.read(name, "rejected")]
    chosen = random.sample(ids, min(len(ids), _NAMED_AT_MOST))
    return [fingerprints.short(ledger.revoked[name].key) for name in chosen]


def duty(opts: dict[str, Any], hold: PublishHold) -> Duty:
    settings, publisher = Settings.read_or_default(opts), Publisher(opts)

    def send() -> None:
        name = ",".join([os.urandom(8).hex(), *_keys_to_ask_about(opts, settings.key_grace)])
        if not hold.is_on():
            publisher.publish(f"{name} {settings.check_interval:g}")

    return Duty("send the pulse", send, settings.check_interval, hold.note_event)
