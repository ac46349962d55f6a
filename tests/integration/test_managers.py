"""A restart goes through whatever owns the minion, and harms nothing else."""

import os
import subprocess

import psutil
import pytest

from lab import work
from lab.daemon import write
from lab.minion import DaemonizedMinion, Minion, SystemdMinion
from lab.waiting import until
from tests.integration import support
from tests.integration.support import assert_replaced, assert_stays, is_running

pytestmark = pytest.mark.long

every_salt = pytest.mark.every_salt


def systemd(**service):
    return SystemdMinion, {"service": service}, "systemd unit lab-"


SHAPES = [
    pytest.param(*systemd(KillMode="mixed"), id="mixed", marks=every_salt),
    pytest.param(*systemd(KillMode="process"), id="process"),
    pytest.param(*systemd(KillMode="control-group"), id="control-group"),
    pytest.param(*systemd(KillMode="mixed", Restart="always", RestartSec=60), id="mixed-always"),
    pytest.param(*systemd(KillMode="process", Restart="on-failure"), id="process-on-failure"),
    pytest.param(*systemd(KillMode="control-group", Restart="always"), id="control-group-always"),
    pytest.param(*systemd(ExecStop="kill $MAINPID"), id="exec-stop"),
    pytest.param(DaemonizedMinion, {}, "salt-minion -d", id="daemon"),
    pytest.param(Minion, {}, "foreground", id="foreground", marks=every_salt),
]


@pytest.mark.parametrize(("kind", "options", "manager"), SHAPES)
def test_restart_is_clean_and_spares_workloads(master, make_minion, kind, options, manager):
    minion = support.with_engine(make_minion(kind, **options)).start()
    old = minion.main()
    until((minion.root / "engine-started").exists, "the engine")
    job = work.Chore(minion).publish()
    restart_id = work.ask_for_restart(minion)
    launched = master.call(minion, "cmd.run_bg", work.Chore(minion).command, python_shell=True)
    workload = psutil.Process(launched["pid"])
    support.awaited(minion, job.jid)
    job.finish()

    outcome = work.outcome(minion, restart_id)

    assert outcome["tag"] == f"salt/minion_lifecycle/{minion.id}/restart/done"
    assert outcome["manager"].startswith(manager)
    assert (outcome["old_pid"], outcome["new_pid"]) == (old.pid, minion.main().pid)
    assert outcome["warnings"] == []
    assert job.result() == "finished"
    assert_replaced(minion, old)
    assert is_running(workload)
    assert (minion.root / "engine-terminated").exists()
    assert sum("Engine(" in title for title in minion.titles()) == 1
    support.assert_hook_stopped_it(minion, restart_id)
    if kind is SystemdMinion:
        assert (minion.show("ActiveState"), minion.show("NRestarts")) == ("active", "0")
        assert int(minion.show("MainPID")) == minion.main().ppid()
        assert not minion.failed_mark.exists()


SLOW_FORKS = """
import os, time

os.register_at_fork(before=lambda: os.path.exists({flag!r}) and time.sleep(2))
"""


@every_salt
def test_the_stop_is_clean_though_a_job_is_about_to_be_forked(make_minion, tmp_path):
    # The unit's stop makes forks slow, and sends SIGTERM when the scheduler is inside one.
    flag = str(tmp_path / "stopping")
    write(tmp_path / "grains/slow_forks.py", SLOW_FORKS.format(flag=flag))
    service = {"ExecStop": f"sh -c 'touch {flag}; sleep 1.5'", "ExecStopPost": f"rm {flag}"}
    ticking = {"tick": {"function": "test.ping", "seconds": 1, "maxrunning": 100}}
    config = {"grains_dirs": [str(tmp_path / "grains")], "schedule": ticking}
    minion = support.with_engine(make_minion(SystemdMinion, service=service, **config)).start()
    until((minion.root / "engine-started").exists, "the engine")

    assert work.restart(minion)["state"] == "done"

    assert not minion.failed_mark.exists(), minion.failed_mark.read_text()
    assert (minion.root / "engine-terminated").exists()


@pytest.mark.parametrize("kind", [SystemdMinion, DaemonizedMinion])
def test_other_minions_on_the_host_are_left_alone(master, make_minion, kind):
    minion, neighbour = make_minion(kind).start(), make_minion(kind).start()
    neighbours_main, its_job = neighbour.main(), work.Chore(neighbour).publish()

    assert work.restart(minion)["state"] == "done"

    its_job.finish()
    assert its_job.result() == "finished"
    assert neighbour.main() == neighbours_main


def test_minion_restart_command_starts_the_new_minion(make_minion):
    minion = make_minion(DaemonizedMinion)
    mark = minion.root / "ran; $(false)"
    script = write(minion.root / "up.sh", f'touch "$1"; exec {" ".join(minion.command)} -d')
    minion.configure({"minion_restart_command": ["sh", str(script), str(mark)]})
    old = minion.start().main()

    assert work.restart(minion)["manager"] == "minion_restart_command"

    assert mark.exists()
    assert_replaced(minion, old)


@pytest.mark.parametrize(
    "arguments",
    [[], pytest.param(["--disable-keepalive"], marks=pytest.mark.slow)],
    ids=["keepalive", "alone"],
)
def test_a_foreground_minion_stays_in_the_foreground(make_minion, arguments):
    minion = make_minion(arguments=arguments).start()
    assert work.restart(minion)["state"] == "done"
    depth = len(minion.main().parents())
    assert work.restart(minion)["state"] == "done"

    assert minion.process.poll() is None
    assert minion.process.pid in [parent.pid for parent in minion.main().parents()]
    assert len(minion.main().parents()) == depth

    minion.process.terminate()
    assert minion.process.wait(60) == 0
    assert support.mains(minion) == []


def test_a_daemon_keeps_its_environment_and_relative_arguments(master, make_minion):
    minion = make_minion(DaemonizedMinion)
    minion.environment["FROM_THE_START"] = "kept"
    minion.spawn([minion.command[0], "-c", "./etc", "-d"], cwd=minion.root).wait()
    master.started(minion)
    del minion.environment["FROM_THE_START"]
    try:
        restart_id = minion.local("minion_lifecycle.restart")["restart_id"]
        assert work.outcome(minion, restart_id)["state"] == "done"
        assert master.call(minion, "environ.get", "FROM_THE_START") == "kept"
    finally:
        main = minion.main()
        for process in (*main.children(), main):
            process.kill()


def test_restarts_do_not_run_into_the_start_limit(make_minion):
    minion = make_minion(SystemdMinion, service={"StartLimitInterval": 3600, "StartLimitBurst": 1})
    minion.start()
    assert [work.restart(minion)["warnings"] for _ in range(2)] == [[], []]
    assert not minion.failed_mark.exists()


def test_a_unit_that_is_gone_is_refused(master, make_minion):
    minion = make_minion(SystemdMinion).start()
    old = minion.main()
    os.unlink(minion.show("FragmentPath"))
    subprocess.run(["systemctl", "daemon-reload"], check=True)

    refusal = master.job(minion, "minion_lifecycle.restart", preflight=False)

    assert refusal["retcode"] != 0
    assert f"{minion.unit} is not-found" in refusal["return"]
    assert_stays(minion, old)


def test_a_restart_command_that_cannot_run_is_refused(master, make_minion):
    minion = make_minion(DaemonizedMinion, minion_restart_command=["/no/such/program"]).start()
    old = minion.main()
    assert "/no/such/program" in master.call(minion, "minion_lifecycle.restart")
    assert_stays(minion, old)


def test_a_second_minion_on_the_same_config_is_refused(make_minion):
    minion = make_minion(DaemonizedMinion).start().start()
    refusal = minion.cli("salt-call", "--local", "minion_lifecycle.restart")
    assert "A second minion" in refusal.stderr
    assert len(support.mains(minion)) == 2


@pytest.mark.parametrize("kind", [SystemdMinion, DaemonizedMinion, Minion])
def test_a_stop_that_hangs_is_escalated(make_minion, kind):
    minion = make_minion(kind, minion_lifecycle={"stop_timeout": 2})
    old = support.with_engine(minion).start().main()
    until((minion.root / "engine-started").exists, "the engine")
    (minion.root / "engine-is-stubborn").touch()
    engine = next(child for child in old.children() if "Engine(" in child.cmdline()[-1])

    assert work.restart(minion)["state"] == "done"

    assert not is_running(engine)
    assert_replaced(minion, old)


def failing_start(minion, times):
    """Make the unit's next starts fail, in a way that no preflight can foresee."""
    script = f"""
    n=$(cat {minion.root}/failures 2>/dev/null || echo 0)
    [ "$n" -le 0 ] && exit 0
    echo $((n - 1)) > {minion.root}/failures
    echo 'no luck this time' >> {minion.log_file}
    exit 1
    """
    minion.service["ExecStartPre"] = f"sh {write(minion.root / 'pre.sh', script)}"
    minion.start()
    write(minion.root / "failures", str(times))


def test_a_failed_start_is_retried(make_minion):
    minion = make_minion(SystemdMinion)
    failing_start(minion, 1)
    outcome = work.restart(minion)
    assert (outcome["state"], outcome["warnings"]) == ("done", ["The minion started at attempt 2."])


def test_a_start_that_keeps_failing_is_reported_with_the_log(make_minion):
    minion = make_minion(SystemdMinion)
    failing_start(minion, 99)

    outcome = work.restart(minion)

    assert outcome["tag"].endswith("/restart/failed")
    status = minion.local("minion_lifecycle.status")
    assert "no luck this time" in status["last"]["log"]
    assert any("did not stay up" in problem for problem in status["problems"])
    assert "no luck" not in (minion.records() / "restarts.json").read_text()

    write(minion.root / "failures", "0")
    minion.start()
    for function in ("minion_lifecycle.status", "minion_lifecycle.history"):
        assert "did not stay up" in str(minion.master.call(minion, function))
        assert "did not stay up" in str(minion.cli_json("salt-call", function))
    assert "no luck" not in repr(
        [event for event in minion.master.events if minion.id in event.tag]
    )
