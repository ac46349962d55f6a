"""The engine's duties for reused ids."""

import collections
import logging
from collections.abc import Mapping
from typing import Any

from saltext_lifecycle.duties import Duty
from saltext_lifecycle.errors import LifecycleError
from saltext_lifecycle.identity import hints, pushed, reconcile, repair, salt_check, setup_check
from saltext_lifecycle.identity.ledger import LedgerFile
from saltext_lifecycle.identity.publish_hold import PublishHold
from saltext_lifecycle.identity.watch import FolderWatch
from saltext_lifecycle.settings import Settings
from saltext_lifecycle.stock import keystore

log = logging.getLogger(__name__)

KEY_TAG = "salt/key"
LOOK_SECONDS = 1
# For what a watch cannot see, such as another host's write to a shared folder.
SWEEP_SECONDS = 60
REPAIR_SECONDS = 3
HOUR = 3600


def _key_duties(opts: Mapping[str, Any]) -> list[Duty]:
    def purge() -> None:
        if errors := reconcile.reconcile(opts, patient=True).get("errors"):
            raise LifecycleError(" ".join(errors[:5]))

    folder = keystore.open_keys(opts).folder
    sweep = min(SWEEP_SECONDS, Settings.read_or_default(opts).check_interval)
    interval = sweep if folder else LOOK_SECONDS
    purging = Duty("reconcile keys", purge, interval)
    latest: collections.deque[Any] = collections.deque(maxlen=1)

    def note_key_event(tag: str, data: Any) -> bool:
        if tag == KEY_TAG:
            latest.append(data)
        return tag == KEY_TAG

    def follow_hint() -> None:
        if latest and hints.deserves_reconcile(opts, KEY_TAG, latest.pop()):
            purging.wake()

    hinted = Duty("follow key events", follow_hint, HOUR, note_key_event)
    if not folder:
        return [purging, hinted]
    watch = FolderWatch(folder)

    def wake_on_change() -> None:
        if watch.may_have_changed(LOOK_SECONDS):
            purging.wake()

    return [purging, hinted, Duty("watch keys", wake_on_change, interval=0)]


def _repair_duty(opts: Mapping[str, Any], hold: PublishHold) -> Duty:
    file = LedgerFile(opts)
    owed: set[str] = set()
    heard: set[str] = set()

    def note_sign_of_life(tag: str, data: Any) -> bool:
        signed_in = tag == "salt/auth" and data.get("result") is True and data.get("act") != "pend"
        if signed_in or tag.startswith(("salt/minion/", "salt/beacon/")):
            minion_id = hints.named_id(tag, data)
            if minion_id in owed:
                heard.add(minion_id)
        return tag.startswith(reconcile.PURGE_TAG)

    def repair_due() -> None:
        nonlocal owed
        ledger = file.peek()
        owed = set(ledger.repairs)
        due = repair.due(ledger, eager=heard)
        if not due or hold.is_on():
            return
        heard.difference_update(due)
        heard.intersection_update(owed)
        repair.attempt(opts, due, REPAIR_SECONDS)

    return Duty("repair minions", repair_due, LOOK_SECONDS, note_sign_of_life)


def duties(opts: Mapping[str, Any], hold: PublishHold) -> list[Duty]:
    def warn() -> None:
        try:
            salt_check.run(opts)
        finally:
            for warning in setup_check.warnings(opts):
                log.error("minion_lifecycle: %s", warning)

    return [
        *_key_duties(opts),
        _repair_duty(opts, hold),
        Duty("check the config", warn, HOUR),
        Duty("prune pushed files", lambda: pushed.prune(opts), HOUR),
    ]
