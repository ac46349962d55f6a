"""Every public function through the command that users type, on a small and a large site."""

import dataclasses
import statistics
import sys
import time

from lab import work
from lab.daemon import write
from lab.holdings import pem
from lab.minion import SystemdMinion
from lab.sandbox import why_no_systemd
from lab.site import Site
from lab.waiting import until
from saltext_lifecycle.restart import record
from saltext_lifecycle.stock import fingerprints

ROUNDS, FILES, JOBS, KEYS = 3, 200, 100, 10_000
# No call may take more than this many times as long as stock Salt's simplest.
LIMIT = 4
OURS = "minion_lifecycle."
ON_A_MINION = [
    "test.ping",
    *(OURS + name for name in ("status", "preflight", "key_status", "history limit=50")),
    # Each pair leaves the minion as it was.
    *(OURS + name for name in ("restart splay=30d", "cancel", "hold", "release")),
    *(OURS + name for name in ("purge_cache", "seal test=True")),
    f"state.single {OURS}current name=x test=True",
    f"state.single {OURS}restarted name=x test=True",
]
FINGERPRINT = fingerprints.shown(fingerprints.of(pem("new")))
ON_THE_MASTER = [
    "test.arg",
    *(OURS + name for name in ("status bench", "wait bench", "rolling_restart bench test=True")),
    *(OURS + name for name in ("reconcile", "purge gone timeout=0", "diagnose bench")),
    f"{OURS}replace gone {FINGERPRINT}",
]


def make_large(master, minion):
    for number in range(FILES):
        minion.configure({"grains": {f"g{number}": "x" * 200}}, f"many{number}.conf")
    for number in range(KEYS):
        write(master.pki_dir / "minions" / f"other{number}", pem(number))
    restart_id = work.restart(minion)["restart_id"]
    with record.editing(minion.records()) as journal:
        done = journal.get(restart_id)
        done.uptime, done.log = 3600, ["a line of the log " * 8] * 40
        journal.restarts = [
            dataclasses.replace(done, id=f"{done.id}{n}") for n in range(record.HISTORY_LIMIT)
        ]
    for _ in range(JOBS):
        master.publish(minion, "test.sleep", 3600)
    until(lambda: len(list(minion.cache_dir.glob("proc/*"))) >= JOBS, "the jobs to start", 300)


def timings(master, minion):
    def on_the_master(*call):
        # No machine stands behind this id, and `reconcile` would wait its whole timeout for one.
        (master.pki_dir / "minions/gone").unlink(missing_ok=True)
        if "gone" in call:
            write(master.pki_dir / "minions/gone", pem("old"))
            write(master.pki_dir / "minions_denied/gone", pem("new"))
        return master.cli("salt-run", *call)

    ways = {
        "salt": (lambda *call: master.cli("salt", minion.id, *call), ON_A_MINION),
        "salt-call": (lambda *call: minion.cli("salt-call", *call), ON_A_MINION),
        "salt-run": (on_the_master, ON_THE_MASTER),
    }
    times = {}
    for _ in range(ROUNDS):
        for program, (run, calls) in ways.items():
            for call in calls:
                began = time.monotonic()
                ran = run(*call.split())
                times.setdefault((program, call), []).append(time.monotonic() - began)
                assert ran.returncode == 0, ran
    return {key: statistics.median(each) for key, each in times.items()}


def run():
    if reason := why_no_systemd():
        sys.exit(f"Cannot run: {reason}.")
    with Site(rotate_aes_key=False, engines=["minion_lifecycle"]) as site:
        write(site.master.states / "top.sls", {"base": {"*": ["empty"]}})
        write(site.master.states / "empty.sls", {"nothing": {"test.nop": []}})
        minion = site.minion("bench", SystemdMinion).start()
        small = timings(site.master, minion)
        make_large(site.master, minion)
        large = timings(site.master, minion)
    print(f"\n{f'Median of {ROUNDS}':60}{'small':>8}{'x stock':>9}{'large':>8}{'x stock':>9}")
    ratios = []
    for program, call in small:
        stock = program, "test.arg" if program == "salt-run" else "test.ping"
        cells = [
            (each[program, call], each[program, call] / each[stock]) for each in (small, large)
        ]
        ratios += [ratio for _, ratio in cells]
        print(f"{program:10}{call:50.48}" + "".join(f"{s:8.2f}{x:9.1f}" for s, x in cells))
    return max(ratios) <= LIMIT
