"""Would a new minion start and connect? A fresh process of the installed Salt is asked."""

import dataclasses
import glob
import json
import os
import re
import subprocess

from saltext_lifecycle import store
from saltext_lifecycle.processes import our_command
from saltext_lifecycle.stock import launcher
from saltext_lifecycle.stock.answers import Answer
from saltext_lifecycle.stock.instance import Profile
from saltext_lifecycle.stock.names import SALTS_OWN_CONFIG

# Far more than two tries at a few silent masters.
TIMEOUT = 180.0


@dataclasses.dataclass(frozen=True)
class Inquiry:
    argv: list[str]
    running: Profile | None
    ask_masters: bool


@dataclasses.dataclass
class Findings:
    problems: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)
    # Those of the problems that are in our own settings, and would not keep Salt from starting.
    setting_errors: list[str] = dataclasses.field(default_factory=list)
    profile: Profile | None = None  # None when Salt cannot even read its config.
    changed_settings: list[str] = dataclasses.field(default_factory=list)
    masters: list[Answer] = dataclasses.field(default_factory=list)
    watched: list[str] = dataclasses.field(default_factory=list)
    stamp: str = ""
    config_digest: str = ""  # Equal for configs that mean the same.

    @property
    def expects_no_master(self) -> bool:
        """Masters were asked, and none would let a minion in now."""
        return bool(self.masters) and all(each.state != "healthy" for each in self.masters)

    @property
    def is_rejected(self) -> bool:
        """By a master that can end the minion. Our hook keeps it running for any other."""
        has_hook = bool(self.profile and self.profile.extension_version)
        states = {each.state for each in self.masters}
        return "rejected" in states and not (has_hook and "healthy" in states)

    def files_changed(self) -> bool:
        return stamp_of(self.watched) != self.stamp


def stamp_of(patterns: list[str]) -> str:
    marks = []
    for path in sorted({path for pattern in patterns for path in glob.glob(pattern)}):
        if os.path.basename(path) != SALTS_OWN_CONFIG and os.path.exists(path):
            status = os.stat(path)
            marks.append((path, status.st_ino, status.st_size, status.st_ctime_ns))
    return repr(marks)


class Preflight:
    """Starts at once, so that the caller can do other things until it needs the findings."""

    def __init__(
        self,
        command: list[str],
        cwd: str,
        environment: dict[str, str],
        running: Profile | None,
        ask_masters: bool = True,
    ) -> None:
        python, argv = launcher.split(command)
        self._problem = ""
        if not os.path.isfile(argv[0]):
            self._problem = f"{argv[0]} does not exist. Install Salt there again."
            return
        self._inquiry = json.dumps(Inquiry(argv, running, ask_masters), default=vars)
        try:
            self._process = subprocess.Popen(
                our_command(python, "preflight"),
                cwd=cwd if os.path.isdir(cwd) else "/",
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        except OSError as error:
            self._problem = f"Salt's interpreter {python} cannot be run: {error.strerror}."

    def findings(self) -> Findings:
        if self._problem:
            return Findings([self._problem])
        try:
            output, errors = self._process.communicate(self._inquiry, TIMEOUT)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
            return Findings([f"The installed Salt did not finish starting in {TIMEOUT:.0f} s."])
        if self._process.returncode or not output:
            return Findings([_crash(self._process.returncode, errors)])
        return store.build(Findings, json.loads(output))


def _crash(code: int, errors: str) -> str:
    """Any other error than a failed import may quote the config, so only its kind is told."""
    last_line = (errors.strip().splitlines() or [""])[-1]
    if re.match("ModuleNotFoundError|ImportError|SyntaxError", last_line):
        return f"The installed Salt fails to start: {last_line}. Reinstall it."
    kind = re.match(r"[\w.]+(Error|Exception)\b", last_line)
    return (
        f"The check of the installed Salt ended with {kind[0] if kind else f'exit code {code}'}. "
        "The cause is not known."
    )
