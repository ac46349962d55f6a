"""A master, a minion behind relays, and a bystander that no fault of the minion's may touch."""

import contextlib
import itertools
import os
import subprocess

from lab import work
from lab.daemon import write
from lab.master import Master
from lab.minion import DaemonizedMinion, Minion, SystemdMinion
from lab.relay import relays_to
from lab.supervisors import RunitMinion, SupervisordMinion
from lab.twins import Twin
from tests.integration import support

SHAPES = {
    "mixed": (SystemdMinion, {"service": {"KillMode": "mixed"}}),
    "process": (SystemdMinion, {"service": {"KillMode": "process", "Restart": "on-failure"}}),
    "daemon": (DaemonizedMinion, {}),
    "foreground": (Minion, {}),
    "runit": (RunitMinion, {}),
    "supervisord": (SupervisordMinion, {}),
}
# Ours are at their defaults. These only shorten Salt's own waits after a lost connection.
CONFIG = {
    "beacons": {"key_health": []},
    "random_reauth_delay": 1,
    "recon_default": 100,
    "recon_max": 400,
    "request_channel_timeout": 10,
    "master_tries": -1,
}
TWINS = "twins"
_numbers = itertools.count()


class Lane(contextlib.ExitStack):
    def __init__(self, lab_root, shape):
        super().__init__()
        name, (kind, options) = f"{shape}{os.getpid()}x{next(_numbers)}", SHAPES[shape]
        self.shape, self.master = shape, Master(lab_root / f"M{name}")
        self.callback(self.master.stop)
        self.master.start()
        self.relays, ports = relays_to(self.master, self)
        self.minion = kind(lab_root / name, self.master, **options, **ports, **CONFIG)
        self.bystander = DaemonizedMinion(lab_root / f"B{name}", self.master, **CONFIG)
        self.records = self.minion.records()
        self.records.parent.mkdir(parents=True)
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=8m,mode=700", "small", self.records.parent],
            check=True,
        )
        self.callback(subprocess.run, ["umount", "--recursive", "--lazy", self.records.parent])
        write(self.minion.conf_dir / "grains", {"role": "web"})
        for minion in (self.minion, self.bystander):
            self.callback(minion.stop)
            minion.start()
        work.restart(self.bystander)
        self.bystanders_main = self.bystander.main()

    def describe(self):
        files = [self.records / "helper.log", self.minion.root / "console", self.minion.log_file]
        files.append(self.master.log_file)
        tails = [f"--- {path}\n{path.read_text()[-2500:]}" for path in files if path.exists()]
        with contextlib.suppress(Exception):
            tails.append(str(support.as_written(self.minion).restarts[-1].summary()))
        return "\n".join([*tails, *self.minion.titles()])


class TwinLane(contextlib.ExitStack):
    """A site with the engine and the watchdog, and one on stock Salt."""

    def __init__(self, lab_root, stock_bin):
        super().__init__()
        name = f"{os.getpid()}x{next(_numbers)}"
        self.twins = [
            self.enter_context(Twin(lab_root / f"{letter}{name}", bin_dir, SystemdMinion))
            for letter, bin_dir in (("ours", None), ("stock", stock_bin))
        ]

    def describe(self):
        daemons = [daemon for twin in self.twins for daemon in (twin.minion, twin.master)]
        return "\n".join(f"--- {each.root.name}\n{each.log()[-2500:]}" for each in daemons)
