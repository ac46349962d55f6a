"""Compare the accepted keys with the ledger, and purge each id whose key vanished or changed."""

import contextlib
import logging
import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from saltext_lifecycle import store
from saltext_lifecycle.errors import LifecycleError, StoreError
from saltext_lifecycle.identity import first_ledger, pushed, undo
from saltext_lifecycle.identity.ledger import UNKNOWN, LedgerFile, Repair
from saltext_lifecycle.settings import Settings
from saltext_lifecycle.stock import cache_drivers, fingerprints, keystore, master_bus, minion_data

log = logging.getLogger(__name__)

PURGE_TAG = "salt/minion_lifecycle/purge/"
# Salt 3008 removes a key file while storing it, as some editors do.
VANISH_SECONDS = 0.2
KEY_CHANGED, KEY_REMOVED = "key changed", "key removed"


class Reconciler:
    """One pass over the ledger. With `test`, nothing is written, removed or fired."""

    def __init__(self, opts: Mapping[str, Any], test: bool) -> None:
        self.opts, self.test = opts, test
        self.keys = keystore.open_keys(opts)
        self.data = minion_data.MinionData(opts)
        self.file = LedgerFile(opts)
        self.grace = Settings.read_or_default(opts).key_grace
        try:
            saved = self.file.read()
            self.ledger = saved or first_ledger.create(opts, self.keys, self.data)
        except StoreError:
            saved, self.ledger = None, first_ledger.rebuild(self.keys, self.data)
        self.is_first = saved is None
        self.unsaved = self.is_first or not self.file.is_whole()
        self.adopted = 0
        self.purged: dict[str, dict[str, Any]] = {}
        self.errors: list[str] = []
        self._removed: dict[str, dict[str, Any]] = {}

    def look(self, only: Collection[str] | None = None) -> None:
        """Bring the ledger up to date with all keys, or with those of some ids."""
        ledger = self.ledger
        stamps = self.keys.stamps(self.keys.ids() if only is None or self.is_first else only)
        missing = [
            name
            for name, stamp in stamps.items()
            if (not stamp or stamp != ledger.stamps.get(name)) and not self._read(name, stamp)
        ]
        if only is None or self.is_first:
            missing += ledger.keys.keys() - stamps.keys()
        self._confirm_vanished([name for name in missing if name in ledger.keys])

    def _read(self, minion_id: str, stamp: str) -> bool:
        """Note the id's key, and say whether it has a whole one."""
        try:
            fingerprint = fingerprints.of(self.keys.read(minion_id) or "")
            if fingerprint and self.ledger.keys.get(minion_id) != fingerprint:
                self.note_key(minion_id, fingerprint)
        except LifecycleError as error:
            self.errors.append(str(error))
            return True
        if fingerprint:
            self.unsaved |= self.ledger.stamps.get(minion_id) != stamp
            self.ledger.stamps[minion_id] = stamp
        return bool(fingerprint)

    def note_key(self, minion_id: str, fingerprint: str) -> None:
        ledger, self.unsaved = self.ledger, True
        has_a_past = ledger.knows(minion_id) or minion_id in ledger.purged_at
        self.adopted += not ledger.knows(minion_id)
        ledger.saw_key(minion_id, fingerprint, time.time(), self.grace)
        if self.test or not has_a_past:
            return
        if self.data.last_purged_key(minion_id) == fingerprint:
            self.data.note_purged_key(minion_id, UNKNOWN)
        if ledger.awaits_purge(minion_id):
            self._drop_pillar_cache_file(minion_id)
        else:
            undo.restore(self.data, minion_id, fingerprint)

    def _drop_pillar_cache_file(self, minion_id: str) -> None:
        """Salt reads it without asking a cache driver, so it cannot wait for the purge."""
        if (file := self.data.pillar_cache_file(minion_id)).exists() and not self.test:
            file.remove()
            self._removed[minion_id] = {"removed": [file.name]}

    def _confirm_vanished(self, missing: list[str]) -> None:
        if not missing:
            return
        time.sleep(VANISH_SECONDS)
        gone = [name for name in sorted(missing) if not self._read(name, keystore.NO_STAMP)]
        self.keys.ids()  # Raises if it is the whole folder that went.
        if len(gone) > 1 and self.keys.may_be_lost():
            raise keystore.KeyStoreError(
                f"The key store lists no key at all, where {len(gone)} were accepted. Nothing was "
                "purged. If they were deleted on purpose, they are purged once it holds any key."
            )
        for name in gone:
            self.ledger.saw_no_key(name, time.time())
            self._drop_pillar_cache_file(name)
            self.unsaved = True

    def owe_purges(self, only: Collection[str] | None, patient: bool) -> None:
        """With `patient`, data whose key has only just gone is left for that key to come back."""
        ledger, is_guarded = self.ledger, cache_drivers.is_guarded(self.opts)
        for name, owner in list(ledger.departed.items()):
            if only is not None and name not in only:
                continue
            waits = patient and ledger.may_return(name, time.time(), self.grace)
            if name in ledger.keys:
                # Only the cache driver can keep the data from the new key meanwhile.
                if not (waits and is_guarded):
                    self.owe(name, KEY_CHANGED, ledger.keys[name])
                continue
            is_kept = waits or owner == UNKNOWN or self.opts["preserve_minion_cache"]
            # A file with no whole key in it is damaged. Its machine is not known to be gone.
            if not is_kept and self.keys.read(name) is None:
                self.owe(name, KEY_REMOVED, UNKNOWN)

    def owe(self, minion_id: str, reason: str, new: str) -> None:
        self.ledger.owe(minion_id, reason, new)
        self.unsaved = True

    def save(self) -> None:
        if self.unsaved and not self.test:
            self.file.write(self.ledger)
            self.unsaved = False

    def remove(self, minion_id: str, signed_in: bool) -> None:
        """Remove what is held for an id. `signed_in`: its next machine may be at work already."""
        report = self._removed.setdefault(minion_id, {"removed": []})
        purge = self.ledger.unfinished[minion_id]
        is_for_a_key = purge.reason in (KEY_CHANGED, KEY_REMOVED)
        items = self.data.held(minion_id, self.ledger.keys)
        if is_for_a_key and self.data.last_purged_key(minion_id) == purge.old:
            # Another master on this cache has purged it, and the new machine has filled it since.
            items = [item for item in items if item.name.startswith("pillar")]
            is_for_a_key = False
        session = self.data.session(minion_id)
        # Taking the session from a machine that uses it could cost a job its return.
        if not signed_in and minion_data.SESSION_IS_REMOVABLE and session.exists():
            items.append(session)
        keep_after = self.keys.accepted_at(minion_id) if purge.reason == KEY_CHANGED else None
        source = self.data.pushed_files(minion_id)
        if target := pushed.set_aside(self.opts, minion_id, source, keep_after, self.test):
            report["pushed_files_moved_to"] = str(target)
        report["removed"] = list(dict.fromkeys([*report["removed"], *(x.name for x in items)]))
        if self.test:
            return
        if is_for_a_key and self.ledger.may_return(minion_id, time.time(), self.grace):
            undo.keep(self.data, minion_id, purge.old, target)
        for item in items:
            item.remove()
            is_shared = item.bank in minion_data.PILLAR_BANKS and item.key != minion_id
            if is_shared and item.key in self.ledger.keys:
                self.ledger.repairs[item.key] = Repair(time.time())
        if purge.old != purge.new:
            self.data.note_purged_key(minion_id, purge.old)
        if not signed_in:
            self.data.drop_empty_bank(minion_id)

    def purge(self, only: Collection[str] | None = None) -> None:
        """Carry out the purges that the ledger owes. One that fails stays owed."""
        self.save()
        for name, purge in list(self.ledger.unfinished.items()):
            if only is not None and name not in only:
                continue
            try:
                self.remove(name, name in self.ledger.keys)
                if purge.reason == KEY_CHANGED and not self.test:
                    undo.restore(self.data, name, purge.new)
            except LifecycleError as error:
                self.errors.append(f"The purge of {name!r} is unfinished. {error}")
                continue
            self.purged[name] = {
                "reason": purge.reason,
                "old_fingerprint": fingerprints.shown(purge.old),
                "new_fingerprint": fingerprints.shown(purge.new),
                **self._removed[name],
            }
        if self.purged and not self.test:
            self._announce()
            for name in self.purged:
                self.ledger.finish(name, time.time())
            self.ledger.forget_old_entries(time.time())
            self.file.write(self.ledger)
            pushed.prune(self.opts)

    def _announce(self) -> None:
        for name, report in self.purged.items():
            # A warning, because Salt's default level hides anything less.
            log.warning(
                "Purged minion id %r (%s): old key %s, new key %s. Removed: %s.",
                name,
                report["reason"],
                report["old_fingerprint"] or "none",
                report["new_fingerprint"] or "none",
                ", ".join(report["removed"]) or "nothing",
            )
        events = [(PURGE_TAG + name, {"id": name, **told}) for name, told in self.purged.items()]
        master_bus.fire(self.opts, events)

    def report(self, **more: Any) -> dict[str, Any]:
        extras = {"test": self.test, "errors": self.errors}
        return {**more, **{name: value for name, value in extras.items() if value}}


@contextlib.contextmanager
def reconciling(opts: Mapping[str, Any], test: bool = False) -> Iterator[Reconciler]:
    with contextlib.nullcontext() if test else store.locked(LedgerFile(opts).lock):
        yield Reconciler(opts, test)


def reconcile(
    opts: Mapping[str, Any],
    test: bool = False,
    only: Collection[str] | None = None,
    patient: bool = False,
) -> dict[str, Any]:
    with reconciling(opts, test) as run:
        run.look(only)
        run.owe_purges(only, patient)
        run.purge(only)
        if only is None and not test:
            undo.prune(opts, run.grace)
    return run.report(keys=len(run.ledger.keys), adopted=run.adopted, purged=run.purged)
