import time

from lab import twins
from tests.soak.promises import PROMISES
from tests.soak.round import Round


def test_round(lane, fault, step, dice, record_property):
    round_ = Round(lane, dice)
    if step != "idle":
        round_.freeze_at(step)

    with fault(round_):
        if step == "idle":
            lane.master.returned(lane.minion, round_.ask())
        round_.thaw()
        round_.chore.finish()
        time.sleep(dice.choice([0.2, 1, 3]))  # How long the fault lasts.

    for promise in PROMISES:
        promise(round_)
    for innocent in round_.innocents[1:]:
        innocent.kill()
    restart = round_.keeps_record and round_.restart()
    record_property("struck while", round_.struck_while)
    record_property("outcome", restart.state if restart else "unrecorded")
    lane.is_sound = True


def test_twin_round(lane, fault, step, dice):
    ours, stock = twins.meet(fault, lane.twins)
    assert [way for way in stock if stock[way] and not ours[way]] == []
    # Where stock Salt ends badly too, the next round begins with new sites.
    lane.is_sound = ours["it takes jobs"] and stock["it takes jobs"]
