"""A fleet behind the runner's client, on a clock of its own, for sizes that one host cannot run."""

import dataclasses
import heapq
import inspect
import itertools

from saltext_lifecycle.fleet import rolling, waiting
from saltext_lifecycle.fleet.targets import Target
from saltext_lifecycle.runners import minion_lifecycle as runners
from saltext_lifecycle.stock.console import Console
from saltext_lifecycle.stock.fleet_client import Hint, Return

LATENCY = 0.1


@dataclasses.dataclass(slots=True)
class Machine:
    drain: float = 0.5
    down: float = 1.5
    outcome: str = "done"
    refusal: str = ""
    version: str = "3008.4"
    is_dead: bool = False
    sends_event: bool = True
    requests: int = 1
    status_takes: float = 0.0
    asked_at: float | None = None

    def ended_at(self):
        return self.asked_at + self.drain + self.down

    def is_silent(self, now):
        is_stopped = self.asked_at is not None and self.asked_at + self.drain <= now
        return self.is_dead or (is_stopped and now < self.ended_at())

    def summary(self, now):
        state = self.outcome if now >= self.ended_at() else "draining"
        when = "2027-01-01T00:00:00Z"
        return {"restart_id": "r1", "state": state, "requested_at": when, "requests": self.requests}


class SimulatedFleet:
    def __init__(self, count):
        self.machines = {f"m{number:05}": Machine() for number in range(count)}
        self.publishes = self.jobs_run = 0
        self.console = Console({})
        self.on_turn = lambda: None
        self._job_ends = {}
        self._now, self._due, self._order = 0.0, [], itertools.count()

    def now(self):
        return self._now

    def expected(self, target, tgt_type):
        return set(self.machines)

    def publish(self, target, calls, tgt_type="list"):
        self.publishes += 1
        jid = str(self.publishes)
        for minion in target:
            if not self.machines[minion].is_silent(self._now):
                self.jobs_run += 1
                values = {call.function: self._run(minion, call) for call in calls}
                is_status = "minion_lifecycle.status" in values
                takes = self.machines[minion].status_takes if is_status else 0
                if takes:
                    self._job_ends[minion, jid] = self._now + takes
                self.send(takes + LATENCY, Return(minion, jid, values))
        return jid

    def receive(self, seconds):
        deadline = self._now + seconds
        self.on_turn()
        while self._due and self._due[0][0] <= deadline:
            self._now, _, message = heapq.heappop(self._due)
            yield message
        self._now = deadline

    def send(self, delay, message):
        heapq.heappush(self._due, (self._now + delay, next(self._order), message))

    def begin_restart(self, minion):
        machine = self.machines[minion]
        machine.asked_at = self._now
        if machine.sends_event:
            self.send(machine.drain + machine.down, Hint(minion, machine.summary(float("inf"))))

    def _run(self, minion, call):
        machine, function = self.machines[minion], call.function
        if function == "saltutil.find_job":
            (jid,) = call.args
            return {"jid": jid} if self._now < self._job_ends.get((minion, jid), 0) else {}
        if function == "minion_lifecycle.restart":
            if machine.refusal:
                return f"ERROR: {machine.refusal}"
            self.begin_restart(minion)
            return {"restart_id": "r1", "state": "requested"}
        if function == "minion_lifecycle.history":
            return [] if machine.asked_at is None else [machine.summary(self._now)]
        if function == "minion_lifecycle.cancel":
            machine.outcome, machine.down = "cancelled", 0
            machine.drain = self._now - machine.asked_at
            self.send(LATENCY, Hint(minion, machine.summary(float("inf"))))
        return machine.version if function == "test.version" else {}

    def roll(self, folder, **given):
        options = rolling.Options.parse({**_defaults(runners.rolling_restart), **given})
        return rolling.run(self, {"pki_dir": folder}, self.console, Target("*", "glob"), options)

    def wait(self, **given):
        terms = waiting.terms({**_defaults(runners.wait), **given})
        return waiting.run(self, self.console, list(self.machines), terms)


def _defaults(runner):
    return {name: each.default for name, each in inspect.signature(runner).parameters.items()}
