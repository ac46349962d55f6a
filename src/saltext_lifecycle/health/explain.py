"""The minion's health in plain words."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from saltext_lifecycle import record_folders, store
from saltext_lifecycle.errors import Refused
from saltext_lifecycle.health import findings, last_exit
from saltext_lifecycle.health.findings import Finding
from saltext_lifecycle.stock import caller, fingerprints, key_files, line, signin
from saltext_lifecycle.stock.answers import REACHABLE, Answer
from saltext_lifecycle.stock.instance import Instance
from saltext_lifecycle.stock.network import uses_a_master

# Retcodes, as monitoring plugins have them.
OK, WARNING, CRITICAL = 0, 1, 2

_MEANINGS = {
    "healthy": "accepted this minion's key when it last signed in",
    "standby": "answers, and is on standby",
    "pending": "has not accepted this minion's key",
    "rejected": "rejects this minion's key, or holds another key for its id",
    "master_key_changed": "has a key that this minion does not trust",
    "local_key_changed": "would not know this minion after a restart: its own key files changed",
    "unreachable": "cannot be reached",
    "sign_in_failed": "answers, but this minion cannot sign in to it",
    "deaf": "publishes, and this minion does not hear it",
    "frozen": "gets no answers, because this minion's event loop is stuck",
    "unknown": "has not let this minion in yet",
}
_ON_DISK = {
    "cannot_start": "A new minion would not start or connect on what is on disk. See `problems`.",
    "misconfigured": "The minion_lifecycle settings have an error, so restarts are refused. "
    "See `problems`.",
}
_WELL = ("healthy", "standby")
_WITH_DETAIL = ("unreachable", "sign_in_failed", "local_key_changed", "unknown")


def _ask(
    opts: Mapping[str, Any],
    minion: Instance | None,
    how: Callable[[Mapping[str, Any], Any], Answer],
) -> dict[str, Finding]:
    """With the running minion's settings, if there is one."""
    opts = signin.minimal_opts(minion.profile.connection) if minion else dict(opts)
    if not minion and caller.is_salt_call(opts):
        opts["file_client"] = "remote"  # Perhaps only --local set it.
    answers = signin.ask_all(opts, how) if uses_a_master(opts) else []
    return {answer.master: Finding.of(answer) for answer in answers}


def _look(opts: Mapping[str, Any], minion: Instance, tuned_in: bool) -> dict[str, Finding]:
    """Sign in only where the minion is trying to itself, as a sign-in brings back a deleted key."""
    said: dict[str, Any] = {"attached": {}, "signing_in": []}
    with contextlib.suppress(line.NoAnswer):
        said = line.ask(minion, "masters")

    def how(opts: Mapping[str, Any], master: Any) -> Answer:
        if str(master) in said["signing_in"]:
            return signin.ask(opts, master)
        if (answer := signin.ping(opts, master)).state != REACHABLE or not tuned_in:
            return answer
        is_in_use = said["attached"].get(str(master), True)
        return dataclasses.replace(answer, state="healthy" if is_in_use else "standby")

    return _ask(opts, minion, how)


def _sentence(master: str, finding: Finding) -> str:
    if not master:
        return f"The minion is masterless and {finding.state}."
    words = f"Master {master} {_MEANINGS[finding.state]}."
    if finding.state in _WITH_DETAIL and finding.detail:
        words = f"{words[:-1]}: {finding.detail}."
    if finding.state == "master_key_changed":
        words += f" Trusted: {finding.master_fingerprint or 'none yet'}."
        words += f" Offered: {finding.offered_fingerprint or 'not shown'}."
    usual = key_files.RESTORE if finding.state == "local_key_changed" else ""
    return f"{words} {finding.remedy or usual}".strip()


def _retcode(masters: dict[str, Finding]) -> int:
    states = {finding.state for finding in masters.values()}
    return OK if states <= {*_WELL} else WARNING if "healthy" in states else CRITICAL


def _overall(masters: dict[str, Finding]) -> str:
    return next((each.state for each in masters.values() if each.state not in _WELL), "healthy")


def key_status(opts: Mapping[str, Any]) -> tuple[dict[str, Any], int]:
    minion = caller.running_minion(opts)

    def ask(opts: Mapping[str, Any], master: Any) -> Answer:
        has_had_a_key = minion and line.is_tuned_in(minion)
        if has_had_a_key and (fault := key_files.fault(opts)):
            return Answer(str(master), "local_key_changed", *fault)
        return signin.ask(opts, master)

    masters = _ask(opts, minion, ask)
    if not masters:
        raise Refused("This minion is masterless, so there is no master to ask.")
    return {
        "key_fingerprint": fingerprints.of_file(f"{opts['pki_dir']}/minion.pub"),
        "masters": {
            master: {
                "state": finding.state,
                "master_fingerprint": finding.master_fingerprint,
                "offered_fingerprint": finding.offered_fingerprint,
                "comment": _sentence(master, finding),
            }
            for master, finding in masters.items()
        },
    }, _retcode(masters)


def health(
    opts: Mapping[str, Any], minion: Instance | None, on_disk: str
) -> tuple[dict[str, Any], int]:
    """`on_disk` is the state that the minion's files give it, or '' if they are sound."""
    folder = record_folders.minion_folder(opts)
    saved = findings.read(folder)
    armed = bool(minion and saved.main == minion.main and saved.watchdog and saved.watchdog.alive())
    tuned_in = bool(minion and line.is_tuned_in(minion))
    if armed and saved.announced:
        masters = saved.masters
    elif minion and caller.is_salt_call(opts):
        masters = _look(opts, minion, tuned_in)
    else:
        masters = {}  # A job came through a master. Asking too would load it, fleet-wide.
    summary = [_sentence(master, finding) for master, finding in masters.items()]
    state, retcode = _overall(masters), _retcode(masters)
    exited = store.read(last_exit.path_in(folder), last_exit.Exit)
    if not minion:
        why = f" It exited at {exited.at}: {exited.reason}" if exited else ""
        summary.insert(0, f"The minion is not running.{why}")
    elif not tuned_in and state == "healthy":
        summary.insert(0, "The minion runs, but is not taking jobs. See its log.")
    elif state == "healthy":
        in_use = [each for each in masters.values() if each.state == "healthy"]
        proven = bool(in_use) and all(each.hearing_proven for each in in_use)
        summary.append("It hears publishes." if proven else "That it hears publishes is unproven.")
    if not tuned_in:
        state, retcode = "unknown" if state == "healthy" else state, CRITICAL
    if on_disk:
        summary.insert(0, _ON_DISK[on_disk])
        state, retcode = on_disk if state == "healthy" else state, max(retcode, WARNING)
    return {
        "summary": " ".join(summary),
        "health": state,
        "masters": {master: vars(finding) for master, finding in masters.items()},
        "watchdog": ("observing" if saved.observe_only else "armed") if armed else "off",
        "last_exit": exited and {"code": exited.code, "at": exited.at},
    }, retcode
