"""Minions under stand-ins for the service managers that cannot run on Linux.

The minions are real. The managers only imitate what their documentation says of them.
"""

import json
import os
import sys
from pathlib import Path

from lab.daemon import write
from lab.minion import Minion

_HERE = Path(__file__).parent
# Jobs are spawned on macOS. On Linux, Salt would choose to fork them.
_SPAWN = """
import multiprocessing
multiprocessing.set_start_method("spawn")
multiprocessing.set_start_method = lambda *_, **__: None
"""


class StandInMinion(Minion):
    tool = manager = ""
    site_code = ""

    def __init__(self, root, master, /, **config):
        settings = {"manager": self.manager, **config.pop("minion_lifecycle", {})}
        super().__init__(root, master, minion_lifecycle=settings, **config)
        self.state = root / "manager"
        run = f'#!/bin/sh\nexec {sys.executable} -S {_HERE}/{self.tool}.py {self.state} "$@"\n'
        self.program = write(root / "bin" / self.tool, run)
        self.program.chmod(0o755)
        write(root / "site/sitecustomize.py", self.site_code)
        self.environment["PATH"] = f"{root}/bin:{os.environ['PATH']}"
        self.environment["PYTHONPATH"] = str(root / "site")

    def launch(self):
        write(self.state / "command", json.dumps(self.command))
        self.process = self.spawn([self.program, "boot"])

    def calls(self):
        """The commands that changed something, in order."""
        return (self.state / "calls").read_text().splitlines()


class LaunchdMinion(StandInMinion):
    tool, manager, site_code = "launchctl", "launchd", _SPAWN


class RcMinion(StandInMinion):
    tool, manager = "service", "rc"
