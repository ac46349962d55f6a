"""The watchdog: one small process beside the minion, which looks, judges and acts."""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from saltext_lifecycle import store
from saltext_lifecycle.errors import StoreError
from saltext_lifecycle.health import diagnosis, findings, senses, verdict
from saltext_lifecycle.health.findings import Finding
from saltext_lifecycle.health.verdict import Action, Asked, Memory, Observation, Policy, Witnessed
from saltext_lifecycle.processes import ProcessId, our_command
from saltext_lifecycle.stock import instance, launcher, line
from saltext_lifecycle.stock.answers import REACHABLE, Answer
from saltext_lifecycle.stock.instance import Instance

LOOKS_PER_CHECK = 8
# How soon the watchdog follows a minion that has gone, and takes in a probe's result.
WAKE_EVERY = 1.0
KEEN_FOR = 3.0
# Beyond its time to listen, a probe has this long to sign in.
PROBE_TIMEOUT = 60.0


def main(records: str, policy: str, umask: str, *masters: str) -> None:
    # The inherited one may be what Salt had set for a moment. A minion that we start gets ours.
    os.umask(int(umask, 8))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if minion := instance.published(Path(records)):
        watchdog = Watchdog(minion, store.build(Policy, json.loads(policy)), list(masters))
        try:
            watchdog.run()
        finally:
            watchdog.end_probes()


@dataclasses.dataclass
class _Probe:
    process: "subprocess.Popen[bytes]"
    listens: bool
    deadline: float
    own_key: str  # As it was when the probe began.


class Watchdog:
    def __init__(self, minion: Instance, policy: Policy, masters: list[str]) -> None:
        self._minion, self._policy, self._memory = minion, policy, Memory()
        self._folder, self._masters = minion.profile.folder, masters
        self._tick = policy.check_interval / LOOKS_PER_CHECK
        self._senses = senses.Senses(minion, self._tick, masters)
        self._probes: dict[str, _Probe] = {}
        self._recovery: subprocess.Popen[bytes] | None = None
        self._answers: dict[str, Answer] = {}
        self._addresses: dict[str, Any] = {}
        self._saved, self._health = "", findings.read(self._folder)
        if self._health.main != minion.main:
            self._health.main, self._health.own_key, self._health.announced = minion.main, "", []
            self._health.masters = {}
        self._health.watchdog, self._health.observe_only = ProcessId.current(), policy.observe_only

    def run(self) -> None:
        look_at = 0.0
        while self._minion.main.alive():
            # Keen until the first finding, so that the start is announced at once.
            is_starting = not self._health.announced and self._memory.clock < KEEN_FOR
            if time.monotonic() >= look_at or is_starting:
                self._look()
                look_at = time.monotonic() + self._tick
            for master in list(self._probes):
                self._collect(master)
            time.sleep(min(self._tick, WAKE_EVERY / 4 if is_starting else WAKE_EVERY))

    def end_probes(self) -> None:
        for probe in self._probes.values():
            probe.process.kill()

    def _look(self) -> None:
        health, memory = self._health, self._memory
        own_key = senses.own_key_of(self._minion)
        health.own_key = health.own_key or own_key  # A new minion makes its keys after we start.
        in_trouble = memory.stalled > 0 or any(view.misses for view in memory.masters.values())
        in_trouble |= memory.look.stopping
        look = self._senses.look(own_key != health.own_key, in_trouble, self._offer())
        health.outbox = [each for each in health.outbox if each["sequence"] > self._senses.sent]
        health.sequence = max(health.sequence, self._senses.sent)
        if self._recovery:
            self._recovery.poll()
        self._observe(look)

    def _offer(self) -> dict[str, Any]:
        """Events wait for a master that takes them. One that rejects us must be sent nothing."""
        able = [each for each in self._memory.masters if verdict.takes_events(self._memory, each)]
        return {"events": self._health.outbox if able else [], "masters": able}

    def _observe(self, seen: Observation) -> None:
        self._memory, actions = verdict.judge(self._policy, self._memory, seen)
        if not self._memory.look.stopping:  # A frozen minion's last stir is no recovery.
            self._write_down()
        for action in actions:
            self._act(action)

    def _write_down(self) -> None:
        health, masters = self._health, self._masters or [""]
        health.masters = {name: each for name, each in health.masters.items() if name in masters}
        news = False
        for master in masters:
            state = verdict.state_of(self._policy, self._memory, master)
            proven = verdict.is_hearing_proven(self._memory, master)
            known = health.masters.get(master)
            if known and (known.state, known.hearing_proven) == (state, proven):
                continue
            own_key = senses.fingerprint_of(self._minion, "minion")
            if event := health.note(master, self._finding(master, state, proven), own_key):
                news = True
                if not (event["start"] and state in ("healthy", "standby")):
                    self._tell_hook("log", message=f"{master or 'the minion'} is now {state}")
        if repr(health) != self._saved:
            with contextlib.suppress(StoreError):
                store.write(findings.path_in(self._folder), health)
                self._saved = repr(health)
        if news:
            self._tell_hook("offer", **self._offer())

    def _finding(self, master: str, state: str, proven: bool) -> Finding:
        answer = self._answers.get(master)
        finding = Finding.of(answer) if answer and answer.health == state else Finding(state)
        finding.hearing_proven = proven
        finding.master_fingerprint = senses.fingerprint_of(self._minion, "minion_master")
        return finding

    def _tell_hook(self, name: str, **arguments: Any) -> None:
        with contextlib.suppress(line.NoAnswer):
            line.Question(self._minion, name, **arguments).answer(0)

    def _run_ours(self, *arguments: str, **options: Any) -> "subprocess.Popen[bytes]":
        python, _ = launcher.split(self._minion.command)
        program, *rest = arguments
        return subprocess.Popen(our_command(python, program, str(self._folder), *rest), **options)

    def _act(self, action: Action) -> None:
        if action.kind in ("ask", "listen"):
            how = "sign-in" if action.signs_in else "ping"
            process = self._run_ours(
                "probe", action.master, how, str(action.seconds), stdout=subprocess.PIPE
            )
            deadline = time.monotonic() + action.seconds + PROBE_TIMEOUT
            listens, own_key = action.kind == "listen", senses.own_key_of(self._minion)
            self._probes[action.master] = _Probe(process, listens, deadline, own_key)
        elif action.kind == "reconnect":
            self._tell_hook(
                "reconnect", master=action.master, address=self._addresses[action.master]
            )
        elif action.kind == "exit":
            self._tell_hook("exit_rejected")
        elif not self._recovery or self._recovery.returncode is not None:
            if action.finding == "frozen":
                diagnosis.save(self._minion)
            splay = f"{action.seconds:.3f}"
            self._recovery = self._run_ours("recover", action.finding, action.master, splay)

    def _collect(self, master: str) -> None:
        probe = self._probes[master]
        if probe.process.poll() is None and time.monotonic() < probe.deadline:
            return
        probe.process.kill()
        output = probe.process.communicate()[0].splitlines()
        lines = [json.loads(each) for each in output if each.startswith((b"{", b"["))]
        said, address = [*lines, None, None][:2]
        own_key = senses.own_key_of(self._minion)
        if own_key != probe.own_key:
            said = None  # It may have met the half-written key pair of a first start.
        if address or own_key != self._health.own_key:
            self._look()
        del self._probes[master]
        answer = Answer(**said) if said else Answer(master, "unknown", "")
        if answer.state not in (REACHABLE, "unknown"):
            self._answers[master] = answer
        self._observe(Asked(master, REACHABLE if answer.state == REACHABLE else answer.health))
        if probe.listens and answer.state in ("healthy", REACHABLE):
            self._addresses[master] = address
            self._observe(Witnessed(master, bool(address)))
