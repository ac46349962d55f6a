"""A Windows service run by `ssm.exe`, Salt's build of NSSM.

Left to itself, NSSM restarts an exited minion only after a minute. So the service is stopped
first, which makes the exit an expected one, and started again as soon as it has stopped.
"""

import contextlib
import dataclasses
import re
from typing import Any

import psutil

from saltext_lifecycle.managers.base import ManagerError, Site, run
from saltext_lifecycle.managers.direct import Direct
from saltext_lifecycle.managers.starter import Errand
from saltext_lifecycle.processes import ProcessId, wait_for

# Beyond the 24 + 2 s that Salt's installer has NSSM wait for a minion.
_STOP_WITHIN = 60.0
_HOST = re.compile(r"\bn?ssm\.exe", re.IGNORECASE)
# The service host, then `salt-minion.exe`, and perhaps a virtualenv's `python.exe`.
_GENERATIONS = 3


@dataclasses.dataclass(frozen=True)
class Service:
    name: str
    pid: int | None
    status: str
    start_type: str
    binpath: str


def _look_up(name: str) -> Service:
    each = vars(psutil)["win_service_get"](name)
    return Service(each.name(), each.pid(), each.status(), each.start_type(), each.binpath())


def _services_with(pids: set[int]) -> list[Service]:
    found = []
    each: Any
    for each in vars(psutil).get("win_service_iter", list)():
        with contextlib.suppress(psutil.Error, OSError):
            if each.pid() in pids:
                found.append(_look_up(each.name()))
    return found


def _ancestors(process: ProcessId | None) -> set[int]:
    pids = set()
    for _ in range(_GENERATIONS):
        if process := process and process.parent():
            pids.add(process.pid)
    return pids


class WindowsService(Direct):
    name = "windows"
    # NSSM's Ctrl-C is not waited for: it reaches only a minion that has a console.
    sends_stop = leaves_a_crash = False

    def __init__(self, site: Site, why: str, service: Service) -> None:
        super().__init__(site, why)
        self.service = service

    @classmethod
    def detect(cls, site: Site, chosen: bool) -> "WindowsService | None":
        if not hasattr(psutil, "win_service_iter"):
            return None
        if site.service and not site.minion.main.alive():
            return cls(site, "the setting `service` says so", _look_up(site.service))
        for service in _services_with(_ancestors(site.minion.main)):
            if _HOST.search(service.binpath):
                site.check_service(service.name, service.name.lower() == site.service.lower())
                return cls(site, f"it descends from the service's process {service.pid}", service)
        return None

    def __str__(self) -> str:
        return f"Windows service {self.service.name}"

    def obstacle(self) -> str:
        if self.service.start_type == "disabled":
            return f"The {self} is disabled, so it could not be started again. Enable it."
        if self.service.status == "stop_pending":
            return f"The {self} is being stopped."
        return ""

    def start_command(self) -> list[str]:
        return self.our_command("start-service", self.service.name)

    def begin(self, patience: float) -> list[str]:
        self._spawn([*self.start_command(), self.errand(patience)])
        run("sc", "stop", self.service.name)
        return []

    def hurry(self) -> None:
        # The process that `begin` spawned is still loading its interpreter.
        _start(self.service.name)

    def has_given_up(self) -> bool:
        if self._child.poll() is None:
            return False
        # NSSM pauses the service while it waits to restart a minion that has exited.
        return _look_up(self.service.name).status in ("stopped", "paused")


def _is_down(name: str) -> bool:
    return _look_up(name).status in ("stopped", "stop_pending")


def _start(name: str) -> None:
    """From whatever state the old minion left the service in."""
    if not _is_down(name):
        with contextlib.suppress(ManagerError):
            run("sc", "stop", name)
    # Until then, Windows refuses a start.
    wait_for(lambda: _look_up(name).status == "stopped", _STOP_WITHIN)
    run("sc", "start", name)


def main(name: str, text: str = "") -> None:
    """A process that starts the service. With an errand, only if the helper does not."""
    if text:
        errand = Errand.parse(text)
        errand.await_exit()
        wait_for(lambda: not (_is_down(name) and errand.helper.alive()), errand.patience)
        if not _is_down(name):
            return
    _start(name)
