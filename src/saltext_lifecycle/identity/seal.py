"""Strip a machine's identity before it is imaged."""

import os
from collections.abc import Mapping
from typing import Any

from saltext_lifecycle import record_folders, settings
from saltext_lifecycle.errors import Refused
from saltext_lifecycle.identity import local_caches
from saltext_lifecycle.stock import instance, minion_files


def _obstacle(opts: Mapping[str, Any]) -> str | None:
    # Whatever still talks to a master makes a new key at once, which would end up in the image.
    # A clock step can outdate a pidfile.
    hooked = instance.published(record_folders.minion_folder(opts))
    if pid := hooked.main.pid if hooked else local_caches.other_minion_pid(opts):
        return f"the minion is running (pid {pid})"
    if opts.get("__cli") != "salt-call" or opts["file_client"] != "local":
        return "this call goes through a master"
    return None


def seal(opts: Mapping[str, Any], confirm: Any, test: Any) -> dict[str, Any]:
    confirm, test = settings.flag("confirm", confirm), settings.flag("test", test)
    if not test and not confirm:
        raise Refused(
            "Cannot seal without confirm=True: it deletes this minion's key for good. "
            "Nothing was changed. test=True lists what would go."
        )
    local_caches.check_may_remove(opts)
    if not test and (obstacle := _obstacle(opts)):
        raise Refused(
            f"Cannot seal: {obstacle}. Nothing was changed. Stop the minion, then run "
            "`salt-call --local minion_lifecycle.seal confirm=True`."
        )
    paths = [
        *minion_files.rebuildable(opts, stopped=True),
        local_caches.owner_file(opts),
        # A clone must not inherit a hold, a pending restart or a config to roll back to.
        record_folders.minion_folder(opts),
        *minion_files.identity_files(opts),
    ]
    removed = local_caches.remove([path for path in paths if os.path.lexists(path)], test)
    report: dict[str, Any] = {"removed": removed, "test": test}
    if minion_files.sets_id(opts):
        report["warning"] = f"The config sets `id: {opts['id']}`, so every clone will claim it."
    return report
