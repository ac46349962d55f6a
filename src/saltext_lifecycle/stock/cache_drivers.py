"""Putting our cache driver in front of a master's own, and reaching the drivers behind it."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from types import FrameType
from typing import Any

import salt.cache

from saltext_lifecycle.settings import CONFIG_KEY, Settings

GUARD = "minion_lifecycle"
_PILLAR_DRIVER, _MEMCACHE = "pillar.cache_driver", "memcache_expire_seconds"
# The values that the user's config gave to the options that `install_guard` replaces.
_CONFIGURED = "minion_lifecycle_configured_cache"

_caches: dict[tuple[Any, ...], Any] = {}


def starting_masters_opts() -> dict[str, Any] | None:
    """The options that the workers will get, if Salt is calling us as it starts a master's engines.

    Salt's loader gives a module only a copy.
    """
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_name == "start_engines":
            opts: dict[str, Any] = frame.f_locals["opts"]
            return opts
        frame = frame.f_back
    return None


def install_guard(opts: dict[str, Any], spare_driver_folder: Path | None) -> None:
    if _CONFIGURED in opts:
        return
    opts[_CONFIGURED] = {name: opts.get(name) for name in ("cache", _PILLAR_DRIVER, _MEMCACHE)}
    # Salt's memory cache would answer before any driver is asked, so it moves behind ours.
    opts.update({"cache": GUARD, _MEMCACHE: 0})
    if opts.get(_PILLAR_DRIVER):
        opts[_PILLAR_DRIVER] = GUARD
    if spare_driver_folder:
        # Workers load the driver from disk again and again, even while pip removes this package.
        opts["cache_dirs"] = [*(opts.get("cache_dirs") or ()), str(spare_driver_folder)]


def is_guarded(opts: Mapping[str, Any]) -> bool:
    is_bypassed = opts.get(_MEMCACHE) or opts.get(_PILLAR_DRIVER) not in (None, GUARD)
    return opts["cache"] == GUARD and not is_bypassed


def _driver(opts: Mapping[str, Any], option: str) -> str:
    configured = opts.get(_CONFIGURED, opts)
    if (driver := configured.get(option) or configured["cache"]) != GUARD:
        return str(driver)
    # Not Settings.read: a mistake in another setting must not cut off every minion's pillar.
    section = opts.get(CONFIG_KEY)
    named = section.get("cache_driver") if isinstance(section, Mapping) else None
    return str(named) if named and named != GUARD else Settings.cache_driver


def _open(opts: Mapping[str, Any], driver: str, cachedir: str | None, memcache: Any = 0) -> Any:
    key = (os.getpid(), driver, cachedir or opts["cachedir"], memcache)
    if key not in _caches:
        # In a cluster, the cache in front of our driver already replicates each write.
        own = {"cache": driver, _MEMCACHE: memcache, "cluster_cache_replication": False}
        _caches[key] = salt.cache.factory({**opts, **own}, cachedir=key[2])
    return _caches[key]


def data_cache(opts: Mapping[str, Any], cachedir: str | None = None) -> Any:
    """The `salt.cache.Cache` that really holds grains and the mine."""
    return _open(opts, _driver(opts, "cache"), cachedir)


def pillar_cache(opts: Mapping[str, Any], cachedir: str | None = None) -> Any:
    """The one that holds `pillar_cache`, from Salt 3008."""
    return _open(opts, _driver(opts, _PILLAR_DRIVER), cachedir)


def memory_cache(opts: Mapping[str, Any], cachedir: str | None = None) -> Any:
    """The data cache, behind Salt's memory cache if the user's config asks for that."""
    seconds = opts.get(_CONFIGURED, {}).get(_MEMCACHE) or 0
    return _open(opts, _driver(opts, "cache"), cachedir, seconds)
