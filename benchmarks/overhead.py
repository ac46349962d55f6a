"""What merely installing the extension adds to a start, a job and a salt-call."""

import statistics
import tempfile
import time
from pathlib import Path

from lab.installs import Installation
from lab.site import Site

PAIRS = 150


def paired(ours, stock):
    """Our time and stock Salt's. The machine's speed drifts, so only neighbours are compared."""
    pairs = []
    for number in range(PAIRS):
        # Whichever runs second meets what the first left running, so they take turns.
        times = {each: each() for each in ((ours, stock) if number % 2 else (stock, ours))}
        pairs.append((times[stock], times[ours] - times[stock]))
    base, added = (statistics.median(column) for column in zip(*pairs, strict=True))
    return base + added, base


def overheads(site, stock_bin, our_bin):
    master = site.master
    ours, stock = site.minion("with", bin_dir=our_bin), site.minion("bare", bin_dir=stock_bin)

    def timed(action, minion):
        def run():
            return action(minion, time.monotonic())

        return run

    def start(minion, _):
        minion.stop()
        began = time.monotonic()
        minion.launch()
        return master.started(minion, began).at - began

    def job(minion, began):
        jid = master.publish(minion, "test.ping")
        return master.event(f"salt/job/{jid}/ret/", began).at - began

    def salt_call(minion, began):
        minion.cli("salt-call", "--local", "test.ping")
        return time.monotonic() - began

    ways = {"start": start, "job": job, "salt-call": salt_call}
    results = {name: paired(timed(way, ours), timed(way, stock)) for name, way in ways.items()}
    ours.stop()
    stock.stop()
    return results


def run():
    with tempfile.TemporaryDirectory() as folder, Site() as site:
        stock_bin = Installation(Path(folder, "stock")).bin
        added = overheads(site, stock_bin, Installation(Path(folder, "ours")).add_extension().bin)
    print(f"\n{'Installed, not armed':22}{'stock':>10}{'with it':>10}{'added':>10}")
    for name, (ours, stock) in added.items():
        print(f"{name:22}{stock * 1e3:7.1f} ms{ours * 1e3:7.1f} ms{ours / stock - 1:10.1%}")
    starts = [added[name][0] / added[name][1] for name in ("start", "salt-call")]
    return added["job"][0] - added["job"][1] <= 0.005 and max(starts) <= 1.02
