"""The master's compatibility check. The engine runs it, and `status` shows the result."""

import contextlib
import dataclasses
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import saltext_lifecycle
from saltext_lifecycle import record_folders, store
from saltext_lifecycle.errors import StoreError
from saltext_lifecycle.processes import our_command
from saltext_lifecycle.stock import cache_drivers, profile

_TRIAL_TIMEOUT = 300


@dataclasses.dataclass
class Result:
    installation: str
    is_guarded: bool
    leaks: list[str] | None  # None if the trial itself failed.


def _path(opts: Mapping[str, Any]) -> Path:
    return record_folders.cache_folder(opts) / "compatibility.json"


def _read(opts: Mapping[str, Any]) -> Result | None:
    with contextlib.suppress(StoreError):
        return store.read(_path(opts), Result)
    return None


def _try_reusing_an_id(folder: Path) -> list[str] | None:
    store.make_folder(folder)
    with tempfile.TemporaryDirectory(dir=folder, prefix="trial") as scratch:
        command = our_command(sys.executable, "cache-trial", scratch)
        with contextlib.suppress(subprocess.SubprocessError, ValueError, IndexError):
            output = subprocess.check_output(command, timeout=_TRIAL_TIMEOUT)
            return list(json.loads(output.splitlines()[-1]))
    return None


def run(opts: Mapping[str, Any]) -> None:
    """Called in the engine. The trial is made once for each installation."""
    installation, last = profile.installation(saltext_lifecycle.__version__), _read(opts)
    leaks = last.leaks if last and last.installation == installation else None
    if leaks is None:
        leaks = _try_reusing_an_id(record_folders.cache_folder(opts))
    store.write(_path(opts), Result(installation, cache_drivers.is_guarded(opts), leaks))


def warnings(opts: Mapping[str, Any]) -> Iterator[str]:
    if not (result := _read(opts)):
        return
    if not result.is_guarded:
        yield (
            "The engine cannot put its cache driver in front of this Salt's cache, so a reused id "
            "may get the former machine's data. Set `cache: minion_lifecycle`."
        )
    if result.leaks is None:
        yield (
            "The engine could not try the purge of a reused id on this Salt, so it may be "
            "incomplete. Upgrade this extension."
        )
    elif result.leaks:
        yield (
            f"On this Salt, a reused id's former data stays in {' and in '.join(result.leaks)}. "
            "Upgrade this extension. Until then, turn pillar_cache off, "
            "or give new machines new ids."
        )
