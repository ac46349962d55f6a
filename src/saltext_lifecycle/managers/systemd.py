"""A minion that is the main process of a systemd unit."""

import contextlib
import dataclasses
import os
import re
import subprocess

from saltext_lifecycle import system
from saltext_lifecycle.managers import cgroups
from saltext_lifecycle.managers.base import Manager, ManagerError, Site, run
from saltext_lifecycle.processes import ProcessId, wait_for

_PROPERTIES = (
    "Id,MainPID,LoadState,ActiveState,SubState,KillMode,ExecStart,ExecStop,"
    "RefuseManualStart,RefuseManualStop,Job,Restart"
)
# A workload that forks while it is being moved leaves a child behind for the next pass.
_MOVE_PASSES = 10
# A short-lived program, or one that is just exiting, is no reason to give up a restart.
_END_WITHIN = 5.0


@dataclasses.dataclass(frozen=True)
class Unit:
    name: str
    of_user: bool

    @classmethod
    def around(cls, paths: list[str]) -> "Unit | None":
        return cls.in_cgroups(paths) if os.path.isdir("/run/systemd/system") else None

    @classmethod
    def in_cgroups(cls, paths: list[str]) -> "Unit | None":
        for path in paths:
            units = [part for part in path.split("/") if part.endswith((".service", ".scope"))]
            if units and units[-1].endswith(".service"):
                # systemd marks a name that the kernel might use itself with an underscore.
                return cls(units[-1].removeprefix("_"), units[0].startswith("user@"))
        return None

    @property
    def is_ours_to_manage(self) -> bool:
        return self.of_user or system.is_root()

    def _tool(self, name: str) -> list[str]:
        return [name, *(["--user"] if self.of_user else [])]

    def systemctl(self, *arguments: str) -> str:
        return run(*self._tool("systemctl"), "--no-ask-password", *arguments, "--", self.name)

    def show(self) -> dict[str, str]:
        lines = self.systemctl("show", f"--property={_PROPERTIES}").splitlines()
        return {name: value for name, _, value in (line.partition("=") for line in lines)}

    def restarts_on_failure(self, process: ProcessId) -> bool:
        """Whether systemd starts the unit again if that process fails, and only then."""
        facts = self.show()
        return facts["Restart"] == "on-failure" and int(facts["MainPID"]) == process.pid

    def in_new_scope(self, scope: str, *options: str) -> list[str]:
        """What to put before a command to run it outside this unit. It must suit systemd 219."""
        return [*self._tool("systemd-run"), "--scope", "--quiet", f"--unit={scope}", *options, "--"]


def scope_name(purpose: str) -> str:
    return f"minion-lifecycle-{purpose}-{os.urandom(4).hex()}.scope"


class Systemd(Manager):
    name = "systemd"
    sends_stop = leaves_a_crash = True

    def __init__(self, site: Site, why: str, unit: Unit, facts: dict[str, str]) -> None:
        super().__init__(site, why)
        self.unit, self.facts = unit, facts

    @classmethod
    def detect(cls, site: Site, chosen: bool) -> "Systemd | None":
        minion = site.minion
        around = Unit.around(minion.cgroups)
        unit = Unit(site.service, bool(around and around.of_user)) if site.service else around
        if not around or not unit or not unit.is_ours_to_manage:
            return None
        facts = unit.show()
        site.check_service(around.name, is_alias=facts["Id"] == around.name)
        # A minion started from cron or a supervisor is in that program's unit.
        was_main = "salt-minion" in facts.get("ExecStart", "") and (
            facts["ActiveState"] != "active" or not minion.main.alive()
        )
        if int(facts["MainPID"]) in (minion.top().pid, minion.main.pid) or was_main:
            return cls(site, f"it is the main process of {around.name}", around, facts)
        return cls(site, "the setting `manager` says so", around, facts) if chosen else None

    def __str__(self) -> str:
        return f"systemd unit {self.unit.name}"

    def command(self) -> list[str]:
        """The unit may have been edited since the start. systemd prints it without quoting."""
        running = super().command()
        match = re.search(r"argv\[\]=(.*?) ; ignore_errors", self.facts.get("ExecStart", ""))
        line = match[1] if match else ""
        words = line.split()
        if "$" in line or line == " ".join(running):
            return running
        is_minion = any(word.endswith("/salt-minion") for word in words[:2])
        return words if is_minion else running

    def obstacle(self) -> str:
        if self.facts["LoadState"] != "loaded":
            return f"The {self} is {self.facts['LoadState']}. Repair it and run daemon-reload."
        if "yes" in (self.facts["RefuseManualStart"], self.facts["RefuseManualStop"]):
            return f"The {self} refuses a manual start or stop. Set `manager: foreground`."
        if self.facts["ActiveState"] == "deactivating":
            return f"The {self} is being stopped."
        return ""

    def prepare(self) -> None:
        # Restarts count towards StartLimitBurst, past which systemd would leave the unit down.
        self.unit.systemctl("reset-failed")
        if self.facts["KillMode"] not in ("process", "none"):
            self._move_workloads_out()

    def _workloads(self) -> list[ProcessId]:
        minion = self.site.minion
        members = cgroups.members(cgroups.folders_of(minion.cgroups, self.unit.name))
        ours = {*minion.own_processes(), ProcessId.of(int(self.facts["MainPID"]))}
        others = [process for process in members if process not in ours and not process.runs_our()]
        if others:
            ours = {child for fork in minion.forks() for child in fork.children(recursive=True)}
        return [process for process in others if process not in ours]

    def _move_workloads_out(self) -> None:
        """With this KillMode, systemd would kill whatever jobs have left running in the unit."""
        if not (workloads := self._workloads()):
            return
        scope = scope_name("workloads")
        description = f"--description=Programs left running by {self.unit.name}"
        # A scope needs a process to begin with, and then lasts for as long as it holds any.
        command = [*self.unit.in_new_scope(scope, description, "--property=Delegate=yes"), "cat"]
        try:
            with subprocess.Popen(command, stdin=subprocess.PIPE) as first:
                paths = ProcessId(first.pid, "").cgroups
                folders = wait_for(lambda: cgroups.folders_of(paths(), scope), 10)
                for _ in range(_MOVE_PASSES):
                    for process in workloads:
                        cgroups.move(process, folders)
                    if not (workloads := self._workloads()):
                        return
            reason = "they could not be moved out of it"
        except OSError as error:
            reason = f"moving them out of it failed ({error.strerror})"
        wait_for(lambda: not self._workloads(), _END_WITHIN)
        if not (workloads := self._workloads()):
            return
        pids = ", ".join(str(process.pid) for process in workloads[:10])
        raise ManagerError(
            f"Stopping the {self} would kill other programs (pid {pids}), and {reason}. "
            "End them, or set KillMode=process."
        )

    def begin(self, patience: float) -> list[str]:
        self.unit.systemctl("restart", "--no-block")
        if self.facts.get("ExecStop"):
            wait_for(lambda: self.unit.show()["SubState"] != "stop", patience)
        return []

    def start(self) -> None:
        # systemd unloads a unit that has stopped cleanly, and then has nothing to reset.
        with contextlib.suppress(ManagerError):
            self.unit.systemctl("reset-failed")
        self.unit.systemctl("restart", "--no-block")

    def has_given_up(self) -> bool:
        facts = self.unit.show()
        is_down = facts["ActiveState"] in ("failed", "inactive") and not facts.get("Job")
        return is_down or facts["SubState"] == "auto-restart"
