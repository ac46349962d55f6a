"""A minion that is a launchd job on macOS.

Unloading the job from inside would end the caller before it could load it again, so it is
restarted with `kickstart`, which launchd carries through by itself.
"""

import contextlib
import os
import subprocess
import sys

import psutil

from saltext_lifecycle.managers.base import Manager, ManagerError, Site, run
from saltext_lifecycle.processes import ProcessId, identify
from saltext_lifecycle.stock.names import RESOURCE_TRACKER


def jobs_in(listing: str) -> dict[str, int | None]:
    """Each label in the output of `launchctl list`, and its pid while it runs."""
    rows = [row.split("\t", 2) for row in listing.splitlines()[1:]]
    return {row[2]: int(row[0]) if row[0].isdigit() else None for row in rows if len(row) == 3}


def _domain() -> str:
    if sys.platform != "win32" and os.geteuid() != 0:
        return f"gui/{os.geteuid()}"
    return "system"


def _group_of(pid: int) -> int | None:
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            return os.getpgid(pid)
    return None


def _has_workloads(site: Site) -> bool:
    """launchd kills what is left in a job's process group, and no process can be moved out."""
    minion = site.minion
    group, own = _group_of(minion.main.pid), {*minion.own_processes(), ProcessId.current()}
    own |= {child for fork in minion.forks() for child in fork.children(recursive=True)}
    members = identify(pid for pid in psutil.pids() if _group_of(pid) == group)
    others = [each for each in members if each not in own and not each.runs_our()]
    return any(RESOURCE_TRACKER not in each.title() for each in others)


class Launchd(Manager):
    name = "launchd"
    sends_stop = True
    _kick: "subprocess.Popen[bytes]"

    def __init__(self, site: Site, why: str, label: str) -> None:
        super().__init__(site, why)
        self.label = label

    @classmethod
    def detect(cls, site: Site, chosen: bool) -> "Launchd | None":
        if not (psutil.MACOS or chosen):
            return None
        top = site.minion.top().pid
        for label, pid in jobs_in(run("launchctl", "list")).items():
            if pid == top:
                site.check_service(label)
                # A restart in place, which comes later in the order, spares them.
                if chosen or not _has_workloads(site):
                    return cls(site, f"launchd lists its process {top} under that label", label)
        return None

    def __str__(self) -> str:
        return f"launchd job {self.label}"

    def _kickstart(self, *options: str) -> None:
        command = ["launchctl", "kickstart", *options, f"{_domain()}/{self.label}"]
        try:
            # It returns only once the job runs, which ThrottleInterval can put off by 10 s.
            self._kick = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
        except OSError as error:
            raise ManagerError(f"Cannot run launchctl: {error.strerror}.") from error

    def begin(self, patience: float) -> list[str]:
        self._kickstart("-k")
        return []

    def start(self) -> None:
        self._kickstart()

    def has_given_up(self) -> bool:
        return self._kick.poll() is not None and not jobs_in(run("launchctl", "list")).get(
            self.label
        )
