"""What a master keeps for each minion id, and where each Salt line keeps it."""

import collections
import contextlib
import functools
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import salt.payload
import salt.utils.msgpack
import salt.version

from saltext_lifecycle.stock import cache_drivers
from saltext_lifecycle.stock.failures import failing_to
from saltext_lifecycle.stock.keystore import LINE

# From 3008 each kind of data has a bank, and the pillar cache is one of them.
BANK_PER_KIND = LINE >= 3008
# Up to 3008.6 there is only the first. 3008.7 serves from the second, and targets by the first.
PILLAR_BANKS = ("pillar", "pillar_compile")
# Workers of other releases keep a removed session in memory, and then disagree with each other.
SESSION_IS_REMOVABLE = salt.version.__version_info__ >= ((3008, 4) if LINE >= 3008 else (3007, 16))
# Ours: for each id, the key whose data was last purged from a cache that masters may share.
_PURGED_BANK = "minion_lifecycle_purged"


def caches_pillar(opts: Mapping[str, Any]) -> bool:
    # Before 3008 the memory backend lasts for one request.
    return bool(opts["pillar_cache"]) and (BANK_PER_KIND or opts["pillar_cache_backend"] == "disk")


def pillar_owners(key: str) -> list[str]:
    """The ids that `<id>` or `<id>:<pillarenv>` may belong to. An id can hold a colon too."""
    parts = key.partition("/")[0].split(":")
    return [":".join(parts[:count]) for count in range(1, len(parts) + 1)]


def classify(bank: str, key: str) -> tuple[str, list[str]]:
    """The kind of data in a cache entry and the ids it may belong to, if any."""
    if not BANK_PER_KIND:
        parent, _, minion_id = bank.partition("/")
        if parent == "minions" and minion_id and key in ("data", "mine"):
            return key, [minion_id]
    elif bank in PILLAR_BANKS:
        return "pillar", pillar_owners(str(key))
    elif bank in ("grains", "mine"):
        return bank, [key]
    return "", []


class Item(NamedTuple):
    """An entry or a whole bank of a cache, or with no cache the file named by `key`."""

    name: str
    cache: Any
    bank: str
    key: str | None

    def exists(self) -> bool:
        if self.cache is None:
            return os.path.isfile(str(self.key))
        return bool(self.cache.contains(self.bank, self.key))

    def remove(self) -> None:
        with failing_to(f"remove the {self.name}"):
            if self.cache is None:
                Path(str(self.key)).unlink(missing_ok=True)
            else:
                self.cache.flush(self.bank, self.key)

    def written_at(self) -> float | None:
        with failing_to(f"read the age of the {self.name}"):
            if self.cache is None:
                return os.path.getmtime(str(self.key))
            if self.key is None or f"{self.cache.driver}.updated" not in self.cache.modules:
                return None
            return self.cache.updated(self.bank, self.key) or None


class MinionData:
    """A short-lived view: it lists the pillar banks once."""

    def __init__(self, opts: Mapping[str, Any]) -> None:
        self.opts, self.cachedir = opts, str(opts["cachedir"])
        self.cache = cache_drivers.data_cache(opts)

    @functools.cached_property
    def _pillar_banks(self) -> list[tuple[Any, str]]:
        caches = dict.fromkeys([self.cache, cache_drivers.pillar_cache(self.opts)])
        return [(cache, bank) for cache in caches for bank in PILLAR_BANKS if BANK_PER_KIND]

    @functools.cached_property
    def _pillarenv_keys(self) -> dict[str, list[tuple[Any, str, str]]]:
        """For each id, the cache, bank and key of each pillarenv entry that may be its own."""
        keys = collections.defaultdict(list)
        for cache, bank in self._pillar_banks:
            for key in sorted(name for name in cache.list(bank) if ":" in name):
                for owner in set(pillar_owners(key)) - {key}:
                    keys[owner].append((cache, bank, key))
        return keys

    def _mine(self, minion_id: str) -> Item:
        if BANK_PER_KIND:
            return Item("mine", self.cache, "mine", minion_id)
        return Item("mine", self.cache, f"minions/{minion_id}", "mine")

    def _grains(self, minion_id: str) -> Item:
        if BANK_PER_KIND:
            return Item("grains", self.cache, "grains", minion_id)
        return Item("grains and pillar", self.cache, f"minions/{minion_id}", "data")

    def pillar_cache_file(self, minion_id: str) -> Item:
        # Also on 3008, where an upgrade leaves these files and their secrets behind.
        return Item("pillar_cache", None, "", f"{self.cachedir}/pillar_cache/{minion_id}")

    def _places(self, minion_id: str, others: Collection[str]) -> Iterator[Item]:
        yield self.pillar_cache_file(minion_id)
        for cache, bank in self._pillar_banks:
            yield Item("pillar", cache, bank, minion_id)
        for cache, bank, key in self._pillarenv_keys.get(minion_id, ()):
            # The minion `a:prod` shares an entry with `a` in pillarenv prod. If entries are
            # served, it must go whoever wrote it.
            if key not in others or caches_pillar(self.opts):
                name = f"pillar ({key[len(minion_id) + 1 :]}"
                yield Item(f"{name})", cache, bank, key)
                # On localfs, a pillarenv such as feature/x makes a folder.
                yield Item(f"{name}/*)", cache, f"{bank}/{key}", None)
        yield self._mine(minion_id)
        yield self._grains(minion_id)

    def held(self, minion_id: str, others: Collection[str] = ()) -> list[Item]:
        """What is cached for this id. `others` are the accepted ids."""
        with failing_to("read Salt's cache"):
            return [item for item in self._places(minion_id, others) if item.exists()]

    def write_times(self, minion_id: str) -> list[int]:
        """The second at which each thing held was written, or 0 where the driver does not say."""
        return [int(item.written_at() or 0) for item in self.held(minion_id)]

    def predates(self, minion_id: str, moment: float | None) -> bool:
        """Whether something is held, and none of it is known to be from that moment or later."""
        times = self.write_times(minion_id)
        return bool(times) and (moment is None or max(times) < int(moment))

    def packed_mine(self, minion_id: str) -> bytes:
        mine = self._mine(minion_id)
        with failing_to("read the mine"):
            content = self.cache.fetch(mine.bank, mine.key)
        return bytes(salt.payload.dumps(content, use_bin_type=True)) if content else b""

    def restore_mine(self, minion_id: str, packed: bytes) -> None:
        mine = self._mine(minion_id)
        with failing_to("put the mine back"):
            self.cache.store(mine.bank, mine.key, salt.payload.loads(packed, encoding="utf-8"))

    def last_purged_key(self, minion_id: str) -> str | None:
        """Tells a second master on one cache that the id's data there is the new machine's."""
        if self.cache.driver == "localfs":
            return None  # It lies in the folder that holds the ledger.
        with failing_to("read Salt's cache"):
            return self.cache.fetch(_PURGED_BANK, minion_id) or None

    def note_purged_key(self, minion_id: str, fingerprint: str) -> None:
        if self.cache.driver != "localfs":
            with failing_to("write to Salt's cache"):
                self.cache.store(_PURGED_BANK, minion_id, fingerprint)

    def has_grains(self, minion_id: str) -> bool:
        with failing_to("read Salt's cache"):
            return self._grains(minion_id).exists()

    def session(self, minion_id: str) -> Item:
        return Item("session", None, "", f"{self.cachedir}/sessions/{minion_id}")

    def pushed_files(self, minion_id: str) -> Path:
        return Path(f"{self.cachedir}/minions/{minion_id}/files")

    def drop_empty_bank(self, minion_id: str) -> None:
        """Before 3008, even an empty bank makes an id count as cached."""
        with failing_to("tidy Salt's cache"):
            with contextlib.suppress(OSError):
                os.rmdir(f"{self.cachedir}/minions/{minion_id}")
            bank = f"minions/{minion_id}"
            if not BANK_PER_KIND and not self.cache.list(bank):
                self.cache.flush(bank)

    def ids(self) -> set[str]:
        """Every id that something may be held for."""
        found: set[str] = set()
        with failing_to("read Salt's cache"):
            for folder in ("pillar_cache", "minions"):
                with contextlib.suppress(FileNotFoundError):
                    found.update(os.listdir(f"{self.cachedir}/{folder}"))
            for bank in ("grains", "mine") if BANK_PER_KIND else ("minions",):
                found.update(self.cache.list(bank))
            for cache, bank in self._pillar_banks:
                found.update(pillar_owners(key)[0] for key in cache.list(bank))
        return found

    def pillar_cache_holds(self, minion_id: str, pillar: Any, since: float) -> bool:
        """Whether the id's `pillar_cache` file was written since then, with this pillar in it."""
        path = Path(str(self.pillar_cache_file(minion_id).key))
        with contextlib.suppress(FileNotFoundError):
            is_recent = path.stat().st_mtime >= since
            return is_recent and salt.utils.msgpack.dumps(pillar) in path.read_bytes()
        return False
