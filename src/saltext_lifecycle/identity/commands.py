"""What an operator or a pipeline asks for: reconcile, purge and replace."""

from collections.abc import Mapping
from typing import Any

from saltext_lifecycle import settings
from saltext_lifecycle.errors import Refused
from saltext_lifecycle.identity import ids, repair
from saltext_lifecycle.identity import reconcile as reconciler
from saltext_lifecycle.identity.ledger import UNKNOWN, LedgerFile
from saltext_lifecycle.stock import fingerprints, keystore, master_bus


def _repair(opts: Mapping[str, Any], timeout: float, only: str | None = None) -> dict[str, Any]:
    def owed() -> list[str]:
        return sorted(name for name in LedgerFile(opts).peek().repairs if only in (None, name))

    found = {"repaired": repair.attempt(opts, owed(), timeout), "awaiting_repair": owed()}
    return {name: value for name, value in found.items() if value}


def reconcile(opts: Mapping[str, Any], test: Any, timeout: Any, grace: Any) -> dict[str, Any]:
    test, timeout = settings.flag("test", test), settings.seconds("timeout", timeout)
    report = reconciler.reconcile(opts, test, patient=settings.flag("grace", grace))
    return report if test else report | _repair(opts, timeout)


def purge(opts: Mapping[str, Any], given_id: Any, test: Any, timeout: Any) -> dict[str, Any]:
    minion_id = ids.checked(given_id)
    test, timeout = settings.flag("test", test), settings.seconds("timeout", timeout)
    with reconciler.reconciling(opts, test) as run:
        run.look([minion_id])
        run.owe(minion_id, "requested", run.ledger.keys.get(minion_id, UNKNOWN))
        run.purge([minion_id])
    report = run.report(id=minion_id, **run.purged.get(minion_id, {}))
    return report if test else report | _repair(opts, timeout, minion_id)


def _find_key(keys: keystore.KeyStore, minion_id: str, wanted: str) -> tuple[str, str]:
    found = {state: keys.read(minion_id, state) for state in keystore.FOLDERS}
    for state in ("accepted", "pending", "denied"):
        if (pem := found[state]) and fingerprints.matches(wanted, pem):
            return state, pem
    listed = [
        f"{state} {fingerprints.shown(fingerprints.of(pem)) or '(not a key)'}"
        for state, pem in found.items()
        if pem is not None
    ]
    raise Refused(
        f"Cannot replace {minion_id!r}: it has no pending or denied key with the fingerprint "
        f"{fingerprints.shown(wanted)}. Its keys: {'; '.join(listed) or 'none'}. Nothing was "
        "changed. Check the fingerprint, and that the new machine has tried to sign in."
    )


def replace(opts: Mapping[str, Any], given_id: Any, fingerprint: Any, test: Any) -> dict[str, Any]:
    minion_id, wanted = ids.checked(given_id), fingerprints.parse(fingerprint)
    test = settings.flag("test", test)
    with reconciler.reconciling(opts, test) as run:
        state, pem = _find_key(run.keys, minion_id, wanted)
        run.look([minion_id])
        if state != "accepted":
            had_key = minion_id in run.ledger.keys
            run.owe(minion_id, "replaced", fingerprints.of(pem))
            run.save()
            run.remove(minion_id, signed_in=False)
            if not test:
                run.keys.accept(minion_id, pem, state)
                if had_key:
                    keystore.rotate_publish_key(opts)
            run.note_key(minion_id, fingerprints.of(pem))
        run.owe_purges([minion_id], patient=False)
        # This also takes what the old machine sent in its last moment.
        run.purge([minion_id])
    if state != "accepted" and not test:
        master_bus.fire(opts, [keystore.accept_event(minion_id, pem)])
    purged = run.purged.get(minion_id, {"removed": []})
    return run.report(id=minion_id, key_was=state, **purged)
