"""The runner's decisions. Minions are simulated, as real ones cannot be timed so exactly."""

import pytest

from lab.simulated import SimulatedFleet
from saltext_lifecycle.errors import BadInput, Refused
from saltext_lifecycle.fleet import arguments, commands, overview, table, waiting
from saltext_lifecycle.fleet.checkpoint import Checkpoint
from saltext_lifecycle.fleet.flight import Flight
from saltext_lifecycle.fleet.overview import Status
from saltext_lifecycle.fleet.records import Probe
from saltext_lifecycle.fleet.targets import Target
from saltext_lifecycle.stock.fleet_client import Hint, MasterLost


@pytest.fixture
def fleet():
    return SimulatedFleet(5)


def machines(fleet):
    return list(fleet.machines.values())


def outcomes(report):
    return [row["outcome"] for row in report["minions"].values()]


def test_the_canary_goes_alone_and_then_the_window_slides_in_id_order(fleet, tmp_path):
    canary, slow, *quick = machines(fleet)
    slow.drain = 600

    assert outcomes(fleet.roll(tmp_path, batch=2)) == ["done"] * 5

    assert canary.ended_at() < slow.asked_at == quick[0].asked_at
    assert quick[0].ended_at() < quick[1].asked_at < quick[1].ended_at() < quick[2].asked_at
    assert quick[2].ended_at() < slow.ended_at()


@pytest.mark.parametrize("outcome", ["failed", "rolled_back"])
def test_a_broken_canary_halts_the_run_whatever_is_tolerated(fleet, tmp_path, outcome):
    machines(fleet)[0].outcome = outcome

    assert outcomes(fleet.roll(tmp_path, max_failures="100%")) == [outcome] + ["untouched"] * 4


def test_the_run_halts_at_the_first_failure_too_many(fleet, tmp_path):
    machines(fleet)[0].is_dead = True
    machines(fleet)[2].refusal = "On hold."

    report = fleet.roll(tmp_path, max_failures=1)

    assert outcomes(report) == ["unreached", "done", "refused", "untouched", "untouched"]


def test_the_wrong_version_is_a_failure(fleet, tmp_path):
    machines(fleet)[0].version, machines(fleet)[1].version = "3007.1", "3007.16"

    assert outcomes(fleet.roll(tmp_path, version="3007.1"))[:3] == [
        "done",
        "wrong_version",
        "untouched",
    ]


def test_an_event_does_not_make_a_minion_done(fleet, tmp_path):
    machines(fleet)[0].down = 10000
    said = {"restart_id": "r1", "state": "done", "requested_at": "2027-01-01T00:00:00Z"}
    fleet.send(1, Hint("m00000", said))

    assert outcomes(fleet.roll(tmp_path))[:2] == ["timed_out", "untouched"]


def test_lost_events_only_slow_the_run(fleet, tmp_path):
    for machine in machines(fleet):
        machine.sends_event = False

    assert outcomes(fleet.roll(tmp_path)) == ["done"] * 5


@pytest.mark.parametrize(("requests", "outcome"), [(1, "cancelled"), (2, "done")])
def test_ctrl_c_cancels_only_a_restart_that_nobody_else_wants(fleet, tmp_path, requests, outcome):
    machines(fleet)[0].drain, machines(fleet)[0].requests = 60, requests
    fleet.on_turn = lambda: setattr(fleet.console, "interruptions", int(fleet.now() > 1))

    assert outcomes(fleet.roll(tmp_path)) == [outcome] + ["untouched"] * 4


def test_there_is_nothing_to_resume_after_a_complete_run(fleet, tmp_path):
    fleet.roll(tmp_path)

    with pytest.raises(BadInput, match="none to resume"):
        fleet.roll(tmp_path, resume=True)


def test_a_second_run_over_the_same_target_is_refused(fleet, tmp_path):
    running = Checkpoint({"pki_dir": tmp_path}, Target("*", "glob"))

    with running.claimed(), pytest.raises(Refused, match="running already"):
        fleet.roll(tmp_path)
    assert fleet.publishes == 0


def test_minions_in_one_window_share_each_poll(tmp_path):
    fleet = SimulatedFleet(1000)
    for machine in machines(fleet):
        machine.drain = 60

    assert fleet.roll(tmp_path, batch="100%", canary=0)["summary"] == {"done": 1000}
    assert fleet.publishes < 20


def test_wait_returns_after_one_job_when_no_minion_has_a_restart(fleet):
    assert outcomes(fleet.wait()) == ["no_restart"] * 5
    assert fleet.publishes == 1


def test_status_waits_for_a_slow_minion_but_not_for_a_dead_or_hung_one(fleet):
    _, slow, just_in_time, dead, hung = machines(fleet)
    slow.status_takes, just_in_time.status_takes = 100, 19.99
    dead.is_dead, hung.status_takes = True, 3600

    statuses = overview.survey(fleet, list(fleet.machines), arguments.Patience(15))

    assert [each.has_answered for each in statuses.values()] == [True, True, True, False, False]
    assert fleet.now() < 220


@pytest.mark.parametrize(("is_dead", "publishes", "seconds"), [(False, 1, 0), (True, 2, 15)])
def test_status_spends_only_answer_timeout_on_a_dead_minion(fleet, is_dead, publishes, seconds):
    machines(fleet)[0].is_dead = is_dead

    overview.survey(fleet, list(fleet.machines), arguments.Patience(15))

    assert (fleet.publishes, round(fleet.now())) == (publishes, seconds)


def test_wait_finds_a_minion_that_was_down_when_it_began(fleet):
    machines(fleet)[0].drain, machines(fleet)[0].down = 0, 100
    machines(fleet)[0].outcome = "rolled_back"
    fleet.begin_restart("m00000")

    assert fleet.wait()["errors"] == ["Rolled back: m00000"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"batch": 0}, "batch must be more than 0"),
        ({"batch": "150%"}, "batch must be a count or a percentage"),
        ({"max_failures": -1}, "max_failures must be a count"),
        ({"version": 3006.1}, "version must be in quotes"),
        ({"on_timeout": "skip"}, "on_timeout must be one of"),
    ],
)
def test_a_bad_argument_is_refused_before_anything_is_published(fleet, tmp_path, given, expected):
    with pytest.raises(BadInput, match=expected):
        fleet.roll(tmp_path, **given)
    assert fleet.publishes == 0


def test_a_misspelt_argument_fails_the_runner():
    given = {"target": "*", "tgt_type": "glob", "version": None, "test": False}
    report = commands.run(commands.rolling_restart, {}, {}, {**given, "unknown": {"tset": True}})

    assert report == {"errors": ["Unknown argument 'tset'. Did you mean test?"], "retcode": 1}


def test_a_master_lost_during_a_publish_leaves_the_table_on_stderr(fleet, tmp_path, capsys):
    def publish(*_):
        raise MasterLost("Cannot publish a job.")

    def roll(opts, console, *_):
        fleet.console, fleet.publish = console, publish
        return fleet.roll(tmp_path)

    given = {"target": "*", "tgt_type": "glob", "version": None, "unknown": {}}
    report = commands.run(roll, {"fun": "minion_lifecycle.rolling_restart"}, {}, given)

    assert report["minions"].keys() == fleet.machines.keys()
    assert table.render(report) in capsys.readouterr().err


def test_since_takes_a_job_id():
    assert 0 <= arguments.seconds_since("since", int(arguments.job_id_of_now())) < 60


@pytest.mark.parametrize("returned", [None, 7, [], {"last": 1}, "\x1b[2Jno\nstatus"])
def test_whatever_a_minion_returns_is_one_harmless_row(returned):
    status = Status.parse(returned)
    text = table.render({"minions": {"a\x1b[0m": vars(status)}, "summary": {"unknown": 1}})

    assert status.fault("", False) == "Gave no status"
    assert "\x1b" not in text
    assert len(text.splitlines()) == 4


@pytest.mark.parametrize(
    ("since", "age", "shown", "startup_states", "outcome"),
    [
        (None, 60, False, "", "rolled_back"),
        (None, 7200, False, "", "no_restart"),
        (None, 60, True, "", "no_restart"),
        (None, 60, True, "highstate", "rolled_back"),
        ("3h", 7200, True, "", "rolled_back"),
        ("30s", 60, False, "", "no_restart"),
    ],
)
def test_wait_fails_only_on_the_failure_of_this_run(since, age, shown, startup_states, outcome):
    terms = waiting.terms({"since": since, "version": None, "timeout": None, "answer_timeout": 1})
    last = {"restart_id": "r1", "state": "rolled_back", "requested_at": "1970-01-01T00:00:00Z"}
    returned = {
        "minion_lifecycle.history": [{**last, "shown_in_state_run": shown}],
        "status.time": str(age),
        "config.get": startup_states,
    }
    flight = Flight(terms, 0, is_asking=False)

    flight.on_probe(Probe(), returned, 0)

    assert flight.result.outcome == outcome
