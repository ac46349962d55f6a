"""A restart does not end the container, runs the code on disk, and leaves no zombie."""

import signal

import pytest

from lab import work
from lab.containers import ContainedMinion, TiniMinion
from lab.installs import Installation
from lab.waiting import until
from tests.integration import support, watching
from tests.integration.support import assert_replaced, assert_stays

pytestmark = pytest.mark.long

slow = pytest.mark.slow
SHAPES = [
    pytest.param(ContainedMinion, [], id="keepalive-parent"),
    pytest.param(ContainedMinion, ["--disable-keepalive"], id="alone"),
    pytest.param(TiniMinion, [], id="tini"),
]


def assert_whole_and_tidy(minion):
    until(lambda: not minion.zombies(), "every zombie to be reaped", 20)
    assert minion.process.poll() is None


@pytest.mark.parametrize(("kind", "arguments"), SHAPES)
def test_a_restart_picks_up_new_code_in_place(master, make_minion, tmp_path, kind, arguments):
    installation = Installation(tmp_path / "salt").add_extension()
    minion = make_minion(kind, bin_dir=installation.bin, arguments=arguments).start()
    work.ask_for_restart(minion, splay=86400)
    master.call(minion, "minion_lifecycle.cancel")
    until(lambda: not any(" helper " in each for each in minion.titles()), "the helper")
    assert_whole_and_tidy(minion)
    installation.add_extension("9.9")

    support.restart_around_a_job(minion)

    assert master.call(minion, "minion_lifecycle.status")["running"]["extension"] == "9.9"
    assert_whole_and_tidy(minion)


def test_a_way_that_would_end_the_container_is_refused(master, make_minion):
    minion = make_minion(TiniMinion, minion_lifecycle={"manager": "daemon"}).start()
    old = minion.main()
    assert "Set `manager: foreground`" in master.call(minion, "minion_lifecycle.restart")
    assert_stays(minion, old, 0.2)


@slow
@pytest.mark.parametrize(("kind", "arguments"), SHAPES)
def test_a_restarted_container_still_stops_on_sigterm(make_minion, kind, arguments):
    minion = make_minion(kind, arguments=arguments).start()
    assert [work.restart(minion)["state"] for _ in range(2)] == ["done", "done"]
    assert_whole_and_tidy(minion)
    minion.pid_1.send_signal(signal.SIGTERM)
    assert minion.process.wait(60) == 0


@slow
@pytest.mark.parametrize(("kind", "arguments"), SHAPES)
def test_the_watchdog_recovers_within_the_container(make_minion, kind, arguments):
    minion = make_minion(kind, arguments=arguments, **watching.QUICK)
    spring = watching.with_a_trap(minion, "time.sleep(3600)")
    old = minion.start().main()
    watching.reported(minion, "healthy")
    spring()
    assert work.outcome(minion)["state"] == "done"
    assert_replaced(minion, old)
    assert_whole_and_tidy(minion)


@slow
def test_a_minion_that_could_only_be_killed_is_left_to_the_runtime(make_minion):
    minion = make_minion(ContainedMinion, **watching.QUICK)
    spring = watching.with_a_trap(minion, "ctypes.PyDLL(None).sleep(3600)")
    minion.start()
    watching.reported(minion, "healthy")
    spring()
    last = until(lambda: support.as_written(minion).last, "the watchdog's restart", 120)
    assert (last.state, "would end the container" in last.message) == ("aborted", True)
    assert minion.process.poll() is None


@slow
@pytest.mark.parametrize(("kind", "arguments"), SHAPES)
def test_a_rejection_ends_the_container_with_77(make_master, make_minion, kind, arguments):
    master = make_master(rotate_aes_key=False, **watching.PULSING).start()
    minion = make_minion(kind, to=master, arguments=arguments, **watching.QUICK)
    assert work.restart(support.with_engine(minion).start())["state"] == "done"
    watching.reject(minion)
    assert minion.process.wait(90) == 77
