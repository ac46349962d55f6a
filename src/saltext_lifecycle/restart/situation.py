"""What every request starts from: the running minion, its owner, and the settings on disk."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from saltext_lifecycle import managers, privileges, record_folders, spare_code
from saltext_lifecycle.errors import BadInput
from saltext_lifecycle.managers.base import Manager, Site
from saltext_lifecycle.restart.preflight import Preflight
from saltext_lifecycle.settings import CONFIG_KEY, Settings
from saltext_lifecycle.stock import caller, launcher
from saltext_lifecycle.stock.config_files import ConfigFiles
from saltext_lifecycle.stock.instance import Instance


def settings_on_disk(files: ConfigFiles) -> Settings:
    """Not those in memory, or a minion started on a bad setting could never be restarted."""
    try:
        return Settings.read({CONFIG_KEY: files.effective(CONFIG_KEY)})
    except BadInput as error:
        raise BadInput(f"{files.place_of(CONFIG_KEY)}: {error}") from None


@dataclasses.dataclass(frozen=True)
class Situation:
    conf_file: str
    folder: Path
    settings: Settings
    minion: Instance | None
    site: Site | None
    environment: dict[str, str]

    @classmethod
    def of(
        cls, opts: Mapping[str, Any], or_stopped: bool = False, despite_bad_settings: bool = False
    ) -> "Situation":
        files = ConfigFiles(opts["conf_file"], opts["id"])
        try:
            settings = settings_on_disk(files)
        except BadInput:
            if not despite_bad_settings:
                raise
            settings = Settings()
        minion = caller.running_minion(opts) or (
            caller.stopped_minion(opts) if or_stopped else None
        )
        if minion:
            privileges.check_process(minion.main)
        folder = record_folders.minion_folder(opts)
        spare_code.find(folder)
        environment = caller.environment_of(minion)
        command = caller.restart_command(files.effective("minion_restart_command"))
        site = Site(minion, environment, settings.service, command) if minion else None
        return cls(files.conf_file, folder, settings, minion, site, environment)

    def manager(self) -> Manager | None:
        return managers.detect(self.site, self.settings.manager) if self.site else None

    def next_command(self, manager: Manager | None) -> list[str]:
        return (manager and manager.command()) or launcher.assumed_command(self.conf_file)

    def preflight(self, manager: Manager | None, ask_masters: bool = True) -> Preflight:
        cwd, running = (self.minion.cwd, self.minion.profile) if self.minion else ("/", None)
        return Preflight(self.next_command(manager), cwd, self.environment, running, ask_masters)
