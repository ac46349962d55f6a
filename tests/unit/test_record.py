import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from saltext_lifecycle import store
from saltext_lifecycle.errors import StoreError
from saltext_lifecycle.processes import ProcessId
from saltext_lifecycle.restart import orphan, record
from saltext_lifecycle.restart.record import Journal, Restart

ME = ProcessId.current()
STATES = sorted({*record.NEXT, *(state for each in record.NEXT.values() for state in each)})


def restart(*states, uptime=10.0):
    made = Restart.of(ME, 0.0)
    made.uptime, made.helper = uptime, ME
    for state in states:
        made.advance(state)
    return made


def done(uptime):
    return restart("draining", "stopping", "starting", "done", uptime=uptime)


@given(st.lists(st.sampled_from(STATES), max_size=30))
def test_no_sequence_of_steps_breaks_the_order(steps):
    subject, taken = restart(), []
    for step in steps:
        was_over = subject.is_over
        try:
            subject.advance(step)
        except ValueError:
            continue
        assert not was_over
        taken.append(step)

    assert len(taken) == len(set(taken))
    if subject.state in ("done", "rolled_back"):
        assert taken[:3] == ["draining", "stopping", "starting"]
    if subject.state in ("refused", "cancelled", "aborted"):
        assert "stopping" not in taken


@given(st.lists(st.one_of(st.none(), st.floats(0, 120)), max_size=120))
def test_the_brake_counts_quick_restarts_whatever_comes_between(uptimes):
    journal, in_a_row = Journal(), 0
    for uptime in uptimes:
        journal.add(restart("refused") if uptime is None else done(uptime))
        if uptime is not None:
            in_a_row = in_a_row + 1 if uptime < 60 else 0

    assert journal.would_loop(uptime=5) == (in_a_row >= 5)
    assert not journal.would_loop(uptime=61)
    assert len(journal.restarts) == min(len(uptimes), record.HISTORY_LIMIT)


def test_a_flood_of_refusals_hides_no_loop_and_drops_no_pending_restart():
    journal = Journal([*(done(5) for _ in range(5)), pending := restart()])
    for _ in range(200):
        journal.add(restart("refused"))
    assert journal.would_loop(5)
    assert journal.pending is pending


def test_a_reused_pid_is_not_taken_for_the_helper(tmp_path):
    pending = restart("draining")
    pending.helper = ProcessId(ME.pid, "born at another time")
    store.write(record.path_in(tmp_path), Journal([pending]))
    assert record.read(tmp_path).last.state == "aborted"


def test_a_start_is_still_awaited_for_a_while_after_the_helper_has_died(tmp_path):
    pending = restart("draining", "stopping")
    pending.helper = None
    store.write(record.path_in(tmp_path), Journal([pending]))
    assert record.read(tmp_path).pending

    pending.entered = dict.fromkeys(pending.entered, 0.0)
    store.write(record.path_in(tmp_path), Journal([pending]))
    assert record.read(tmp_path).last.state == "failed"


@pytest.mark.parametrize(
    "content",
    [
        "",
        "[]",
        '{"format": 2}',
        '{"format": 1, "restarts": [{"id": 5}]}',
        '{"format": 1, "hold": 3}',
    ],
)
def test_a_foreign_record_is_named_and_left_as_it_is(tmp_path, content):
    path = record.path_in(tmp_path)
    path.write_text(content)
    with pytest.raises(StoreError, match=f"Cannot read {path}"), record.editing(tmp_path):
        pass
    assert path.read_text() == content


SAVED = json.loads(Path(__file__).with_name("restarts-format-1.json").read_text())
JSON_VALUES = [None, True, -1, 1e99, "", "done", "stopping", [], [1], {}, {"a": 1}]


@pytest.mark.parametrize("name", vars(restart()))
def test_a_record_with_any_field_changed_is_either_usable_or_named(tmp_path, name):
    for value in JSON_VALUES:
        restarts = [{**each, name: value} for each in SAVED["restarts"]]
        record.path_in(tmp_path).write_text(json.dumps({**SAVED, "restarts": restarts}))
        try:
            journal = record.read(tmp_path)
        except StoreError as error:
            assert str(record.path_in(tmp_path)) in str(error)
        else:
            assert len([each.summary() for each in journal.restarts]) == len(restarts)
            assert journal.last is None or journal.last.is_over


class Restarts(RuleBasedStateMachine):
    """Requests, steps, cancellations and helpers that die, in any order, on a real record."""

    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.folder, self.outcomes = Path(self.scratch.name, "records"), {}

    def teardown(self):
        self.scratch.cleanup()

    @rule()
    def ask(self):
        with record.editing(self.folder) as journal:
            journal.add(restart("refused") if journal.pending else restart())

    @rule(choice=st.integers(0, 3))
    def take_a_step(self, choice):
        with record.editing(self.folder) as journal:
            if pending := journal.pending:
                steps = sorted(record.NEXT[pending.state])
                pending.advance(steps[choice % len(steps)])

    @rule(seconds_ago=st.sampled_from([0, 10, 1000, -1000]))
    def kill_the_helper(self, seconds_ago):
        with record.editing(self.folder) as journal:
            if not (pending := journal.pending):
                return
            pending.helper = ProcessId(ME.pid, "dead")
            pending.entered = {state: at - seconds_ago for state, at in pending.entered.items()}
        may_wait = not pending.can_be_dropped and abs(seconds_ago) < orphan.PATIENCE
        assert may_wait or not record.read(self.folder).pending

    @invariant()
    def an_outcome_is_final_and_true_to_the_steps_taken(self):
        restarts = record.read(self.folder).restarts
        assert sum(not each.is_over for each in restarts) <= 1
        for each in (each for each in restarts if each.is_over):
            assert self.outcomes.setdefault(each.id, each.state) == each.state
            has_stopped = each.state in ("done", "rolled_back", "failed")
            assert ("stopping" in each.entered) == has_stopped


TestRestarts = Restarts.TestCase
TestRestarts.settings = settings(max_examples=30, stateful_step_count=25)


def test_the_draft_of_a_killed_writer_is_swept_away(tmp_path):
    for name in (".old.json.x", ".new.json.x", "restarts.json"):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, None if "new" in name else (0, 0))
    store.sweep(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {".new.json.x", "restarts.json"}


def test_a_record_of_format_1_opens_whole(tmp_path):
    saved = Path(__file__).with_name("restarts-format-1.json")
    shutil.copyfile(saved, record.path_in(tmp_path))
    original = json.loads(saved.read_text())

    store.write(tmp_path / "again", record.read(tmp_path))

    again = json.loads((tmp_path / "again").read_text())
    assert again["hold"] == original["hold"]
    for now, then in zip(again["restarts"], original["restarts"], strict=True):
        assert now.items() >= then.items()


def test_a_config_that_only_timed_out_is_refused_for_a_day():
    restart = record.Restart.of(ProcessId.current(), 0)
    restart.config_digest = "config"
    for state in ("draining", "stopping", "starting", "rolled_back"):
        restart.advance(state)
    journal = record.Journal([restart])
    for timed_out, age, is_refused in [(True, 0, True), (False, 1e5, True), (True, 1e5, False)]:
        restart.timed_out, restart.entered["rolled_back"] = timed_out, time.time() - age
        assert bool(journal.rollback_of("config")) == is_refused


def test_logs_in_a_released_journal_are_moved_out_of_it_whole(tmp_path):
    shutil.copy(Path(__file__).with_name("restarts-format-1.json"), record.path_in(tmp_path))
    logs = {
        each.id: each.log for each in store.read(record.path_in(tmp_path), record.Journal).restarts
    }
    with record.editing(tmp_path):
        pass
    assert any(logs.values())
    assert {name: record.read_log(tmp_path, name) for name in logs} == logs
    assert not any(each.log for each in record.read(tmp_path).restarts)
