"""A minion as seen from outside. Nothing here imports Salt, so the helper can use it."""

import contextlib
import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import psutil

from saltext_lifecycle import privileges, store
from saltext_lifecycle.errors import StoreError
from saltext_lifecycle.processes import ProcessId, identify
from saltext_lifecycle.stock import internals
from saltext_lifecycle.stock.bus import Bus
from saltext_lifecycle.stock.names import MAIN_TITLE, SPAWNED
from saltext_lifecycle.stock.network import connections_of
from saltext_lifecycle.stock.pidfiles import main_named_in


@dataclasses.dataclass(frozen=True)
class Profile:
    """What one installation of Salt makes of one config."""

    id: str
    conf_file: str
    pidfile: str
    cachedir: str
    log_file: str
    records: str
    bus: Bus
    salt_version: str
    extension_version: str
    connection: dict[str, Any]  # The settings that decide how the master is reached.
    digests: dict[str, str]  # A hash of each setting not at its default. Empty if unknown.
    installation: str  # Changes when Salt, the interpreter or this extension is replaced.
    return_budget: float  # How long Salt keeps trying to deliver a return.
    lost: list[str] = dataclasses.field(default_factory=list)  # The `internals` that Salt lacks.

    @property
    def folder(self) -> Path:
        return Path(self.records)

    def losses(self) -> dict[str, str]:
        return internals.explain(self.lost, self.salt_version)


@dataclasses.dataclass(frozen=True)
class Instance:
    """A running minion."""

    main: ProcessId
    profile: Profile
    command: list[str]  # Empty when neither the hook nor one of its jobs could tell us.
    cwd: str
    cgroups: list[str]
    daemonized: bool = False
    hook: str = ""  # The hook's address, if it is loaded.

    def publish(self) -> None:
        store.write(announcement_in(self.profile.folder), self)

    def _is_fork(self, process: ProcessId) -> bool:
        # Salt appends to the titles of its forks, so they all begin alike.
        return process.title().split()[:2] == self.main.title().split()[:2]

    def forks(self) -> list[ProcessId]:
        """Jobs and engines, but not programs that the main process ran."""
        children = self.main.children()
        return [each for each in children if self._is_fork(each) or SPAWNED in each.title()]

    def top(self) -> ProcessId:
        """The keepalive parent, or the main process where there is none."""
        if not (parent := self.main.parent()):
            return self.main
        is_keepalive = self._is_fork(parent)
        if SPAWNED in self.main.title():
            is_keepalive = "salt-" in " ".join(parent.title().split()[:2])
        return parent if is_keepalive else self.main

    def holds_its_bus(self) -> bool:
        """Salt goes on when another program has its `ipc_mode: tcp` ports, but returns no job."""
        bus = self.profile.bus
        with contextlib.suppress(psutil.Error):
            own = connections_of(psutil.Process(self.main.pid), "tcp") if bus.host else []
            if bus.host and (missing := {bus.pub, bus.pull} - _listening(own)):
                # Pid 0 stands for an owner that the system cannot name, which proves nothing.
                unnamed = [each for each in psutil.net_connections("tcp") if each.pid == 0]
                return missing <= _listening(unnamed)
        return True

    def own_processes(self) -> list[ProcessId]:
        return list({self.top(), self.main, *self.forks()})

    def twins(self) -> list[ProcessId]:
        """Other main processes that have bound this minion's event bus, and so take its jobs."""
        found = []
        for process in psutil.process_iter(["cmdline"]):
            title = " ".join(process.info["cmdline"] or [])
            if process.pid == self.main.pid or not title.endswith(MAIN_TITLE):
                continue
            with contextlib.suppress(psutil.Error):
                if self.profile.bus.pub in {each.laddr for each in connections_of(process, "unix")}:
                    found.append(process.pid)
        # A fork bears its parent's title for a moment.
        return [twin for twin in identify(found) if twin.parent() != self.main]


def _listening(sockets: Iterable[Any]) -> set[str]:
    return {str(each.laddr.port) for each in sockets if each.status == "LISTEN"}


def announcement_in(folder: Path) -> Path:
    return folder / "running.json"


def last_published(folder: Path) -> Instance | None:
    """The minion whose hook last announced itself in this folder."""
    privileges.check_records(folder)
    try:
        found = store.read(announcement_in(folder), Instance)
    except StoreError:
        return None  # Each start rewrites the file, and a minion can be found without it.
    # A copy of another minion's file would have that minion restarted.
    return found if found and found.profile.folder.resolve() == folder.resolve() else None


def published(folder: Path) -> Instance | None:
    instance = last_published(folder)
    alive = instance and instance.main.alive() and not instance.main.runs_our()
    return instance if alive else None


def find(profile: Profile) -> Instance | None:
    """The minion that runs on this profile, with or without the hook."""
    if instance := published(profile.folder):
        return instance
    main = main_named_in(profile.pidfile)
    return Instance(main, profile, [], "/", main.cgroups()) if main else None
