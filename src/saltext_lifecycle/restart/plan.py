"""What a request hands to the helper. It goes through a pipe: the environment is never saved."""

import dataclasses

from saltext_lifecycle.managers.base import Site
from saltext_lifecycle.restart.preflight import Findings, Preflight
from saltext_lifecycle.settings import Settings
from saltext_lifecycle.stock.instance import Profile

# Sent ahead of the plan. A helper that does not get it has been dismissed.
GO = " "


@dataclasses.dataclass
class Plan:
    restart_id: str
    site: Site
    settings: Settings
    command: list[str]
    findings: Findings
    owner: str = ""  # The name of the manager that the request found.
    is_down: bool = False  # An upgrade or a crash has already stopped the minion.

    @property
    def next_profile(self) -> Profile:
        return self.findings.profile or self.site.minion.profile

    def look_again(self, ask_masters: bool = True) -> Findings:
        minion, environment = self.site.minion, self.site.environment
        preflight = Preflight(self.command, minion.cwd, environment, minion.profile, ask_masters)
        self.findings = preflight.findings()
        return self.findings
