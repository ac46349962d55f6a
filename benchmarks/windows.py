"""From the publish to the new minion's start event, for a Windows service under Wine."""

import statistics
import time

from lab import work
from lab.site import Site
from lab.waiting import until
from lab.wine.minion import WindowsMinion

ROUNDS = 5
TARGET = 2.0


def seconds_to_start(minion, action):
    # A minion runs jobs of its own as it starts, and each costs seconds here.
    until(lambda: not any("spawn_main" in each for each in minion.titles()), "an idle minion")
    began = time.monotonic()
    action()
    return minion.master.started(minion, began, 120).at - began


def run():
    cold, ours = [], []
    with Site() as site:
        minion = site.minion("bench", WindowsMinion).start()

        def restart():
            assert work.restart(minion, force=True)["state"] == "done"

        for _ in range(ROUNDS):
            minion.stop_service()
            cold.append(seconds_to_start(minion, minion.launch))
            assert site.master.call(minion, "test.ping") is True
            ours.append(seconds_to_start(minion, restart))
    ratio = statistics.median(ours) / statistics.median(cold)
    print(f"\nUnder Wine, median of {ROUNDS}{'seconds':>19}{'range':>14}")
    for name, times in {
        "cold start of the service": cold,
        "minion_lifecycle.restart": ours,
    }.items():
        print(f"{name:34}{statistics.median(times):8.2f}{min(times):9.2f}-{max(times):.2f}")
    print(f"The restart takes {ratio:.2f} cold starts. The target is {TARGET:g}.")
    return ratio <= TARGET
