"""On a minion: drop the caches that were built under another id or key."""

import contextlib
import dataclasses
import hashlib
import logging
import os
import shutil
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from saltext_lifecycle import privileges, record_folders, settings, store, system
from saltext_lifecycle.errors import StoreError
from saltext_lifecycle.processes import FOREVER, wait_for
from saltext_lifecycle.stock import minion_files, pidfiles

log = logging.getLogger(__name__)


@dataclasses.dataclass
class Owner:
    id: str
    key: str


def owner_file(opts: Mapping[str, Any]) -> Path:
    # Unlike our other records it lies with the caches. Cloning tools empty pki_dir.
    return Path(opts["cachedir"], "minion_lifecycle_owner.json")


def _present_owner(opts: Mapping[str, Any]) -> Owner:
    try:
        key = b"".join(minion_files.private_key(opts).read_bytes().split())
    except (FileNotFoundError, PermissionError):  # Root has put a new key there.
        key = b""
    is_whole = b"-----END" in key
    return Owner(str(opts["id"]), hashlib.sha256(key).hexdigest() if is_whole else "")


def remove(paths: list[Path], test: bool) -> list[str]:
    """Remove all that can be removed, and never what a link points to."""
    failures = []
    for path in () if test else paths:
        try:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        except OSError as error:
            failures.append(f"{path}: {error.strerror}")
    if failures:
        raise StoreError(f"Cannot remove {'; '.join(failures)}.")
    return [str(path) for path in paths]


def other_minion_pid(opts: Mapping[str, Any]) -> int | None:
    """The minion that runs on this config, unless it is this process."""
    main = pidfiles.main_named_in(opts["pidfile"])
    return main.pid if main and main.pid != os.getpid() else None


def _recorded_owner(opts: Mapping[str, Any]) -> Owner | None:
    try:
        return store.read(owner_file(opts), Owner)
    except StoreError:
        return Owner("", "unknown")


def records_a_key(opts: Mapping[str, Any]) -> bool:
    """Whether a minion on this cache folder has had a key."""
    return bool((owner := _recorded_owner(opts)) and owner.key)


def _record_owner(opts: Mapping[str, Any]) -> None:
    path = owner_file(opts)
    store.write(path, _present_owner(opts))
    if system.is_root():  # Salt may be about to drop to `user:`.
        folder = path.parent.stat()
        system.give_to(path, folder.st_uid, folder.st_gid)


def at_start(opts: Mapping[str, Any]) -> None:
    """Call this only while no other minion runs on these options."""
    with privileges.as_owner_of(opts["cachedir"]):
        _drop_anothers(opts)
        is_recorded = _can_record(opts)

    def record_when_possible() -> None:
        with contextlib.suppress(OSError, StoreError):  # The next start drops the caches again.
            wait_for(lambda: _can_record(opts), FOREVER)
            _record_owner(opts)

    # On a first start Salt makes the folder later, and the key when it signs in.
    if not is_recorded:
        threading.Thread(target=record_when_possible, daemon=True).start()


def _can_record(opts: Mapping[str, Any]) -> bool:
    is_ours = os.path.isdir(opts["cachedir"]) and not privileges.is_anothers(opts["cachedir"])
    return is_ours and bool(_present_owner(opts).key)


def _drop_anothers(opts: Mapping[str, Any]) -> None:
    recorded, present = _recorded_owner(opts), _present_owner(opts)
    if recorded == present:
        return
    # Caches from before this extension are adopted, unless they show that they are not ours.
    if (
        recorded
        or not present.key
        or minion_files.id_in_grains_cache(opts) not in (None, present.id)
    ):
        removed = remove(minion_files.rebuildable(opts, stopped=True), test=False)
        if removed:
            log.warning(
                "minion_lifecycle: the id or key has changed, so these caches were dropped: %s",
                ", ".join(removed),
            )
    if os.path.isdir(opts["cachedir"]):
        _record_owner(opts)


def check_may_remove(opts: Mapping[str, Any]) -> None:
    """Another user could turn a path into a link, and have root remove what it leads to."""
    privileges.check_records(record_folders.minion_folder(opts))
    privileges.check_owner(Path(opts["cachedir"]))
    if main := pidfiles.main_named_in(opts["pidfile"]):
        privileges.check_process(main)


def purge(opts: Mapping[str, Any], test: Any) -> dict[str, Any]:
    test = settings.flag("test", test)
    check_may_remove(opts)
    stopped = not other_minion_pid(opts) and opts.get("__cli") == "salt-call"
    return {"removed": remove(minion_files.rebuildable(opts, stopped), test), "test": test}
