"""The verdict on arbitrary observations, and on the stories that matter."""

import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from saltext_lifecycle.health import verdict
from saltext_lifecycle.health.verdict import Asked, Look, Memory, Policy, Witnessed

POLICY = Policy(check_interval=60, key_interval=600, reconnect_time=21)
MASTERS = ("a", "b")
KEYS = ("healthy", "pending", "rejected", "unreachable", "master_key_changed", "reachable")
DAY = 86400

masters = st.sampled_from(MASTERS)
rarely = st.sampled_from([False] * 9 + [True])
looks = st.builds(
    Look,
    elapsed=st.sampled_from([0, 5, 10, 60, 200]),
    loop=st.sampled_from(["turning", "turning", "busy", "stuck", "stuck", "exiting", "unknown"]),
    attached=st.fixed_dictionaries({master: rarely.map(lambda x: not x) for master in MASTERS}),
    pulses=st.dictionaries(masters, st.just(60.0), max_size=1),
    **dict.fromkeys(("named_by", "signing_in", "rejected_by"), st.lists(masters, max_size=2)),
    read_from=st.lists(masters, max_size=1),
    is_full=rarely,
    hook_is_silent=rarely,
    stopping=rarely,
    own_key_changed=rarely,
    luck=st.floats(0, 1),
)
observations = st.one_of(
    looks,
    st.builds(Asked, masters, st.sampled_from(KEYS)),
    st.builds(Witnessed, masters, st.sampled_from([False, True, True])),
)
stories = st.lists(observations, min_size=10, max_size=60)


class Run:
    """Feeds observations in, and reports restarts back as the journal would."""

    def __init__(self, policy=POLICY):
        self.policy, self.memory = policy, Memory()
        self.actions, self.restarts = [], []

    def see(self, seen):
        if isinstance(seen, Look):
            now = self.memory.clock + seen.elapsed
            ages = [now - at for at in self.restarts if now - at < DAY]
            since = min(ages, default=0)
            seen = dataclasses.replace(seen, recoveries=len(ages), since_recovery=since)
        self.memory, actions = verdict.judge(self.policy, self.memory, seen)
        self.actions += actions
        self.restarts += [self.memory.clock for each in actions if each.kind == "restart"]
        return actions

    def live(self, seconds, loop="turning", key="healthy", witness=False, pulses=None, **more):
        """Look every five seconds, and answer each probe at once."""
        for _ in range(seconds // 5):
            pulse = pulses if self.memory.clock % 60 == 0 else None
            for action in self.see(Look(5, loop, {"a": True}, pulse or {}, **more)):
                if action.kind in ("ask", "listen"):
                    is_told = action.signs_in or key == "unreachable"
                    self.see(Asked("a", key if is_told else "reachable"))
                if action.kind == "listen" and key == "healthy":
                    self.see(Witnessed("a", witness))
        return self

    def count(self, kind):
        return sum(action.kind == kind for action in self.actions)


def has_proof(action, past):
    """Decided from the raw observations, without the verdict's memory."""
    if action.finding == "frozen":
        stalled = 0
        for seen in past:
            if isinstance(seen, Look):
                stalled = 0 if seen.loop in ("turning", "unknown") else stalled + seen.elapsed
        return stalled >= 3 * 60
    misses = 0
    for seen in past:
        if seen == Witnessed(action.master, True):
            misses += 1
        elif seen == Witnessed(action.master, False) or (
            isinstance(seen, Look) and action.master in (*seen.pulses, *seen.read_from)
        ):
            misses = 0
    return misses >= 2


@settings(max_examples=300)
@given(stories)
def test_nothing_is_done_without_proof(story):
    run, look, keys = Run(), None, {}
    for number, seen in enumerate(story, 1):
        look = seen if isinstance(seen, Look) else look
        if isinstance(seen, Asked) and seen.key not in ("reachable", "unreachable"):
            keys[seen.master] = seen.key
        for action in run.see(seen):
            if action.kind in ("restart", "reconnect", "exit"):
                assert not (look.stopping or look.own_key_changed)
            if action.kind == "restart":
                assert has_proof(action, story[:number])
            if action.kind == "reconnect":
                assert not (look.is_full or look.hook_is_silent)
            if action.kind == "exit":
                assert keys == dict.fromkeys(MASTERS, "rejected")


@settings(max_examples=50)
@given(stories)
def test_restarts_stay_few_however_long_a_story_repeats(story):
    run = Run()
    for seen in story * 8:
        run.see(seen)
    gaps = [later - earlier for earlier, later in zip(run.restarts, run.restarts[1:], strict=False)]
    assert all(gap >= 600 for gap in gaps)
    assert sum(at < DAY for at in run.restarts) <= 10


@given(stories)
def test_observing_only_never_acts(story):
    run = Run(dataclasses.replace(POLICY, observe_only=True))
    for seen in story:
        run.see(seen)
    assert {action.kind for action in run.actions} <= {"ask", "listen"}


@given(stories, observations)
def test_judging_changes_nothing_that_it_is_given(story, seen):
    run = Run()
    for earlier in story:
        run.see(earlier)
    before = repr(run.memory)
    assert verdict.judge(POLICY, run.memory, seen) == verdict.judge(POLICY, run.memory, seen)
    assert repr(run.memory) == before


def test_a_freeze_is_restarted_after_three_checks_and_then_ever_less_often():
    run = Run().live(60).live(175, "stuck")
    assert run.restarts == []
    assert run.live(5, "stuck").restarts == [240]
    assert 5 <= len(run.live(DAY, "stuck").restarts) <= 10


def test_slow_work_gets_ten_times_as_long():
    run = Run().live(60).live(1700, "busy")
    assert run.restarts == []
    assert run.live(200, "busy").restarts


def test_a_stall_during_an_outage_restarts_nobody():
    for loop in ("stuck", "busy"):
        assert Run().live(60).live(7200, loop, key="unreachable").restarts == []


def test_a_deaf_minion_is_reconnected_before_it_is_restarted():
    run = Run().live(120, pulses={"a": 60}).live(120, witness=True)
    assert [each.kind for each in run.actions if each.kind != "listen"] == ["reconnect", "restart"]


def test_a_finding_that_this_salt_cannot_support_is_never_made():
    run = Run(dataclasses.replace(POLICY, finds_freezes=False)).live(60).live(3600, "stuck")
    assert (run.restarts, verdict.state_of(run.policy, run.memory, "a")) == ([], "healthy")
    run = Run(dataclasses.replace(POLICY, finds_deafness=False)).live(120, pulses={"a": 60})
    assert {each.kind for each in run.live(3600, witness=True).actions} == {"ask"}


def test_a_healthy_minion_pings_its_master_once_in_a_key_interval():
    run = Run().live(DAY, pulses={"a": 60})
    assert (run.count("ask"), run.count("listen")) == (DAY // 600 - 1, 0)


def test_a_connected_minion_never_signs_in_unprompted():
    run = Run().live(600, pulses={"a": 60}).live(3600).live(600, key="unreachable").live(3600)
    run.live(600, "stuck").live(600, witness=True)
    assert run.actions and not any(action.signs_in for action in run.actions)


def test_a_minion_that_is_behind_or_at_its_process_limit_is_not_deaf():
    for excuse in ({"read_from": ["a"]}, {"is_full": True}, {"hook_is_silent": True}):
        run = Run().live(120, pulses={"a": 60}).live(3600, witness=True, **excuse)
        assert run.count("reconnect") + run.count("restart") == 0


def test_only_a_lasting_rejection_ends_the_minion():
    assert Run().live(60).live(600, key="rejected", signing_in=["a"]).count("exit") == 0
    assert Run().live(60).live(10, key="rejected", named_by=["a"]).count("exit")


@pytest.mark.parametrize("answer", ["reachable", "unknown"])
def test_a_pulse_that_names_the_key_is_heeded_though_a_probe_was_running(answer):
    run, named = Run().live(60), Look(5, "turning", {"a": True}, {"a": 60}, named_by=["a"])
    run.memory.masters["a"].probing = True
    assert run.see(named) == []
    run.see(Asked("a", answer))

    assert [action.signs_in for action in run.see(named)] == [True]


def test_a_key_that_is_named_and_yet_accepted_is_asked_about_seldom():
    run = Run().live(60).live(3600, pulses={"a": 60}, named_by=["a"])
    assert 1 <= sum(action.signs_in for action in run.actions) <= 3600 / POLICY.key_interval * 1.5


def test_without_a_pulse_it_listens_ever_less_and_never_acts():
    run = Run().live(600, pulses={"a": 60}).live(DAY)
    assert run.count("listen") <= 30
    assert run.count("listen") + run.count("ask") == len(run.actions) <= DAY / 400
    assert not verdict.is_hearing_proven(run.memory, "a")
    assert verdict.state_of(POLICY, run.memory, "a") == "healthy"


def test_after_an_outage_events_wait_for_a_sign_that_the_master_knows_the_key():
    run = Run().live(60).live(1200, key="unreachable").live(1200)
    assert verdict.state_of(POLICY, run.memory, "a") == "healthy"
    assert not verdict.takes_events(run.memory, "a")
    assert verdict.takes_events(run.live(120, pulses={"a": 60}).memory, "a")


def test_events_wait_until_a_reconnect_has_begun():
    run = Run().live(60)
    while not run.count("reconnect"):
        assert verdict.takes_events(run.memory, "a")
        run.live(5, witness=True)
    assert not verdict.takes_events(run.memory, "a")
    assert verdict.takes_events(run.live(5).memory, "a")


@pytest.mark.parametrize(
    ("trouble", "seconds", "answer", "pulses"),
    [
        ({"signing_in": ["a"]}, 1200, "unreachable", {}),
        ({"signing_in": ["a"]}, 1200, "pending", {}),
        ({"signing_in": ["a"]}, 0, "pending", {}),
        ({"signing_in": ["a"]}, 1200, "rejected", {}),
        ({}, 1200, "unreachable", {"a": 60}),
    ],
)
def test_a_probe_that_began_before_the_minion_got_through_is_repeated(
    trouble, seconds, answer, pulses
):
    run = Run().live(60).live(seconds, key=answer, **trouble)
    while not run.see(Look(5, "turning", {"a": True}, {}, **trouble)):
        pass
    run.see(Look(1, "turning", {"a": True}, pulses))

    run.see(Asked("a", answer))

    assert verdict.state_of(POLICY, run.memory, "a") == "healthy"
    assert [each.kind for each in run.see(Look(1, "turning", {"a": True}, {}))] == ["ask"]
    run.see(Asked("a", answer))
    assert verdict.state_of(POLICY, run.memory, "a") == answer
