"""The macOS and FreeBSD adapters, on real minions under stand-in managers."""

import os

import psutil
import pytest

from lab import work
from lab.stand_ins import LaunchdMinion, RcMinion
from lab.waiting import until
from saltext_lifecycle.managers import launchd
from saltext_lifecycle.managers.base import Site
from saltext_lifecycle.processes import ProcessId
from saltext_lifecycle.stock import instance
from tests.integration import support, watching

pytestmark = pytest.mark.long

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root drives rc scripts")


@pytest.mark.parametrize(
    ("kind", "manager", "calls"),
    [
        (LaunchdMinion, "launchd job com.example.salt", ["kickstart -k"]),
        pytest.param(RcMinion, "rc script salt_minion", ["boot", "onestart"], marks=as_root),
    ],
)
def test_a_restart_waits_for_work_and_goes_through_the_manager(make_minion, kind, manager, calls):
    minion = make_minion(kind).start()
    old, chore = minion.main(), work.Chore(minion).publish()
    restart_id = work.ask_for_restart(minion)
    support.awaited(minion, chore.jid)
    chore.finish()

    outcome = work.outcome(minion, restart_id)

    assert (outcome["state"], outcome["manager"], outcome["warnings"]) == ("done", manager, [])
    assert chore.result() == "finished"
    assert minion.calls() == calls
    assert not support.is_running(old)
    assert minion.master.call(minion, "test.ping") is True


def test_launchd_is_passed_over_for_a_workload_but_not_for_python_s_own_helper(make_minion):
    minion = make_minion(LaunchdMinion).start()
    assert minion.master.call(minion, "test.ping") is True
    children = ProcessId.of(minion.process.pid).children(recursive=True)
    assert any("resource_tracker" in each.title() for each in children)
    site = Site(until(lambda: instance.published(minion.records()), "the hook"), {})
    assert not launchd._has_workloads(site)

    minion.master.call(minion, "cmd.run_bg", f"tail -f {minion.log_file}")

    until(lambda: launchd._has_workloads(site), "the workload to count")


@pytest.mark.slow
def test_a_denied_minion_whose_engine_is_spawned_exits_under_quiet_logging(make_minion):
    quiet = {"log_level": "quiet", "log_level_logfile": "quiet"}
    minion = make_minion(LaunchdMinion, id=make_minion().start().id, **quiet)
    support.with_engine(minion).launch()
    until((minion.root / "engine-started").exists, "the engine")
    tree = psutil.Process(minion.process.pid).children(recursive=True)
    until(lambda: not any(map(support.is_running, tree)), "the whole tree to go")
    assert '"code": 77' in (minion.records() / "exit.json").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("kind", [LaunchdMinion, pytest.param(RcMinion, marks=as_root)])
def test_the_watchdog_and_the_rejected_exit(make_master, make_minion, kind):
    master = make_master(rotate_aes_key=False).start()
    minion = make_minion(kind, to=master, **watching.QUICK)
    spring = watching.with_a_trap(minion, "time.sleep(3600)")
    watching.reported(minion.start(), "healthy")
    spring()
    assert work.outcome(minion)["state"] == "done"
    watching.assert_exits_when_rejected(minion)
