"""What every way of restarting a minion offers."""

import abc
import dataclasses
import os
import subprocess
import sys
from typing import ClassVar

from saltext_lifecycle.errors import LifecycleError
from saltext_lifecycle.managers.starter import Errand
from saltext_lifecycle.processes import ProcessId, our_command
from saltext_lifecycle.stock import launcher
from saltext_lifecycle.stock.instance import Instance

COMMAND_TIMEOUT = 30.0


class ManagerError(LifecycleError):
    """A service manager did not do as asked."""


@dataclasses.dataclass(frozen=True)
class Site:
    """All that a manager is told."""

    minion: Instance
    environment: dict[str, str]
    service: str = ""
    restart_command: list[str] = dataclasses.field(default_factory=list)

    def check_service(self, found: str, is_alias: bool = False) -> None:
        """Restarting the service that the user named would not restart this minion."""
        if self.service not in ("", found) and not is_alias:
            raise ManagerError(
                f"The setting `service` names {self.service}, but this minion runs in {found}."
            )


class Manager(abc.ABC):
    name: ClassVar[str]
    # Whether `begin` also asks the old minion to stop.
    sends_stop: ClassVar[bool] = False
    # Whether a minion that is killed may stay down unless `start` is called.
    leaves_a_crash: ClassVar[bool] = False

    def __init__(self, site: Site, why: str) -> None:
        self.site, self.why = site, why

    @classmethod
    @abc.abstractmethod
    def detect(cls, site: Site, chosen: bool) -> "Manager | None":
        """This manager, if it owns the minion. `chosen` says that the user named it."""

    def __str__(self) -> str:
        return self.name

    def command(self) -> list[str]:
        """The `salt-minion` command that the next start will run, or [] if it is not known."""
        return self.site.minion.command

    def our_command(self, program: str, *arguments: str) -> list[str]:
        """On the interpreter that is installed now, as an upgrade may have removed this one."""
        command = self.command() or [sys.executable]
        return our_command(launcher.split(command)[0], program, *arguments)

    def errand(self, patience: float) -> str:
        minion = self.site.minion
        return str(Errand(minion.top(), ProcessId.current(), minion.profile.records, patience))

    def obstacle(self) -> str:
        """Why this manager could not bring the minion back, or ''."""
        return ""

    def prepare(self) -> None:  # noqa: B027
        """The last steps that may fail and leave the old minion as it is."""

    @abc.abstractmethod
    def begin(self, patience: float) -> list[str]:
        """See to it that a new minion starts once the old is gone, even if the caller dies.

        Returns the program that the main process is to become, or [] if it is to exit.
        """

    def hurry(self) -> None:  # noqa: B027
        """The old minion has gone. Cut short any pause before the next."""

    def old_processes(self) -> list[ProcessId]:
        """What must be gone before the old minion counts as stopped."""
        return self.site.minion.own_processes()

    @abc.abstractmethod
    def start(self) -> None:
        """Start a minion, now that none runs."""

    @abc.abstractmethod
    def has_given_up(self) -> bool:
        """No minion runs. Is none on its way either?"""


def obstacle_to_running(script: str, remedy: str = "Repair it.") -> str:
    if os.path.isfile(script) and os.access(script, os.X_OK):
        return ""
    return f"{script} cannot be run, so no new minion would start. {remedy}"


def run(*command: str) -> str:
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=COMMAND_TIMEOUT,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ManagerError(f"Cannot run {command[0]}: {error}.") from error
    if result.returncode:
        said = " ".join((result.stderr or result.stdout).split())  # sc.exe complains on stdout.
        raise ManagerError(f"`{' '.join(command)}` failed: {said}")
    return result.stdout
