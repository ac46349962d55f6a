"""The preflight's own process, which runs on the installed Salt."""

import glob
import importlib.machinery
import json
import os
import runpy
import sys
from typing import Any

from saltext_lifecycle import store
from saltext_lifecycle.errors import BadInput, Refused
from saltext_lifecycle.health import beacon_config
from saltext_lifecycle.identity import local_caches
from saltext_lifecycle.restart.preflight import Findings, Inquiry, stamp_of
from saltext_lifecycle.settings import CONFIG_KEY, Settings
from saltext_lifecycle.stock import (
    compatibility,
    instance,
    internals,
    key_files,
    line,
    profile,
    signin,
    startup,
)
from saltext_lifecycle.stock.answers import REACHABLE, Answer
from saltext_lifecycle.stock.instance import Profile
from saltext_lifecycle.stock.network import uses_a_master

_OLD_MASTER_ANSWERS = "The running minion's master does answer. Correct the setting."


def main() -> None:
    # Custom grains and Salt itself may print.
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    findings = Inspection(store.build(Inquiry, json.load(sys.stdin))).run()
    json.dump(findings, answer, default=vars)
    answer.close()
    os._exit(0)  # An orderly exit of Salt's modules takes longer than the whole check.


def _installed_extension() -> str:
    """Not from pip's metadata: a synced copy has none, and `salt-pip` leaves the old one behind."""
    spec = importlib.machinery.PathFinder.find_spec("saltext_lifecycle")
    return str(runpy.run_path(spec.origin)["__version__"]) if spec and spec.origin else ""


class Inspection:
    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry, self._running = inquiry, inquiry.running
        self._findings = Findings()
        self._files = startup.files_of(inquiry.argv)

    def run(self) -> Findings:
        findings = self._findings
        findings.config_digest = profile.digest(repr(self._files.contents))
        installation = [self._inquiry.argv[0], *startup.installation()]
        self._watch(*self._files.patterns, *map(glob.escape, installation))
        try:
            if self._files.conf_file in self._files.unreadable or self._files.loops:
                raise Refused("a file cannot be read.")  # Salt would run on defaults, or recurse.
            opts, starting_opts = startup.parse(self._inquiry.argv)
        except Refused as error:
            findings.problems += [f"{fault} Fix the file." for fault in self._files.faults()]
            findings.problems = findings.problems or [self._blame(str(error))]
            return findings
        self._watch(os.path.join(glob.escape(opts["pki_dir"]), "minion*.p*"))
        self._check_settings(opts, starting_opts)
        if findings.profile and uses_a_master(opts):
            self._check_addresses(opts)
            self._check_key_files(opts)
        if self._inquiry.ask_masters and not findings.problems:
            self._check_masters(opts)
        return findings

    def _watch(self, *patterns: str) -> None:
        self._findings.watched += patterns
        self._findings.stamp = stamp_of(self._findings.watched)

    def _blame(self, message: str) -> str:
        """Salt's complaint, with the place of the setting that most likely caused it."""
        suspects = startup.suspects(message, self._files)
        message = startup.without_values(message, self._files)
        for name in suspects:
            if place := self._files.place_of(name):
                return f"{place}: Salt cannot use {name}: {message} Correct or remove it."
        return f"Salt cannot load {self._files.conf_file}: {message} Correct the config."

    def _fault(self, setting: str, message: str) -> None:
        place = self._files.place_of(setting) or self._files.conf_file
        self._findings.problems.append(f"{place}: {message}")

    def _check_settings(self, opts: dict[str, Any], starting_opts: dict[str, Any]) -> None:
        findings = self._findings
        digests = profile.digests(starting_opts, self._files)
        running = self._running.digests if self._running else {}
        unproven = profile.changed_settings(running, digests)
        findings.changed_settings = unproven if running else []
        findings.config_digest = profile.digest(digests)
        for setting, why in startup.faults(opts, unproven):
            self._fault(setting, f"{setting}: {why}. Correct or remove it.")
        if findings.problems:
            return
        findings.profile = profile.describe(starting_opts, self._files, _installed_extension())
        if not findings.profile.extension_version:
            findings.warnings.append(
                f"The installed Salt ({sys.executable}) lacks saltext-lifecycle, "
                "so the new minion will run without it."
            )
        known = self._running.lost if self._running else []
        findings.warnings += [
            loss for name, loss in findings.profile.losses().items() if name not in known
        ]
        readers = {CONFIG_KEY: Settings.read, beacon_config.SWITCH: beacon_config.is_switched_on}
        for setting, read in readers.items():
            try:
                read(opts)
            except BadInput as error:
                self._fault(setting, str(error))
                findings.setting_errors.append(findings.problems[-1])

    def _check_addresses(self, opts: dict[str, Any]) -> None:
        """One bad address among several costs only that master."""
        listed = opts["master"] if isinstance(opts["master"], list) else [opts["master"]]
        faults = [fault for each in listed if (fault := signin.address_fault(opts, each))]
        for fault in faults if len(faults) == len(listed) and opts["master_type"] != "func" else ():
            self._fault("master", f"{fault}. {fault.remedy}")

    def _check_key_files(self, opts: dict[str, Any]) -> None:
        if key_files.has_no_pair(opts) and not self._has_had_a_key(opts):
            self._findings.warnings.append(
                "This minion has no key yet. It will make one, which the master must then accept."
            )
        elif fault := key_files.fault(opts):
            if "pki_dir" in self._changed_connection():
                self._fault("pki_dir", ". ".join(fault))
            else:
                self._findings.problems.append(". ".join(fault))

    def _has_had_a_key(self, opts: dict[str, Any]) -> bool:
        old = self._running.connection if self._running else opts
        if not key_files.has_no_pair(old) or local_caches.records_a_key(old):
            return True
        minion = instance.find(self._running) if self._running else None
        return bool(minion and uses_a_master(old) and line.is_tuned_in(minion))

    def _check_masters(self, opts: dict[str, Any]) -> None:
        findings, running = self._findings, self._running
        if not uses_a_master(opts):
            if running and uses_a_master(running.connection):
                setting = "master_type" if opts["master_type"] == "disable" else "file_client"
                self._fault(
                    setting,
                    f"with this {setting} the minion would take no more jobs from its master. "
                    "If that is meant, pass preflight=False.",
                )
            elif opts["master_type"] != "disable":
                findings.masters = [Answer("none", "unreachable", "file_client is local")]
            return
        if internals.SIGN_IN in compatibility.lost():
            for setting in self._changed_connection():
                unchecked = f"this Salt cannot ask whether the master accepts the new {setting}."
                self._fault(setting, f"{unchecked} If you are sure, pass preflight=False.")
            return
        is_proven = running and not self._changed_connection()
        findings.masters = signin.ask_all(
            opts, signin.ask if is_proven else signin.ask_on_new_route
        )
        some_work = not findings.expects_no_master
        for answer in findings.masters:
            if answer.state == "healthy":
                continue
            fatal = (
                answer.state == "rejected" and findings.is_rejected and not opts["rejected_retry"]
            )
            if fatal or not (some_work or self._is_tolerable(answer)):
                remedy = _OLD_MASTER_ANSWERS if answer.state == "unreachable" else answer.remedy
                self._fault(self._suspect(answer), f"{answer}. {remedy}")
            else:
                findings.warnings.append(f"The new minion will have to wait for {answer}.")

    def _is_tolerable(self, answer: Answer) -> bool:
        if any(each.state in ("pending", REACHABLE) for each in self._findings.masters):
            return True
        return answer.state == "unreachable" and not self._old_master_answers()

    def _changed_connection(self) -> list[str]:
        if not (self._running and self._findings.profile):
            return []
        old, new = self._running.connection, self._findings.profile.connection
        return [name for name in old | new if old.get(name) != new.get(name)]

    def _old_master_answers(self) -> bool:
        return bool(self._running and self._changed_connection() and answers(self._running))

    def _suspect(self, answer: Answer) -> str:
        usual = {"local_key_changed": "pki_dir", "rejected": "id"}.get(answer.state, "master")
        return next(iter(self._changed_connection()), usual)


def answers(old: Profile) -> bool:
    """Whether a master of that profile can be reached now."""
    opts = signin.minimal_opts(old.connection)
    pings = signin.ask_all(opts, signin.ping) if uses_a_master(opts) else []
    return any(each.state == REACHABLE for each in pings)
