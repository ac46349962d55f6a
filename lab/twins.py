"""Two small sites that meet the same fault: one with this extension, and one on stock Salt."""

import contextlib
import time

from lab import rebuild
from lab.master import Master
from lab.minion import Minion
from lab.relay import relays_to
from lab.waiting import until
from saltext_lifecycle.health import findings

CHECK = 3
# Longer than it takes to be found frozen or deaf, and well short of ten checks.
FAULT_SECONDS = 4 * CHECK
_SETTINGS = {"check_interval": CHECK, "key_interval": CHECK}
# These shorten Salt's own waits, on both sites.
_MASTER = {"loop_interval": 1}
_MINION = {"random_reauth_delay": 1, "recon_default": 100, "recon_max": 400, "master_tries": -1}


class Twin(contextlib.ExitStack):
    def __init__(self, root, stock_bin=None, kind=Minion):
        super().__init__()
        master, minion = {"bin_dir": stock_bin}, {"bin_dir": stock_bin}
        if not stock_bin:
            master = {**rebuild.ENGINE, "minion_lifecycle": _SETTINGS}
            minion = {"beacons": {"key_health": []}, "minion_lifecycle": _SETTINGS}
        self.master = Master(root.with_name(f"M{root.name}"), **_MASTER, **master)
        self.callback(self.master.stop)
        self.master.start()
        self.relays, ports = relays_to(self.master, self)
        self.minion = kind(root, self.master, **ports, **_MINION, **minion)
        self.callback(self.minion.stop)
        self.minion.start()
        self.key_file = self.master.key_file(self.minion)
        self._marks = []

    def publish_a_job(self):
        self._marks.append(self.minion.root / f"job{len(self._marks)}")
        self.master.publish(self.minion, "file.touch", str(self._marks[-1]))

    def keys(self):
        return {path: path.read_text() for path in self.master.pki_dir.glob("minions*/*")}

    def answers(self, seconds=60):
        jids = []

        def has_answered():
            jids.append(self.master.publish(self.minion, "test.ping"))
            with contextlib.suppress(TimeoutError):
                return until(lambda: any(self._has_returned(jid) for jid in jids), "a return", 2)

        with contextlib.suppress(TimeoutError):
            return until(has_answered, "an answer", seconds)
        return False

    def _has_returned(self, jid):
        return self.master.has_stored(self.minion, jid)

    def get_ready(self):
        assert self.answers()
        until(self._is_idle, "the events of the last fault to be sent")
        self.master.call(self.minion, "mine.send", "sent_once", mine_function="test.ping")
        until(self._has_its_mine, "the mine")
        self._main, self._began = self.minion.main(), time.monotonic()
        while self._marks:
            self._marks.pop().unlink(missing_ok=True)

    def _is_idle(self):
        folders = self.minion.pki_dir.glob("minion_lifecycle/*/")
        return all(
            not health.outbox and all(each.state == "healthy" for each in health.masters.values())
            for health in map(findings.read, folders)
        )

    def _has_its_mine(self):
        return "sent_once" in rebuild.mine(self.master, self.minion.id)

    def standing(self, was_left_alone):
        """Each way in which a site can be well off after a fault, and whether this one is."""

        def has_run_all():
            return all(mark.exists() for mark in self._marks)

        with contextlib.suppress(TimeoutError):
            until(has_run_all, "the jobs", 180)
        return {
            "its keys were left as the operator put them": was_left_alone,
            "it takes jobs": self.answers(120),
            "it is the same process": self.minion.main() == self._main,
            "it has no second watchdog": len(self.minion.watchdogs()) < 2,
            "every job ran": has_run_all(),
            "it has its mine": self._has_its_mine(),
            "nothing was purged": not self.master.seen("salt/minion_lifecycle/purge", self._began),
        }


def meet(fault, twins):
    """Put each site through a fault, at the same time. Returns how each stands afterwards."""
    for twin in twins:
        twin.get_ready()
    with contextlib.ExitStack() as undo:
        meanwhile = [undo.enter_context(fault(twin)) for twin in twins]
        keys, deadline = [twin.keys() for twin in twins], time.monotonic() + FAULT_SECONDS
        while time.monotonic() < deadline:
            for action in filter(None, meanwhile):
                action()
            time.sleep(1 / 6)
        left_alone = [twin.keys() == before for twin, before in zip(twins, keys, strict=True)]
    return [twin.standing(each) for twin, each in zip(twins, left_alone, strict=True)]
