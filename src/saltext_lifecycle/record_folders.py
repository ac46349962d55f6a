"""Where a minion and a master keep their records."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from saltext_lifecycle import store


def pki_folder(opts: Mapping[str, Any]) -> Path:
    # pki_dir is the one place outside the cache that a daemon's user always owns.
    return Path(opts["pki_dir"], "minion_lifecycle")


def cache_folder(opts: Mapping[str, Any]) -> Path:
    """For records that describe one master's cache. Several masters may share a pki_dir."""
    return Path(opts["cachedir"], "minion_lifecycle")


def _is_pki_read_only(opts: Mapping[str, Any]) -> bool:
    return os.path.isdir(opts["pki_dir"]) and not os.access(opts["pki_dir"], os.W_OK)


def master_folder(opts: Mapping[str, Any]) -> Path:
    return cache_folder(opts) if _is_pki_read_only(opts) else pki_folder(opts)


def usual_minion_folder(opts: Mapping[str, Any]) -> Path:
    # Minions on one host may share a key, but never a config folder.
    config_dir = os.path.realpath(os.path.dirname(opts["conf_file"]))
    if os.path.basename(opts["conf_file"]) == "proxy":  # Proxies do share one.
        config_dir += f"\0{opts['id']}"
    return pki_folder(opts) / hashlib.sha256(os.fsencode(config_dir)).hexdigest()[:8]


def _minion_places(opts: Mapping[str, Any]) -> tuple[Path, Path]:
    """The usual folder, and the one for a read-only pki_dir."""
    usual = usual_minion_folder(opts)
    return usual, cache_folder(opts) / usual.name


def minion_folder(opts: Mapping[str, Any]) -> Path:
    """Once there are records, they stay where they are until `leave_read_only_pki` moves them."""
    usual, in_cache = _minion_places(opts)
    is_new_and_read_only = not os.path.isdir(usual) and _is_pki_read_only(opts)
    return in_cache if os.path.isdir(in_cache) or is_new_and_read_only else usual


def leave_read_only_pki(opts: Mapping[str, Any]) -> None:
    """For a minion that is starting: copy its records to where they can be written."""
    usual, in_cache = _minion_places(opts)
    if minion_folder(opts) == usual and _is_pki_read_only(opts):
        with store.writing(in_cache), tempfile.TemporaryDirectory(dir=in_cache.parent) as draft:
            os.rename(shutil.copytree(usual, Path(draft, "copy"), symlinks=True), in_cache)
