"""After a purge, have the machine that now holds the id send its grains and mine again.

A purge can come after the new machine has signed in, and then takes its data too. The repair
stays in the ledger until the machine has answered.
"""

import logging
import time
from collections.abc import Collection, Mapping
from typing import Any

from saltext_lifecycle import store
from saltext_lifecycle.identity.ledger import Ledger, LedgerFile
from saltext_lifecycle.stock import fleet_client, minion_data
from saltext_lifecycle.stock.fleet_client import Call, Client

log = logging.getLogger(__name__)

# A machine that has only just signed in does not hear jobs yet.
FIRST_PING_SECONDS = 1.0
# For a machine that answered the ping. Salt gives a pillar request as long.
STEP_SECONDS = 60
MAX_PAUSE_SECONDS = 3600
# Two jobs: the pillar may define the mine, and a job keeps its first pillar.
_STEPS = (Call("saltutil.refresh_pillar", kwargs={"wait": True}), Call("mine.update"))


def due(ledger: Ledger, eager: Collection[str] | None = None) -> list[str]:
    """The repairs that nobody is busy with. Given `eager`, the others pause longer each try."""
    now = time.time()
    return [
        name
        for name, repair in ledger.repairs.items()
        if not ledger.awaits_purge(name)
        and now - repair.busy_until
        >= (0 if eager is None or name in eager else min(repair.tries**3, MAX_PAUSE_SECONDS))
    ]


def _answering(client: Client, jids: set[str], ids: set[str], seconds: float) -> set[str]:
    answered = set()
    for answer in client.returns(seconds):
        if answer.jid in jids and answer.minion in ids:
            answered.add(answer.minion)
            if answered == ids:
                break
    return answered


def _refresh(opts: Mapping[str, Any], ids: set[str], timeout: float) -> set[str]:
    deadline, pause = time.monotonic() + timeout, FIRST_PING_SECONDS
    silent, pings, refreshed = set(ids), set(), set()
    with fleet_client.connect(opts) as client:
        while silent and (left := deadline - time.monotonic()) > 0:
            pings.add(client.publish(list(silent), [Call("test.ping")]))
            ready = _answering(client, pings, silent, min(pause, left))
            silent, pause = silent - ready, pause * 2
            for step in _STEPS:
                if ready:
                    jid = client.publish(list(ready), [step])
                    ready = _answering(client, {jid}, ready, STEP_SECONDS)
            refreshed |= ready
    # A refresh says True even when it failed, and an answer is only an event.
    data = minion_data.MinionData(opts)
    return {name for name in refreshed if not opts["minion_data_cache"] or data.has_grains(name)}


def attempt(opts: Mapping[str, Any], ids: Collection[str], timeout: float) -> list[str]:
    """Repair those of these ids that are due and answer in time, and return them."""
    file = LedgerFile(opts)
    if not ids or not timeout:
        return []
    with store.locked(file.lock):
        ledger = file.read() or Ledger()
        claimed = {name: ledger.repairs[name] for name in set(due(ledger)).intersection(ids)}
        if not claimed:
            return []
        for repair in claimed.values():
            repair.tries += 1
            repair.busy_until = time.time() + timeout
        file.write(ledger)
    try:
        refreshed = _refresh(opts, set(claimed), timeout)
    except fleet_client.MasterLost as error:
        log.info("The repair of %d minion ids has to wait. %s", len(claimed), error)
        return []
    if not refreshed:
        return []
    with store.locked(file.lock):
        ledger = file.read() or Ledger()
        for name in refreshed:
            # A purge since the claim owes a repair of its own.
            if name in ledger.repairs and ledger.repairs[name].since == claimed[name].since:
                del ledger.repairs[name]
        file.write(ledger)
    return sorted(refreshed)
