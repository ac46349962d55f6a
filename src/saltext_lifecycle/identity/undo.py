"""Undoing a purge when the old key soon comes back.

A minion sends its grains again and its pillar is compiled again. What it sent with `mine.send` or
`cp.push` exists nowhere else, so that is what is kept.
"""

import base64
import contextlib
import dataclasses
import hashlib
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from saltext_lifecycle import record_folders, store
from saltext_lifecycle.identity import pushed
from saltext_lifecycle.stock.minion_data import MinionData


@dataclasses.dataclass
class _Kept:
    mine: str  # Base64.
    pushed_files: str


def _folder(opts: Mapping[str, Any]) -> Path:
    return record_folders.cache_folder(opts) / "undo"


def _path(data: MinionData, minion_id: str, fingerprint: str) -> Path:
    name = hashlib.sha256(os.fsencode(f"{fingerprint}/{minion_id}")).hexdigest()
    return _folder(data.opts) / f"{name}.json"


def keep(data: MinionData, minion_id: str, fingerprint: str, pushed_files: Path | None) -> None:
    if (mine := data.packed_mine(minion_id)) or pushed_files:
        kept = _Kept(base64.b64encode(mine).decode(), str(pushed_files or ""))
        store.write(_path(data, minion_id, fingerprint), kept)


def restore(data: MinionData, minion_id: str, fingerprint: str) -> None:
    """Does nothing unless something was kept for this id under this very key."""
    path = _path(data, minion_id, fingerprint)
    if kept := store.read(path, _Kept):
        if kept.mine:
            data.restore_mine(minion_id, base64.b64decode(kept.mine))
        if kept.pushed_files:
            pushed.put_back(Path(kept.pushed_files), data.pushed_files(minion_id))
        path.unlink()


def prune(opts: Mapping[str, Any], grace: float) -> None:
    for path in _folder(opts).glob("*.json"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > grace:
                path.unlink()
