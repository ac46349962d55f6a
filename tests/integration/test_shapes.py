"""Restarts of minions that are set up in other ways than the usual one."""

import shutil
import signal
import time

import pytest
import salt.version

from lab import work
from lab.minion import DaemonizedMinion, SystemdMinion
from lab.relatives import Proxy, start_syndic, syndic_config
from lab.waiting import until
from tests.integration import support, watching
from tests.integration.support import assert_replaced, is_running
from tests.integration.watching import PULSING, QUICK

pytestmark = pytest.mark.long

every_salt, slow = pytest.mark.every_salt, pytest.mark.slow
# Without this, a new master refuses the oldest minions.
OLD_PROTOCOL = {"minimum_auth_version": 2}
has_a_syndic = pytest.mark.skipif(
    salt.version.__version__ == "3008.4", reason="3008.4's syndic hangs as it starts"
)


@pytest.fixture
def two_masters(make_master):
    first = make_master(**PULSING).start()
    ports = {name: first.config[name] for name in ("ret_port", "publish_port")}
    second = make_master(interface="127.0.0.2", **ports, **PULSING)
    second.pki_dir.mkdir()
    for name in ("master.pem", "master.pub"):
        shutil.copy(first.pki_dir / name, second.pki_dir)
    return first, second.start(), "127.0.0.2"


def test_a_restart_waits_for_the_jobs_of_every_master(two_masters, make_minion):
    first, second, other = two_masters
    minion = make_minion(to=first, master=["127.0.0.1", other]).start()
    second.started(minion)
    old, chore = minion.main(), work.Chore(minion)
    jid = second.publish(minion, "cmd.shell", chore.command)
    chore.wait_until_started()
    restart_id = work.ask_for_restart(minion)
    support.awaited(minion, jid)
    since = time.monotonic()
    chore.finish()

    assert second.returned(minion, jid)["return"] == "finished"
    for master in (first, second):
        master.started(minion, since)
        assert master.call(minion, "test.ping") is True
    assert_replaced(minion, old)
    assert support.journal(minion).get(restart_id).state == "done"


def failing_over(make_minion, first, other):
    masters = ["127.0.0.1", other]
    failover = {"master_type": "failover", "master_alive_interval": 2, "retry_dns": 0}
    failover["publish_port"] = first.config["publish_port"]  # Where Salt looks for a live master.
    return make_minion(to=first, master=masters, master_tries=-1, auth_tries=1, **failover, **QUICK)


@slow
def test_a_failover_is_left_to_salt_and_a_restart_finds_the_live_master(two_masters, make_minion):
    first, second, other = two_masters
    minion = failing_over(make_minion, first, other).start()
    main = watching.hears(minion).main()

    first.stop()
    minion.master = second
    until(lambda: watching.finding(minion, other).hearing_proven, "the other master's pulse", 120)

    assert (minion.main(), support.journal(minion).restarts) == (main, [])
    assert work.restart(minion)["state"] == "done"
    assert_replaced(minion, main)


@every_salt
@has_a_syndic
def test_behind_a_syndic(make_master, make_minion):
    upper = make_master(order_masters=True, **PULSING).start()
    lower = make_master(**syndic_config(upper)).start()
    minion = make_minion(to=lower).start()
    start_syndic(lower, upper)
    old, chore = minion.main(), work.Chore(minion)
    jid = upper.publish(minion, "cmd.shell", chore.command)
    chore.wait_until_started()

    answer = upper.call(minion, "minion_lifecycle.restart")

    support.awaited(minion, jid)
    chore.finish()
    assert upper.returned(minion, jid)["return"] == "finished"
    assert work.outcome(minion, answer["restart_id"])["state"] == "done"
    assert upper.call(minion, "test.ping") is True
    assert "test.true" not in {event.data.get("fun") for event in lower.seen("salt/job/")}
    assert "minion_lifecycle" not in lower.log()
    assert_replaced(minion, old)


def test_over_tcp(make_master, make_minion):
    minion = make_minion(to=make_master(transport="tcp", **PULSING).start(), **QUICK).start()
    support.restart_around_a_job(minion)
    until(lambda: watching.health(minion).main.pid == minion.main().pid, "the new watchdog")
    watching.hears(minion)


def test_with_no_master(make_minion):
    minion = make_minion(master_type="disable", file_client="local")
    minion.launch()
    until((minion.records() / "running.json").exists, "the minion")
    old = minion.main()
    minion.local("minion_lifecycle.restart")
    last = until(lambda: support.journal(minion).last, "the outcome")
    assert (last.state, last.new.pid) == ("done", minion.main().pid)
    assert support.mains(minion) == [minion.main()] != [old]


def test_without_the_keepalive_parent(make_minion):
    minion = make_minion(SystemdMinion, arguments=["--disable-keepalive"]).start()
    support.restart_around_a_job(minion)
    assert int(minion.show("MainPID")) == minion.main().pid


def test_jobs_that_are_threads_are_all_waited_for(master, make_minion):
    minion = make_minion(multiprocessing=False).start()
    old, chores = minion.main(), [work.Chore(minion).publish() for _ in range(2)]
    restart_id = work.ask_for_restart(minion)
    for chore in chores:
        support.awaited(minion, chore.jid)
    for chore in chores:
        chore.finish()
        assert chore.result() == "finished"
    assert work.outcome(minion, restart_id)["state"] == "done"
    assert_replaced(minion, old)


def test_a_proxy_restarts_alone(master, make_minion):
    proxy = make_minion(Proxy).start()
    neighbour = make_minion(Proxy, beside=proxy).start()
    old, its_main, its_job = proxy.main(), neighbour.main(), work.Chore(neighbour).publish()
    proxy.configure("grains: [")
    assert f"{proxy.id}/site.conf, line" in master.call(proxy, "minion_lifecycle.restart")
    proxy.configure({"grains": {"fresh": True}})
    job = work.Chore(proxy).publish()
    restart_id = work.ask_for_restart(proxy)
    support.awaited(proxy, job.jid)
    job.finish()

    assert work.outcome(proxy, restart_id)["state"] == "done"

    assert job.result() == "finished"
    assert master.call(proxy, "grains.get", "fresh") is True
    assert set(support.mains(proxy)) == {proxy.main(), its_main} and proxy.main() != old
    its_job.finish()
    assert its_job.result() == "finished"
    assert not support.journal(neighbour).restarts


@slow
def test_a_restarted_proxy_still_stops_with_its_parent(make_minion):
    proxy = make_minion(Proxy).start()
    assert work.restart(proxy)["state"] == "done"
    proxy.process.terminate()
    until(lambda: not proxy.processes(), "the proxy to end")


def beside_its_master(minion):
    """One config folder for both, as /etc/salt is."""
    shutil.move(minion.conf_file, minion.master.conf_dir)
    minion.conf_dir.rmdir()
    minion.conf_dir.symlink_to(minion.master.conf_dir)
    return minion


def test_beside_its_master(make_master, make_minion):
    master = make_master().start()
    minion = beside_its_master(make_minion(to=master)).start()
    daemon = [each for each in master.processes() if "salt-master" in " ".join(each.cmdline())]
    support.restart_around_a_job(minion)
    assert daemon and all(map(is_running, daemon))


def test_old_minions_under_this_master(make_master, make_minion, old_bins):
    master = make_master(**PULSING, **OLD_PROTOCOL).start()
    for line, old_bin in zip(("3006", "3007"), old_bins, strict=True):
        minion = make_minion(to=master, bin_dir=old_bin, **QUICK).start()
        assert master.call(minion, "test.version").startswith(line)
        watching.hears(minion)
        support.restart_around_a_job(minion)
        minion.stop()


SHAPES = {
    "daemon": {"kind": DaemonizedMinion},
    "no-keepalive": {"kind": SystemdMinion, "arguments": ["--disable-keepalive"]},
    "threads": {"multiprocessing": False},
    "proxy": {"kind": Proxy},
}


@slow
@pytest.mark.parametrize("shape", [*SHAPES, "tcp", "beside", "oldest"])
def test_the_watchdog_and_the_rejected_exit(request, make_master, make_minion, shape):
    transport = "tcp" if shape == "tcp" else "zeromq"
    master = make_master(rotate_aes_key=False, transport=transport, **OLD_PROTOCOL).start()
    options = SHAPES.get(shape, {})
    if shape == "oldest":
        options = {"bin_dir": request.getfixturevalue("old_bins")[0]}
    minion = make_minion(to=master, **options, **QUICK)
    minion.has_session &= shape != "oldest"
    (beside_its_master(minion) if shape == "beside" else minion).start()
    watching.assert_comes_back_when_frozen(minion)
    watching.assert_exits_when_rejected(minion)


@slow
@pytest.mark.parametrize("fails_over", [False, True], ids=["multi-master", "failover"])
def test_the_watchdog_and_the_rejected_exit_with_two_masters(two_masters, make_minion, fails_over):
    first, second, other = two_masters
    if fails_over:
        minion = failing_over(make_minion, first, other).start()
        watching.becomes(minion, "standby", other)
        assert not list(second.pki_dir.glob("minions*/*")), "no sign-in to a standby"
        shutil.copy(first.key_file(minion), second.pki_dir / "minions")
    else:
        minion = make_minion(to=first, master=["127.0.0.1", other], **QUICK).start()
        second.started(minion)
    watching.assert_comes_back_when_frozen(minion)
    watching.assert_exits_when_rejected(minion, second)


@slow
@has_a_syndic
def test_the_watchdog_and_the_rejected_exit_behind_a_syndic(make_master, make_minion):
    upper = make_master(order_masters=True, **PULSING).start()
    lower = make_master(**syndic_config(upper), **PULSING, rotate_aes_key=False).start()
    start_syndic(lower, upper)
    minion = watching.hears(make_minion(to=lower, **QUICK).start())
    watching.assert_comes_back_when_frozen(minion)
    watching.assert_exits_when_rejected(minion)


@slow
def test_a_frozen_minion_with_no_master_comes_back(make_minion):
    minion = make_minion(master_type="disable", file_client="local", **QUICK)
    minion.launch()
    watching.becomes(minion, "healthy", "")
    minion.main().send_signal(signal.SIGSTOP)
    last = until(lambda: support.journal(minion).last, "the outcome")
    assert (last.state, last.finding, last.new.pid) == ("done", "frozen", minion.main().pid)
