"""What must hold after any round."""

import contextlib
import re
import time

from lab import work
from lab.waiting import until
from saltext_lifecycle import store
from saltext_lifecycle.restart import gate
from tests.integration import support

# Longer than Salt retries a return, or pauses before it exits, on a busy machine.
PATIENCE = 120
_PASSING = re.compile(
    r"__main__.py (helper|starter|supervisord|messenger|recover)|ProcessPayload|/chore\d"
)


def nothing_is_pending(round_):
    def is_over():
        assert len(support.mains(round_.minion)) <= 1, "two minions"
        return all(each.is_over for each in round_.restarts()) and not _passing(round_, "helper")

    until(is_over, "the restart to be over", PATIENCE, pause=0.2)


def _passing(round_, kind=""):
    found = (_PASSING.search(title) for title in round_.minion.titles())
    return [match[0] for match in found if match and kind in match[0]]


def one_minion_takes_jobs(round_):
    master, minion, jids = round_.master, round_.minion, []
    down_since = None

    def answers():
        nonlocal down_since
        # A rejected minion is promised to exit, and nothing of ours brings it back.
        is_excused = round_.may_end_down or round_.rejected_exits() > round_.exits_before
        # A dead minion's pidfile may name the process that has taken its pid.
        is_up = minion.main() not in (None, *round_.innocents)
        down_since = None if is_up else down_since or time.monotonic()
        if is_excused and down_since and time.monotonic() - down_since > 5:
            round_.may_end_down, round_.exits_before = False, round_.rejected_exits()
            minion.stop()
            minion.launch()
        jids.append(master.publish(minion, "grains.item", "pid"))
        with contextlib.suppress(TimeoutError):
            jid = until(lambda: [j for j in jids if master.has_returned(minion, j)], "it", 2)[-1]
            return (
                minion.main() and master.returned(minion, jid)["return"]["pid"] == minion.main().pid
            )
        return False

    until(answers, "the minion to take jobs", PATIENCE)
    assert support.mains(minion) == [minion.main()]


def no_return_is_lost(round_):
    for jid in round_.owed_returns:
        until(lambda jid=jid: round_.master.has_stored(round_.minion, jid), f"job {jid}", 60)


def the_outcome_is_true(round_):
    if not (round_.keeps_record and (restart := round_.restart())):
        return
    if restart.state == "done":
        assert not support.is_running(round_.old) or round_.old != round_.minion.main()
    if round_.owes_event:
        assert work.outcome(round_.minion, restart.id, 30)["state"] == restart.state


def nothing_is_stuck(round_):
    folder = round_.lane.records

    def is_free():
        with contextlib.suppress(BlockingIOError), store.locked(folder / "lock", wait=False):
            return True

    until(is_free, "the lock to be free", 10)
    assert not gate.is_closed(folder)


def no_process_is_stray_or_harmed(round_):
    until(lambda: not _passing(round_), "stray processes to end", PATIENCE, pause=0.2)
    until(lambda: len(round_.minion.watchdogs()) == 1, "one watchdog", 30, pause=0.2)
    assert all(map(support.is_running, round_.innocents))
    assert len(support.as_written(round_.lane.bystander).restarts) == 1


def no_file_of_the_users_is_lost(round_):
    set_aside = [path for path in round_.lane.records.glob("rejected/**/*") if path.is_file()]
    for path, content in round_.users_files.items():
        assert content in [each.read_bytes() for each in (path, *set_aside) if each.exists()], path


PROMISES = (
    nothing_is_pending,
    one_minion_takes_jobs,
    no_return_is_lost,
    the_outcome_is_true,
    nothing_is_stuck,
    no_process_is_stray_or_harmed,
    no_file_of_the_users_is_lost,
)
