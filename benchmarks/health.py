"""The watchdog at its default settings: how soon it brings a minion back, and what it costs."""

import contextlib
import signal
import tempfile
import time
from pathlib import Path

from lab.installs import Installation
from lab.relay import Relay
from lab.site import Site
from lab.waiting import until
from saltext_lifecycle.settings import Settings

ARMED = {"beacons": {"key_health": []}}
FLEET = 10_000
# Key checks are made this much more often, so that a short run can count them.
SPEED_UP, COUNTED_MINIONS = 20, 3
GIVE_UP = 215


def watchdog_of(minion):
    found = until(minion.watchdogs, "the watchdog")
    return found[0]


def cpu_of(process):
    """With the children that it has waited for, which are the probes."""
    return sum(process.cpu_times()[:4])


def recoveries(site, stock_bin):
    """Seconds until each harmed minion answers, and the costs of healthy ones meanwhile."""
    master = site.master
    relay = site.enter_context(contextlib.closing(Relay(master.config["publish_port"])))
    harmed = {}
    for kind, options in (("", ARMED), ("stock ", {"bin_dir": stock_bin})):
        harmed[f"{kind}deaf"] = site.minion(f"{kind[:1]}deaf", publish_port=relay.port, **options)
        harmed[f"{kind}frozen"] = site.minion(f"{kind[:1]}frozen", **options)
    idle, stock = site.minion("idle", **ARMED), site.minion("stock", bin_dir=stock_bin)
    key_interval = Settings().key_interval / SPEED_UP
    often = {**ARMED, "minion_lifecycle": {"key_interval": key_interval}}
    counter = site.enter_context(contextlib.closing(Relay(master.config["ret_port"])))
    often["master_port"] = counter.port
    counted = [site.minion(f"counted{n}", **often) for n in range(COUNTED_MINIONS)]
    for minion in (*harmed.values(), idle, stock, *counted):
        minion.start()

    # The worst moment to go deaf is just after a pulse.
    deaf = harmed["deaf"]
    state = deaf.records() / "health.json"
    until(lambda: state.exists() and '"hearing_proven": true' in state.read_text(), "a pulse", 90)
    relay.silence()
    for name in ("frozen", "stock frozen"):
        harmed[name].main().send_signal(signal.SIGSTOP)
    began, back, memory = time.monotonic(), {}, []
    watchdog = watchdog_of(idle)
    measured = [watchdog, idle.main(), stock.main(), watchdog_of(counted[0])]
    cpu, speakers = [cpu_of(process) for process in measured], len(counter.speakers)
    while time.monotonic() - began < GIVE_UP:
        time.sleep(1)
        memory.append(watchdog.memory_full_info().pss / 2**20)
        # The deaf are asked only after a reconnect, as a missed job would be evidence too.
        for name, minion in harmed.items():
            if name not in back and (name != "deaf" or minion.was_reconnected()):
                master.publish(minion, "test.ping")
                answers = [
                    e.at for e in master.seen("salt/job/", began) if f"ret/{minion.id}" in e.tag
                ]
                if answers:
                    back[name] = answers[0] - began
    seconds = time.monotonic() - began
    own, armed, plain, probing = (
        (cpu_of(p) - c) / seconds for p, c in zip(measured, cpu, strict=True)
    )
    # One minion's probes ran SPEED_UP times as often as they would by default.
    share = own + max(armed - plain, 0) + max(probing - own, 0) / SPEED_UP
    # A ping leaves no event. Each has a connection of its own.
    requests = len(counter.speakers) - speakers
    rate = requests / seconds / COUNTED_MINIONS / SPEED_UP * FLEET
    return {name: back.get(name) for name in harmed}, max(memory), share, rate


def run():
    with tempfile.TemporaryDirectory() as folder, Site(engines=["minion_lifecycle"]) as site:
        back, memory, share, rate = recoveries(site, Installation(Path(folder)).bin)
    print("\nWatchdog at default settings")
    for name, seconds in back.items():
        print(f"{name:22}" + (f"back in {seconds:.0f} s" if seconds else f"not in {GIVE_UP} s"))
    print(f"{'memory':22}{memory:.1f} MiB PSS\n{'CPU':22}{share:.3%} of a core")
    print(f"{'load on the master':22}{rate:.1f} requests a second for {FLEET:,} minions")
    return all(
        [
            (back["deaf"] or GIVE_UP) <= 150,
            (back["frozen"] or GIVE_UP) <= 210,
            memory <= 20,
            share <= 0.002,
            rate <= 25,
        ]
    )
