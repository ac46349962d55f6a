"""What the key health tests share."""

import signal

from lab import work
from lab.daemon import write
from lab.waiting import throughout, until
from saltext_lifecycle.health import findings
from tests.integration import support

# One check a second, and a transport that redials at once. Each ping costs a second of CPU.
QUICK = {
    "beacons": {"key_health": []},
    "minion_lifecycle": {"check_interval": 1, "key_interval": 8},
    "recon_default": 100,
    "recon_max": 400,
    "auth_timeout": 2,
}
PULSING = {"engines": ["minion_lifecycle"], "minion_lifecycle": {"check_interval": 1}}
# Longer than it takes to be restarted as frozen or deaf at that pace.
LONG_ENOUGH = 8


def naming_the_port(master):
    """Once reconnected, Salt 3007 looks for this port every second, and reconnects if it is unused.

    A site on the default port needs no such setting.
    """
    return {"to": master, "publish_port": master.config["publish_port"]}


def health(minion):
    return findings.read(minion.records())


def finding(minion, master="127.0.0.1"):
    return health(minion).masters.get(master) or findings.Finding("unknown")


def becomes(minion, state, master="127.0.0.1"):
    until(lambda: finding(minion, master).state == state, f"the state {state}")
    return finding(minion, master)


def hears(minion):
    until(lambda: finding(minion).hearing_proven, "a pulse to be heard")
    return minion


def events(minion, master=None):
    seen = (master or minion.master).seen(f"salt/beacon/{minion.id}/key_health/")
    assert all(event.tag.endswith(f"/{event.data['state']}") for event in seen)
    return [event.data for event in seen]


def reported(minion, *states, ignoring=()):
    """Wait until the master has been told of exactly these states, in order."""

    def told():
        return [event for event in events(minion) if event["state"] not in ignoring]

    until(lambda: len(told()) >= len(states), f"the events {states}")
    assert tuple(event["state"] for event in told()) == states
    return told()


def assert_left_alone(minion, main, seconds=LONG_ENOUGH):
    def is_untouched():
        return support.is_running(main) and not support.journal(minion).restarts

    throughout(is_untouched, "no restart", seconds)
    assert not minion.was_reconnected()


def reject(minion, master=None):
    master = master or minion.master
    master.cli("salt-key", "-y", "--include-accepted", "-r", minion.id).check_returncode()


def assert_comes_back_when_frozen(minion):
    old = minion.main()
    until(lambda: health(minion).announced, "the watchdog's first finding")
    old.send_signal(signal.SIGSTOP)
    outcome = work.outcome(minion)
    assert (outcome["state"], outcome["reasons"]) == ("done", ["watchdog: frozen"])
    support.assert_replaced(minion, old)


def assert_exits_when_rejected(minion, *other_masters):
    tree, chore = [minion.main(), *minion.main().children()], work.Chore(minion).publish()
    for master in (minion.master, *other_masters):
        reject(minion, master)
    chore.finish()  # Its return is refused, so Salt signs in again.
    if not minion.has_session:
        minion.send_event("127.0.0.1")
    until(lambda: not any(map(support.is_running, tree)), "the minion to exit")
    assert "exiting with code 77" in minion.log()


def with_a_trap(minion, body):
    """Give the minion a beacon that runs this code on the event loop, once, when sprung."""
    flag = minion.root / "sprung"
    code = f"""
import ctypes, os, time

def validate(config):
    return True, ""

def beacon(config):
    if os.path.exists({minion.path_to(flag)!r}):
        os.unlink({minion.path_to(flag)!r})
        {body}
    return []
"""
    write(minion.root / "beacons/trap.py", code)
    beacons = {**minion.config.get("beacons", {}), "trap": []}
    minion.configure(
        {"beacons": beacons, "beacons_dirs": [minion.path_to(minion.root / "beacons")]}, "trap.conf"
    )
    return flag.touch
