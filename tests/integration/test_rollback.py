"""A config that fails is put back, and only such a config."""

import pytest

from lab import work
from lab.daemon import write
from lab.installs import Installation
from lab.minion import DaemonizedMinion, Minion, SystemdMinion
from lab.ports import free_port, taken_bus_ports
from lab.waiting import until
from tests.integration import support
from tests.integration.support import apply_sls, assert_replaced

GOOD = "# as it was\ngrains: {role: web}\n"
IMPATIENT = {"minion_lifecycle": {"start_timeout": 6}}


def deadly(minion, when):
    """A config that passes every check, and then brings the minion down."""
    if when == "at-once":
        write(minion.root / "grains/deadly.py", "import os\ndef deadly():\n  os._exit(3)")
        return f"grains_dirs: [{minion.root}/grains]\n"
    beacon = "import os\ndef validate(_):\n  return True, ''\ndef beacon(_):\n  os._exit(3)"
    write(minion.root / "beacons/deadly.py", beacon)
    return f"beacons_dirs: [{minion.root}/beacons]\nbeacons: {{deadly: []}}\n"


def on_good_config(minion):
    path = minion.configure(GOOD)
    path.chmod(0o640)
    return minion.start().main(), path


def ended(minion):
    return until(lambda: support.journal(minion).last, "the restart to end", 90)


@pytest.mark.parametrize(
    ("kind", "when"),
    [
        pytest.param(SystemdMinion, "at-once", marks=pytest.mark.every_salt),
        pytest.param(Minion, "at-once", marks=pytest.mark.slow),
        pytest.param(DaemonizedMinion, "after-connecting", marks=pytest.mark.long),
    ],
)
def test_a_minion_that_will_not_stay_up_is_rolled_back_once(master, make_minion, kind, when):
    minion = make_minion(kind)
    old, path = on_good_config(minion)
    bad = deadly(minion, when)
    states = {
        "config": {"file.managed": [{"name": str(path)}, {"contents": bad}, {"mode": "0600"}]},
        "restart": {"minion_lifecycle.restarted": [{"onchanges": ["config"]}]},
    }
    apply_sls(minion, states)

    outcome = work.outcome(minion)

    assert outcome["tag"].endswith("/rolled_back")
    assert (path.read_text(), path.stat().st_mode & 0o777) == (GOOD, 0o640)
    (kept,) = (minion.records() / "rejected" / outcome["restart_id"]).rglob("site.conf")
    assert kept.read_text() == bad
    assert_replaced(minion, old)

    restored = minion.main()
    _, results = apply_sls(minion, states)
    assert "ended as rolled_back" in results["last restart"]["warnings"][0]
    assert "had to roll it back" in results["restart"]["comment"]
    assert minion.main() == restored


@pytest.mark.parametrize(
    "kind",
    [
        SystemdMinion,
        pytest.param(DaemonizedMinion, marks=pytest.mark.slow),
        pytest.param(Minion, marks=pytest.mark.slow),
    ],
)
def test_a_minion_that_cannot_connect_is_rolled_back(make_minion, kind):
    minion = make_minion(kind, **IMPATIENT)
    old, _ = on_good_config(minion)
    added = minion.configure({"master_port": free_port()}, "added.conf")

    assert work.restart(minion, preflight=False)["state"] == "rolled_back"

    assert not added.exists()
    assert_replaced(minion, old)


@pytest.mark.slow
def test_a_config_that_salt_cannot_even_read_is_rolled_back(make_minion):
    minion = make_minion(SystemdMinion)
    _, path = on_good_config(minion)
    path.write_text("grains: [unclosed")
    assert work.restart(minion, preflight=False)["state"] == "rolled_back"
    assert path.read_text() == GOOD


def test_a_slow_pillar_is_no_reason_to_roll_back(make_master, make_minion):
    master = make_master().start()
    minion = make_minion(to=master, minion_lifecycle={"start_timeout": 3})
    old, path = on_good_config(minion)
    write(master.pillar / "top.sls", "{% do salt['test.sleep'](12) %}")
    minion.configure("grains: {role: db}")

    outcome = work.restart(minion)

    assert (outcome["state"], outcome["message"]) == ("done", "The new minion connected.")
    assert (path.read_text() != GOOD, outcome["timings"]["starting"] > 12) == (True, True)
    assert_replaced(minion, old)


@pytest.mark.every_salt
def test_a_minion_whose_bus_ports_are_taken_is_rolled_back(make_minion):
    minion = make_minion(SystemdMinion, **IMPATIENT)
    old, path = on_good_config(minion)
    with taken_bus_ports() as config:
        minion.configure(config)
        assert work.restart(minion)["state"] == "rolled_back"
    assert path.read_text() == GOOD
    assert_replaced(minion, old)


@pytest.mark.long
def test_a_minion_on_bus_ports_of_its_own_is_not(make_minion):
    minion = make_minion()
    old, _ = on_good_config(minion)
    minion.configure({"ipc_mode": "tcp", "tcp_pub_port": free_port(), "tcp_pull_port": free_port()})
    assert work.restart(minion)["state"] == "done"
    assert_replaced(minion, old)


BROKEN_ONCE = """
_find, _failures = Arrival._find, [1]
def _find_or_fail(self):
    return _find(self) if not _failures else _failures.pop() / 0
Arrival._find = _find_or_fail
"""
BROKEN_ON_THE_NEW_CONFIG = """
_attempt = Arrival._attempt
def _attempt_or_fail(self):
    return 1 / 0 if self._plan.findings.changed_settings else _attempt(self)
Arrival._attempt = _attempt_or_fail
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("bug", "ends"),
    [(BROKEN_ONCE, "done"), (BROKEN_ON_THE_NEW_CONFIG, "rolled_back")],
    ids=["once", "lasting"],
)
def test_an_error_in_the_helper_after_the_stop_ends_in_recovery(make_minion, tmp_path, bug, ends):
    installation = Installation(tmp_path / "salt").add_extension()
    with (installation.site / "saltext_lifecycle/restart/swap.py").open("a") as swap:
        swap.write(bug)
    minion = make_minion(SystemdMinion, bin_dir=installation.bin)
    old, _ = on_good_config(minion)
    minion.configure("grains: {role: db}")

    outcome = work.restart(minion)

    assert (outcome["state"], "ZeroDivisionError" in outcome["warnings"][0]) == (ends, True)
    assert_replaced(minion, old)


def test_a_pending_key_is_no_reason_to_roll_back(make_master, make_minion):
    strict = make_master(auto_accept=False).start()
    minion = make_minion(**IMPATIENT)
    _, path = on_good_config(minion)
    minion.configure({"master_port": strict.config["ret_port"]})
    (minion.pki_dir / "minion_master.pub").unlink()

    minion.local("minion_lifecycle.restart", "preflight=False")

    assert ended(minion).state == "done"
    assert path.read_text() != GOOD


@pytest.mark.long
def test_an_outage_that_begins_during_the_restart_is_no_reason(make_master, make_minion):
    master = make_master().start()
    minion = make_minion(to=master, **IMPATIENT)
    _, path = on_good_config(minion)
    minion.configure("grains: {role: db}")
    chore = work.Chore(minion)
    salt_call = [minion.bin / "salt-call", "-c", minion.conf_dir, "--local"]
    minion.spawn([*salt_call, "state.single", "cmd.run", chore.command])
    chore.wait_until_started()
    assert minion.local("minion_lifecycle.restart")["warnings"] == []

    master.stop()
    chore.finish()

    assert ended(minion).state == "done"
    assert path.read_text() != GOOD


@pytest.mark.slow
def test_rollback_can_be_turned_off(make_minion):
    minion = make_minion(SystemdMinion, minion_lifecycle={"rollback": False})
    _, path = on_good_config(minion)
    minion.configure(deadly(minion, "at-once"))
    assert work.restart(minion)["state"] == "failed"
    assert path.read_text() != GOOD
    assert not list(minion.records().glob("last-good*"))
