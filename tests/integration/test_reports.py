"""What `status` and `wait` say is true, and a remedy is given only for a known cause."""

import pytest

from lab import work
from lab.daemon import write
from lab.installs import Installation
from lab.minion import HAS_SESSIONS
from lab.ports import free_port
from lab.waiting import until
from tests.integration import support, watching

pytestmark = pytest.mark.long


def local_status(minion):
    run = minion.cli("salt-call", "--local", "--retcode-passthrough", "minion_lifecycle.status")
    return run.returncode, minion.local("minion_lifecycle.status")


def fleet(minion, function):
    run = minion.master.cli("salt-run", f"minion_lifecycle.{function}", minion.id)
    header, row = run.stdout.splitlines()[:2]
    return run.returncode, header, row


@pytest.mark.parametrize(
    "config", ["grains: [unclosed", "minion_lifecycle: {drain_timout: 5}"], ids=["salts", "ours"]
)
def test_wait_reports_the_failure_of_current_and_not_the_restart_before(make_minion, config):
    minion = make_minion().start()
    assert work.restart(minion)["state"] == "done"
    minion.configure(config)

    _, results = support.apply_sls(minion, {"current": {"minion_lifecycle.current": []}})

    assert results["current"]["result"] is False
    code, _, row = fleet(minion, "wait")
    assert (code, row.split()[1], "site.conf" in row) == (1, "refused", True)
    assert [each["state"] for each in work.outcomes(minion)] == ["done", "refused"]


def test_a_minion_that_could_not_start_again_is_not_healthy(make_minion, tmp_path):
    installation = Installation(tmp_path / "salt").add_extension()
    minion = make_minion(bin_dir=installation.bin).start()
    code, header, row = fleet(minion, "status")
    assert (code, header.split()[1:3], row.split()[1:3]) == (
        0,
        ["HEALTH", "WATCHDOG"],
        ["healthy", "off"],
    )

    path = minion.configure("transport: zmq")
    code, status = local_status(minion)
    assert (code, status["health"]) == (1, "cannot_start")

    path.unlink()
    (installation.site / "jinja2").unlink()
    code, _, row = fleet(minion, "status")
    assert (code, "cannot start" in row, "No module named 'jinja2'" in row) == (1, True, True)


def test_a_misspelt_setting_is_one_problem_in_a_whole_status(make_minion):
    minion = make_minion().start()
    minion.configure({"minion_lifecycle": {"drain_timout": 5}})
    code, status = local_status(minion)
    assert (code, status["health"], status["pid"]) == (1, "misconfigured", minion.main().pid)
    assert ["Did you mean drain_timeout?" in each for each in status["problems"]] == [True]


@pytest.mark.every_salt
@pytest.mark.parametrize(
    ("name", "remedy"),
    [("minion.pem", "Restore the key pair"), ("minion_master.pub", "Copy master.pub")],
)
def test_a_damaged_key_file_is_named(make_minion, name, remedy):
    minion = make_minion().start()
    lines = (minion.pki_dir / name).read_text().splitlines()
    write(minion.pki_dir / name, "\n".join(lines[:3] + lines[-1:]))

    (answer,) = minion.local("minion_lifecycle.key_status")["masters"].values()
    (problem,) = minion.local("minion_lifecycle.preflight")["problems"]

    assert answer["state"] == "local_key_changed"
    for said in (answer["comment"], problem):
        assert f"{name} is damaged" in said and remedy in said and "remove" not in said


@pytest.mark.every_salt
def test_a_minion_that_has_never_made_a_key_can_be_restarted(master, make_minion):
    minion = make_minion(master_type="disable", file_client="local", master_port=free_port())
    minion.launch()
    until((minion.records() / "running.json").exists, "the minion")
    assert not (minion.pki_dir / "minion.pem").exists()
    port = master.config["ret_port"]
    minion.configure({"master_type": "str", "file_client": "remote", "master_port": port})

    answer = minion.local("minion_lifecycle.restart")

    assert "no key yet" in answer["warnings"][0]
    master.started(minion)
    assert master.call(minion, "test.ping") is True


def test_a_connected_minion_whose_keys_have_vanished_is_not_restarted(make_minion):
    minion = make_minion().start()
    for name in ("minion.pem", "minion.pub"):
        (minion.pki_dir / name).unlink()
    assert "Restore the key pair" in minion.local("minion_lifecycle.preflight")["problems"][0]


@pytest.mark.every_salt
@pytest.mark.skipif(not HAS_SESSIONS, reason="this Salt has one protocol")
def test_a_master_that_refuses_the_protocol_is_no_network_fault(make_master, make_minion):
    minion = make_minion(to=make_master(minimum_auth_version=99).start(), **watching.QUICK)
    minion.launch()

    watching.becomes(minion, "sign_in_failed")

    code, status = local_status(minion)
    assert (code, "minimum_auth_version" in status["summary"]) == (2, True)
    assert "network" not in status["summary"]


def test_status_signs_in_for_neither_a_connected_minion_nor_a_stopped_one(make_minion):
    minion = make_minion().start()
    minion.master.key_file(minion).unlink()
    assert local_status(minion)[0] == 0
    minion.stop()
    assert local_status(minion)[0] == 2
    assert not list(minion.master.pki_dir.glob(f"minions*/{minion.id}"))
