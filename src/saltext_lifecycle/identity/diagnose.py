"""What the master holds for an id, whether it is stale, and who answers to the id."""

import time
from collections.abc import Mapping
from typing import Any

from saltext_lifecycle import settings
from saltext_lifecycle.identity import ids, pushed, setup_check
from saltext_lifecycle.identity.ledger import Ledger, LedgerFile
from saltext_lifecycle.stock import fingerprints, fleet_client, keystore, minion_data
from saltext_lifecycle.stock.fleet_client import Call

# How long after one machine's answer a second machine's is still awaited.
TWIN_SECONDS = 1.5
PING_SECONDS = 5
_WHO = Call("grains.item", ("host", "ipv4", "machine_id", "pid", "saltversion"))
_HIGHSTATE = Call("minion_lifecycle.check_highstate")
_FAULT_FIELDS = ("sls", "state", "requisite", "target", "exclude", "fix")


def _time(at: float | None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at)) if at else "unknown"


def _why_stale(ledger: Ledger, minion_id: str, key: str | None, predates_key: bool) -> str | None:
    if minion_id in ledger.unfinished:
        return "A purge began and did not finish. Run minion_lifecycle.reconcile."
    if not key:
        return "The id has no accepted key. Run minion_lifecycle.purge to remove its data."
    if ledger.knows(minion_id):
        if ledger.owner(minion_id) != key:
            return "The data was gathered under another key. Run minion_lifecycle.reconcile."
    elif predates_key:
        return "The data is older than the accepted key. Run minion_lifecycle.purge."
    return None


def _ask(opts: Mapping[str, Any], minion_id: str, timeout: float) -> tuple[list[Any], Any]:
    """Each machine that answers to the id, and what one of them found in its highstate."""
    machines, high = [], None
    with fleet_client.connect(opts) as client:
        client.publish([minion_id], [_WHO])
        for answer in client.returns(min(timeout, PING_SECONDS)):
            if answer.minion == minion_id:
                machines.append(answer.values[_WHO.function])
                break
        if not machines:
            return machines, high
        began = time.monotonic()
        client.publish([minion_id], [_HIGHSTATE])
        while (left := began + (timeout if high is None else TWIN_SECONDS) - time.monotonic()) > 0:
            for answer in client.returns(left):
                if answer.minion != minion_id:
                    continue
                if _WHO.function in answer.values:
                    machines.append(answer.values[_WHO.function])
                elif not isinstance(high, list):
                    high = answer.values[_HIGHSTATE.function]
                    break
    return machines, high


def _live(opts: Mapping[str, Any], minion_id: str, timeout: float) -> dict[str, Any]:
    try:
        machines, high = _ask(opts, minion_id, timeout)
    except fleet_client.MasterLost as error:
        return {"findings": [f"The minion was not asked. {error}"]}
    findings: list[str] = []
    report = {"machines": machines, "findings": findings}
    if len(machines) > 1:
        findings.append(
            f"{len(machines)} machines answer to this id with one key. "
            "Run minion_lifecycle.seal on each copy, and give it an id of its own."
        )
    if not machines:
        findings.append("No machine answered, so the highstate was not checked.")
    elif not isinstance(high, list):
        why = "no answer came in time." if high is None else f"{high!s:.500}"
        findings.append(f"The highstate was not checked: {why}")
    else:
        report["highstate_faults"] = faults = [
            {field: fault.get(field) for field in _FAULT_FIELDS}
            for fault in high
            if isinstance(fault, Mapping)
        ]
        findings += [
            f"The highstate crashes in requisite_in, and a purge does not cure that. In SLS "
            f"{fault['sls']!r}, state {fault['state']!r} has the bare {fault['requisite']} target "
            f"{fault['target']!r}, which is no state ID, and the run holds the exclude "
            f"{fault['exclude']}. {fault['fix']}"
            for fault in faults
        ]
    return report


def diagnose(opts: Mapping[str, Any], given_id: Any, timeout: Any) -> dict[str, Any]:
    minion_id, timeout = ids.checked(given_id), settings.seconds("timeout", timeout)
    store, data = keystore.open_keys(opts), minion_data.MinionData(opts)
    ledger = LedgerFile(opts).peek()
    pems = {state: store.read(minion_id, state) for state in keystore.FOLDERS}
    keys = {state: fingerprints.of(pem) for state, pem in pems.items() if pem is not None}
    written = {item.name: item.written_at() for item in data.held(minion_id, ledger.keys)}
    if files := pushed.older_than(data.pushed_files(minion_id), None):
        written["pushed files"] = max(path.lstat().st_mtime for path in files)
    accepted_at = int(store.accepted_at(minion_id) or 0)
    predates_key = any(at and at < accepted_at for at in written.values())
    stale = _why_stale(ledger, minion_id, keys.get("accepted"), predates_key) if written else None
    if (session := data.session(minion_id)).exists():
        written[session.name] = session.written_at()

    findings = [f"The master's data for this id is stale. {stale}"] if stale else []
    if not keys and not written:
        findings.append("The master has no key and no data for this id.")
    if minion_id in ledger.repairs:
        findings.append("The id was purged, and its machine has not answered the repair yet.")
    has_rival = "denied" in keys and keys["denied"] != keys.get("accepted")
    if has_rival:
        findings.append(
            "Another machine tried to sign in under this id and was denied. If it is the "
            "successor, run minion_lifecycle.replace with its fingerprint."
        )
    live = _live(opts, minion_id, timeout) if "accepted" in keys and timeout else {}
    purged_at = ledger.purged_at.get(minion_id)
    return {
        "id": minion_id,
        "keys": {state: fingerprints.shown(key) for state, key in keys.items()},
        "data_gathered_under": fingerprints.shown(ledger.owner(minion_id)),
        "held": {name: _time(at) for name, at in written.items()},
        "stale": bool(stale),
        "last_purge": _time(purged_at) if purged_at else None,
        "files_set_aside": [str(path) for path in pushed.sets(opts, minion_id)],
        **live,
        "findings": findings + live.get("findings", []) + setup_check.warnings(opts),
    }
