"""What can be told about a minion and its restarts without changing anything."""

from collections.abc import Mapping
from typing import Any

from saltext_lifecycle import record_folders, settings
from saltext_lifecycle.managers.base import ManagerError
from saltext_lifecycle.restart import record
from saltext_lifecycle.restart.preflight import Findings
from saltext_lifecycle.restart.situation import Situation
from saltext_lifecycle.stock import caller
from saltext_lifecycle.stock.instance import Profile


def _versions(profile: Profile | None) -> dict[str, str] | None:
    if not profile:
        return None
    return {"salt": profile.salt_version, "extension": profile.extension_version}


def _losses(profile: Profile | None) -> dict[str, str]:
    return profile.losses() if profile else {}


def drift(running: Profile, findings: Findings) -> list[str]:
    """How the disk differs from the running minion. Settings are named, but never their values."""
    differences = [f"setting {name}" for name in findings.changed_settings]
    old, new = _versions(running), _versions(findings.profile)
    if old and new:
        differences += [
            f"{part} version {old[part]} -> {new[part] or 'not installed'}"
            for part in old
            if old[part] != new[part]
        ]
    return differences


def _entry(opts: Mapping[str, Any], restart: record.Restart | None) -> dict[str, Any] | None:
    if not restart:
        return None
    entry = restart.history_entry()
    # A log may hold secrets, and whatever else we return goes into the master's job cache.
    if caller.is_local_call(opts):
        log = restart.log or record.read_log(record_folders.minion_folder(opts), restart.id)
        entry |= {"log": log} if log else {}
    return entry


def status(opts: Mapping[str, Any], situation: Situation) -> tuple[dict[str, Any], str]:
    """The report, and the health state that the minion's files give it, if they are at fault."""
    minion, manager, problems = situation.minion, None, []
    try:
        manager = situation.manager()
    except ManagerError as error:
        problems.append(str(error))
    findings = situation.preflight(manager, ask_masters=False).findings()
    journal = record.read(situation.folder)
    problems += findings.problems
    if not minion:
        problems.append("The minion is not running.")
    if manager and (obstacle := manager.obstacle()):
        problems.append(obstacle)
    if (last := journal.last) and last.state in record.FAILURES:
        problems.append(last.failure())
    hold = journal.active_hold
    return {
        "pid": minion and minion.main.pid,
        "uptime": minion and round(minion.main.age()),
        "manager": manager and {"name": manager.name, "via": str(manager), "why": manager.why},
        "hook": bool(minion and minion.hook),
        "running": _versions(minion.profile if minion else None),
        "installed": _versions(findings.profile),
        "drift": drift(minion.profile, findings) if minion else [],
        "compatibility": _losses(findings.profile) | _losses(minion.profile if minion else None),
        "hold": hold and {"until": record.utc(hold.until), "reason": hold.reason},
        "pending": _entry(opts, journal.pending),
        "last": _entry(opts, last),
        "problems": problems,
        "records": str(situation.folder),
    }, _state_on_disk(findings)


def _state_on_disk(findings: Findings) -> str:
    if not findings.problems:
        return ""
    return "misconfigured" if findings.problems == findings.setting_errors else "cannot_start"


def history(opts: Mapping[str, Any], limit: Any) -> list[dict[str, Any] | None]:
    count = settings.count("limit", limit)
    restarts = record.read(record_folders.minion_folder(opts)).restarts
    return [_entry(opts, each) for each in restarts[::-1][:count]]


def preflight(opts: Mapping[str, Any]) -> dict[str, Any]:
    situation = Situation.of(opts)
    manager = situation.manager()
    findings = situation.preflight(manager).findings()
    obstacle = manager.obstacle() if manager else ""
    problems = findings.problems + ([obstacle] if obstacle else [])
    return {
        "result": not problems,
        "problems": problems,
        "warnings": findings.warnings,
        "masters": {answer.master: answer.state for answer in findings.masters},
    }


def unseen_failure(opts: Mapping[str, Any], mark_seen: bool) -> str:
    """The last restart's failure, if no state run has shown it yet."""
    folder = record_folders.minion_folder(opts)
    last = record.read(folder).last
    if not last or last.state not in record.FAILURES or last.shown_in_state_run:
        return ""
    if mark_seen:
        with record.editing(folder) as journal:
            if saved := journal.get(last.id):
                saved.shown_in_state_run = True
    return last.failure()
