"""Reconcile, the idle engine and purging, each beside stock Salt in the same run."""

import logging
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import psutil
import salt.cache
import salt.key
import salt.loader

from lab.holdings import Holdings
from lab.rebuild import ENGINE, GUARD, SALT_LINE
from lab.waiting import until
from saltext_lifecycle.identity.ledger import LedgerFile

SMALL, LARGE, PURGED = 10_000, 100_000, 1_000
IDLE_SECONDS = 60  # One whole sweep of the engine's.
# The stamps of keys younger than two seconds are not trusted.
AGEING_SECONDS = 2.1


def timed(action):
    began = time.perf_counter()
    result = action()
    return time.perf_counter() - began, result


def verdict(text, met):
    print(f"{'ok    ' if met else 'MISSED'} {text}", flush=True)
    return met


def names(count):
    return [f"minion{number:06}" for number in range(count)]


def unchanged(site, count):
    for name in names(count):
        site.set_key(name, "old")
    time.sleep(AGEING_SECONDS)
    reconcile = salt.loader.runner(site.opts)["minion_lifecycle.reconcile"]
    assert reconcile()["adopted"] == count
    return statistics.median(timed(reconcile)[0] for _ in range(7))


def scanning(root):
    site = Holdings(root / "small", **ENGINE)
    small = unchanged(site, SMALL)
    with salt.key.Key(site.opts) as keys:
        stock, _ = timed(lambda: keys.finger_all("sha256"))
    large = unchanged(Holdings(root / "large"), LARGE)
    return site, [
        verdict(
            f"unchanged reconcile, {SMALL:,} keys: {small * 1000:.0f} ms (target 100); "
            f"stock finger_all takes {stock / small:.0f} times as long",
            small <= 0.1,
        ),
        verdict(
            f"unchanged reconcile, {LARGE:,} keys: {large * 1000:.0f} ms, "
            f"{large / small:.1f} times as long (linear is 10, target at most 15)",
            large / small <= 15,
        ),
    ]


def watches_keys(process):
    links = Path(f"/proc/{process.pid}/fd").iterdir()
    return any("inotify" in str(link.resolve()) for link in links)


def idling(site):
    master = site.master.start()
    try:
        ledger = LedgerFile(master.opts)

        def change(seed):
            since, before = time.monotonic(), ledger.peek().changed_at
            site.set_key(names(1)[0], seed)
            until(lambda: ledger.peek().changed_at != before, "the engine to notice", pause=0.01)
            return time.monotonic() - since

        change("first")
        engine = next(filter(watches_keys, master.processes()))
        share = psutil.Process(engine.pid).cpu_percent(IDLE_SECONDS)
        delay = change("second")
    finally:
        master.stop()
    return [
        verdict(f"idle engine, {SMALL:,} keys: {share:.1f}% of a core (target 1)", share <= 1),
        verdict(f"overwritten key to the ledger: {delay:.2f} s (target 2)", delay <= 2),
    ]


def purging(root):
    site, ids = Holdings(root / "purge"), names(PURGED)
    site.add(*ids)
    runners = salt.loader.runner(site.opts)
    runners["minion_lifecycle.reconcile"]()
    clear_all = runners["cache.clear_all"]
    sample = ids[:20]
    each = timed(lambda: [clear_all(name) for name in sample])[0] / len(sample)
    site.add(*sample)
    at_once, _ = timed(lambda: clear_all("*"))
    site.add(*ids)
    for name in ids:
        site.set_key(name, "new")
    site.master.start()  # So that the events are really sent.
    logging.disable(logging.WARNING)
    try:
        ours, report = timed(lambda: runners["minion_lifecycle.reconcile"](timeout=0))
    finally:
        logging.disable(logging.NOTSET)
        site.master.stop()
    assert len(report["purged"]) == PURGED
    assert not any(site.count(name) for name in ids)
    return [
        verdict(f"{PURGED:,} ids purged: {ours:.2f} s (target 5)", ours <= 5),
        verdict(
            f"per id: {each / (ours / PURGED):.1f} times as fast as `cache.clear_all <id>` "
            f"(target 2), and {at_once / ours:.1f} times as fast as one `cache.clear_all '*'`",
            each >= 2 * ours / PURGED,
        ),
    ]


def reading(root):
    """A peer's read of every mine, as a master's worker makes it."""
    site, ids = Holdings(root / "read", **GUARD), names(PURGED)
    site.add(*ids)
    salt.loader.runner(site.opts)["minion_lifecycle.reconcile"]()
    places = [("mine", n) if SALT_LINE >= 3008 else (f"minions/{n}", "mine") for n in ids]

    def each_read(cache):
        rounds = [timed(lambda: [cache.fetch(*place) for place in places])[0] for _ in range(7)]
        return statistics.median(rounds) / len(places)

    guarded = salt.cache.factory(site.opts)
    stock, ours = each_read(site.cache), each_read(guarded)
    for path in LedgerFile(site.opts).path.parent.glob("ledger*.json"):
        path.write_text("{")
    damaged = each_read(guarded)
    text = f"a read of the mine: stock {stock * 1e6:.0f} us, behind our driver {ours * 1e6:.0f} us"
    return [
        verdict(f"{text}, {damaged * 1e6:.0f} us after the ledger is damaged", damaged < 2 * ours)
    ]


def run():
    """Print the figures, and return whether every target was met."""
    root = Path(tempfile.mkdtemp(prefix="bench"))
    try:
        site, results = scanning(root)
        return all([*results, *reading(root), *purging(root), *idling(site)])
    finally:
        shutil.rmtree(root)
