"""Work for a minion to be busy with, and restarts followed to their end."""

import itertools

from lab.waiting import until

_numbers = itertools.count()


class Chore:
    """A job that runs until it is told to finish."""

    def __init__(self, minion):
        stem = minion.root / f"chore{next(_numbers)}"
        self._started, self._finish = stem.with_suffix(".started"), stem.with_suffix(".finish")
        self.minion = minion
        self._function, self.command = minion.chore(self._started, self._finish)

    def publish(self):
        # A minion that drops to another user takes on that user's shell, which may be `nologin`.
        shell = "/bin/sh"
        self.jid = self.minion.master.publish(
            self.minion, self._function, self.command, shell=shell
        )
        return self.wait_until_started()

    def wait_until_started(self):
        until(self._started.exists, "the chore to start")
        return self

    def finish(self):
        self._finish.touch()

    def result(self):
        return self.minion.master.returned(self.minion, self.jid)["return"]


def outcomes(minion):
    """The data of each restart event that the master has had from this minion."""
    events = minion.master.seen(f"salt/minion_lifecycle/{minion.id}/restart/")
    return [{**event.data["data"], "tag": event.tag} for event in events]


def outcome(minion, restart_id=None, seconds=90):
    def matching():
        return [each for each in outcomes(minion) if restart_id in (None, each["restart_id"])]

    return until(matching, f"the outcome of restart {restart_id}", seconds)[0]


def ask_for_restart(minion, **arguments):
    answer = minion.master.call(minion, "minion_lifecycle.restart", **arguments)
    assert isinstance(answer, dict), answer
    return answer["restart_id"]


def restart(minion, **arguments):
    return outcome(minion, ask_for_restart(minion, **arguments))
