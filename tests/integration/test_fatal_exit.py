"""A minion that says it will exit does exit."""

import shutil
import time

import pytest

from lab import work
from lab.minion import DaemonizedMinion, Minion, SystemdMinion
from lab.waiting import until
from tests.integration import support, watching
from tests.integration.watching import PULSING, QUICK, reject


@pytest.fixture(scope="module")
def master(own_master):
    return own_master(rotate_aes_key=False, **PULSING)


def announced(minion):
    until(lambda: "will now exit" in minion.log(), "Salt to announce the exit")
    return time.monotonic()


def exit_begun(minion):
    until(lambda: "exiting with code 77" in minion.log(), "the exit to begin")
    return time.monotonic()


def assert_exits(minion, code, since, at_least=0):
    assert minion.process.wait(25) == code
    until(lambda: not minion.processes(), "the whole tree to go", 5)
    assert at_least <= time.monotonic() - since <= 25


@pytest.mark.parametrize(
    "engine", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["engine", "childless"]
)
@pytest.mark.every_salt
def test_a_denied_minion_exits_before_it_ever_connects(make_minion, engine):
    first = make_minion().start()
    impostor = make_minion(id=first.id)
    if engine:
        support.with_engine(impostor)
    impostor.launch()

    assert_exits(impostor, 77, announced(impostor), at_least=9)

    assert "exiting with code 77" in impostor.log()
    assert not engine or (impostor.root / "engine-terminated").exists()
    run = impostor.cli("salt-call", "--local", "--retcode-passthrough", "minion_lifecycle.status")
    assert run.returncode == 2
    assert "has rejected or denied this minion's key" in " ".join(run.stdout.split())


@pytest.mark.every_salt
def test_a_wrong_master_finger_exits_with_42_even_when_logging_is_quiet(make_minion):
    quiet = {"log_level": "quiet", "log_level_logfile": "quiet"}
    minion = support.with_engine(make_minion(master_finger="aa:bb", **quiet))
    minion.launch()
    assert_exits(minion, 42, time.monotonic())


@pytest.mark.every_salt
def test_a_connected_minion_exits_and_its_service_manager_sees_the_code(master, make_minion):
    minion = support.with_engine(make_minion(SystemdMinion, service={"KillMode": "process"}))
    reject(minion.start())
    master.publish(minion, "test.ping")
    minion.send_event()
    since = announced(minion)

    until(lambda: not minion.processes(), "the whole tree to go", 25)

    assert time.monotonic() - since <= 25
    until(lambda: minion.show("ActiveState") == "failed", "systemd to see the exit")
    assert minion.show("ExecMainStatus") == "77"
    assert (minion.records() / "exit.json").exists()


@pytest.mark.parametrize(
    "finishes", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["finishes", "outlasts"]
)
def test_a_running_job_gets_exit_grace(make_minion, finishes):
    settings = {**QUICK["minion_lifecycle"], "exit_grace": 120 if finishes else 1}
    minion = make_minion(**{**QUICK, "minion_lifecycle": settings}).start()
    main, chore = minion.main(), work.Chore(minion).publish()
    reject(minion)
    minion.send_event()
    since = announced(minion)
    if finishes:
        support.assert_stays(minion, main, 22)
        chore.finish()
        since = time.monotonic()
    assert_exits(minion, 77, since)


def test_an_idle_minion_is_made_to_notice_and_reports_it_afterwards(master, make_minion):
    minion = make_minion(**QUICK).start()
    watching.reported(minion, "healthy")
    began = time.monotonic()
    reject(minion)
    since = exit_begun(minion)
    assert since - began > 10, "ten checks"
    assert_exits(minion, 77, since)

    master.cli("salt-key", "-y", "--include-rejected", "-a", minion.id)
    minion.start()
    last = watching.reported(minion, "healthy", "rejected", "healthy")[-1]
    assert (last["previous"], last["start"]) == ("rejected", True)


@pytest.mark.slow
def test_an_idle_minion_whose_id_is_given_to_another_key_exits(master, make_minion):
    minion = make_minion(**QUICK).start()
    watching.reported(minion, "healthy")
    shutil.copy(master.pki_dir / "master.pub", master.key_file(minion))
    assert_exits(minion, 77, exit_begun(minion))


@pytest.mark.long
@pytest.mark.parametrize(
    "config",
    [{"rejected_retry": True}, {"beacons": {"key_health": [{"observe_only": True}]}}],
    ids=["rejected_retry", "observe_only"],
)
def test_a_rejection_is_only_reported_when_so_configured(make_minion, config):
    minion = make_minion(**{**QUICK, **config}).start()
    main = minion.main()
    watching.reported(minion, "healthy")
    reject(minion)
    watching.becomes(minion, "rejected")
    watching.assert_left_alone(minion, main, 4)
    assert "exiting with" not in minion.log()


def test_rejected_retry_keeps_a_rejected_minion_trying(master, make_minion):
    minion = make_minion(rejected_retry=True).start()
    minion.stop()
    reject(minion)
    minion.launch()
    until(lambda: minion.log().count("has rejected") >= 2, "a second attempt")
    since = time.monotonic()
    master.accept(minion, "minions_rejected")
    assert master.started(minion, since)


@pytest.fixture
def with_two_masters(master, make_master, make_minion):
    """The second rotates its AES key, so its next publish makes the minion sign in again."""
    second = make_master(interface="127.0.0.2", loop_interval=1, **PULSING)
    second.pki_dir.mkdir()
    for name in ("master.pem", "master.pub"):
        shutil.copy(master.pki_dir / name, second.pki_dir)
    other = f"127.0.0.2:{second.start().config['ret_port']}"

    def start(kind=Minion, **config):
        minion = make_minion(kind, master=["127.0.0.1", other], **config).start()
        second.started(minion)
        return minion, second, other

    return start


@pytest.mark.every_salt
def test_a_minion_exits_only_when_its_last_master_rejects_it(master, with_two_masters):
    minion, second, other = with_two_masters(**QUICK)
    main = minion.main()
    until(lambda: watching.finding(watching.hears(minion), other).hearing_proven, "both pulses")

    reject(minion, second)

    until(lambda: "has rejected" in minion.log(), "Salt to sign in to the second master")
    until(lambda: watching.events(minion)[-1]["state"] == "rejected", "the first master to be told")
    assert watching.events(minion)[-1]["master"] == other
    watching.assert_left_alone(minion, main, 4)
    assert master.call(minion, "test.ping") is True
    assert "will now exit" not in minion.log()
    run = minion.cli("salt-call", "--local", "--retcode-passthrough", "minion_lifecycle.key_status")
    assert run.returncode == 1

    reject(minion)
    assert_exits(minion, 77, exit_begun(minion))


@pytest.mark.long
def test_with_no_watchdog_too_and_the_other_master_can_restart_it(master, with_two_masters):
    minion, second, _ = with_two_masters(DaemonizedMinion)
    reject(minion, second)
    until(lambda: "has rejected" in minion.log(), "Salt to sign in to the second master")
    assert master.call(minion, "minion_lifecycle.status")["drift"] == []
    assert master.call(minion, "config.get", "rejected_retry") is False, "a job does not retry"

    assert work.restart(minion)["state"] == "done"

    assert master.call(minion, "test.ping") is True
    watching.assert_exits_when_rejected(minion)
