"""Waiting until the minion has no work in hand and the master has every return."""

import contextlib
import time
from collections.abc import Callable

from saltext_lifecycle import store
from saltext_lifecycle.processes import FOREVER, ProcessId, wait_for
from saltext_lifecycle.restart.delivery import Delivery
from saltext_lifecycle.restart.gate import Gate
from saltext_lifecycle.restart.record import Restart
from saltext_lifecycle.stock import internals, jobs, line
from saltext_lifecycle.stock.instance import Instance
from saltext_lifecycle.stock.jobs import Job

# How long new jobs are held back. The first hold ends before `salt` starts to poll, and each
# that fails is doubled, so that a stream of longer jobs is drained too.
FIRST_HOLD, LONGEST_HOLD = 4.0, 40.0
UNSENT = "returns still on their way to the master"


class TimedOut(Exception):
    def __init__(self, waiting_for: list[str]) -> None:
        self.waiting_for = waiting_for


class Drain:
    def __init__(self, minion: Instance, gate: Gate, tick: Callable[[list[str]], Restart]) -> None:
        """`tick` is told what is awaited. It returns the record, or raises to end the drain."""
        self._minion, self._gate, self._tick = minion, gate, tick
        self._has_hook, self._finding = bool(minion.hook), ""
        self._seen: dict[ProcessId, Job] = {}
        self._began = time.monotonic()
        self._askers_ended: float | None = None
        self._terms_set_by = 1
        self._delivery = Delivery(minion)

    @property
    def _is_frozen(self) -> bool:
        return self._finding == "frozen"

    def run(self) -> None:
        """Returns with the gate closed and the minion idle, or raises TimedOut."""
        hold, self._finding = FIRST_HOLD, self._tick([]).finding
        while True:
            self._outwait(set(self._work()))
            if internals.JOB_QUEUE in self._minion.profile.lost:
                wait_for(self._is_idle, FOREVER)  # Each job that is held back would be dropped.
            self._gate.close()
            if wait_for(self._is_idle, hold):
                self._await_flush()
                if self._is_idle():
                    return
            self._gate.open()
            hold = min(hold * 2, LONGEST_HOLD)

    def interruptible(self) -> list[ProcessId]:
        """The minion's own jobs that still run. A `salt-call` is not the minion's to end."""
        forks = self._minion.forks()
        return [process for process in self._seen if process in forks]

    def _outwait(self, known: set[Job]) -> None:
        processes = {job.process for job in known}

        def ended() -> bool:
            left = [job for job in self._work() if job.process in processes]
            return not self._step([str(job) for job in left])

        wait_for(ended, FOREVER)

    def _is_idle(self) -> bool:
        return not self._step([str(job) for job in self._work()])

    def _step(self, waiting_for: list[str]) -> bool:
        """Do what each moment of waiting needs. Returns whether there is more to wait for."""
        restart = self._tick(waiting_for)
        self._finding = restart.finding
        if self._has_hook:
            self._delivery.tend()
        if restart.terms_set_by != self._terms_set_by:
            self._terms_set_by, self._askers_ended = restart.terms_set_by, None
        if any(asker.alive() for asker in restart.askers):
            return True
        self._askers_ended = self._askers_ended or time.monotonic()
        overdue = time.monotonic() - self._askers_ended - restart.drain_timeout
        # Even with no time allowed, the return of the job that asked gets its chance.
        allowance = self._minion.profile.return_budget if waiting_for == [UNSENT] else 0
        if waiting_for and overdue >= allowance:
            raise TimedOut(waiting_for)
        return bool(waiting_for)

    def _work(self) -> list[Job]:
        """A job is followed until its process ends, since it returns after it unregisters."""
        minion = self._minion
        every = self._jobs_of_main()
        for job, by_salt_call in jobs.registered(minion.profile.cachedir):
            if not by_salt_call or _must_finish(job.function):
                every.append(job)
        found = {job.process: job for job in every if job.process != minion.main}
        # With `multiprocessing: False`, all jobs share the main process.
        threads = {job.jid: job for job in every if job.process == minion.main}.values()
        self._seen = {process: job for process, job in self._seen.items() if process.alive()}
        self._seen |= {process: job for process, job in found.items() if job.function}
        held = self._gate.held_pids()
        return [
            job
            for job in (*(found | self._seen).values(), *threads)
            if job.function != jobs.POLL and job.process.pid not in held
        ]

    def _jobs_of_main(self) -> list[Job]:
        if self._has_hook and internals.JOB_NAMES not in self._minion.profile.lost:
            try:
                return store.build(list[Job], line.ask(self._minion, "jobs"))
            except line.NoAnswer:
                self._has_hook = not self._is_frozen  # A slow hook is asked again.
        # A fork with a cut title is a job that is returning, or else an engine.
        in_doubt = time.monotonic() - self._began < self._minion.profile.return_budget
        return [job for job, certain in jobs.possible_jobs(self._minion) if certain or in_doubt]

    def _await_flush(self) -> None:
        """Scheduled jobs and events leave their returns with the main process and do not wait."""
        if not self._has_hook:
            return
        with contextlib.suppress(line.NoAnswer):
            question = line.Question(self._minion, "flush")
            # A frozen loop sends nothing, however long it is given. A deaf minion may be mute too.
            wait_for(
                lambda: question.is_answered(0.02) or not self._step([UNSENT]) or self._is_frozen,
                self._minion.profile.return_budget if self._finding == "deaf" else FOREVER,
            )
            question.answer(1)
        wait_for(
            lambda: self._is_frozen or not (self._step([UNSENT]) and self._delivery.is_owed),
            self._minion.profile.return_budget,
        )


def _must_finish(salt_call_function: str) -> bool:
    if salt_call_function == "state.event":  # It listens for ever.
        return False
    return salt_call_function.startswith(("state.", "minion_lifecycle.restart"))
