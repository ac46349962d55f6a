"""Files that a former machine sent with `cp.push`: set aside, and kept for a while."""

import contextlib
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from saltext_lifecycle import record_folders, store
from saltext_lifecycle.errors import StoreError

KEEP_SECONDS = 30 * 86400
KEEP_SETS_PER_ID = 5
_NAME_FORMAT = "%Y%m%dT%H%M%S"


def _root(opts: Mapping[str, Any]) -> Path:
    # Beside the originals, so that moving is a rename however large they are.
    return record_folders.cache_folder(opts) / "pushed"


def _name(at: float) -> str:
    return f"{time.strftime(_NAME_FORMAT, time.gmtime(at))}.{int(at % 1 * 1e6):06}Z"


def older_than(source: Path, moment: float | None) -> list[Path]:
    """The files under `source`, less those that were pushed after `moment`."""
    files = [Path(folder, name) for folder, _, names in os.walk(source) for name in names]
    return [path for path in files if moment is None or path.lstat().st_mtime <= moment]


def set_aside(
    opts: Mapping[str, Any], minion_id: str, source: Path, moment: float | None, test: bool
) -> Path | None:
    """Move what was pushed until `moment`, and return where it went."""
    try:
        if not (files := older_than(source, moment)):
            return None
        target = _root(opts) / minion_id / _name(time.time())
        if not test:
            store.make_folder(target)
            _move(files, source, target)
    except OSError as error:
        raise StoreError(f"Cannot move the pushed files in {source} aside: {error}.") from error
    return target


def put_back(aside: Path, source: Path) -> None:
    try:
        _move(older_than(aside, None), aside, source)
    except OSError as error:
        raise StoreError(f"Cannot put the pushed files in {aside} back: {error}.") from error


def _move(files: list[Path], source: Path, target: Path) -> None:
    for path in files:
        destination = target / path.relative_to(source)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, destination)
    for folder, _, _ in os.walk(source, topdown=False):
        with contextlib.suppress(OSError):  # It holds files that stay.
            os.rmdir(folder)


def sets(opts: Mapping[str, Any], minion_id: str) -> list[Path]:
    """Oldest first."""
    folder = _root(opts) / minion_id
    return sorted(folder.iterdir()) if folder.is_dir() else []


def prune(opts: Mapping[str, Any]) -> None:
    oldest = _name(time.time() - KEEP_SECONDS)
    for folder in _root(opts).glob("*"):
        found = sets(opts, folder.name)
        for path in found:
            if path.name < oldest or path in found[:-KEEP_SETS_PER_ID]:
                shutil.rmtree(path, ignore_errors=True)
        with contextlib.suppress(OSError):
            folder.rmdir()
