"""The restart completes although the run that asked for it replaced the software."""

import os
import shutil
import subprocess

import pytest
import yaml

from lab import work
from lab.daemon import write
from lab.installs import Installation, Standalone
from lab.minion import DaemonizedMinion, Minion, SystemdMinion
from lab.waiting import until
from saltext_lifecycle import store
from saltext_lifecycle.health import last_exit
from tests import manual
from tests.integration import support
from tests.integration.support import apply_sls, assert_replaced

pytestmark = pytest.mark.long

RESTART = {"restart": {"minion_lifecycle.restarted": []}}


def step(name, command):
    return {name: {"cmd.run": [{"name": command}]}}


def assert_whole_return_then_restart(minion, states):
    old = minion.main()
    returned, results = apply_sls(minion, states)
    assert returned["retcode"] == 0, results
    assert set(results) == set(states)
    outcome = work.outcome(minion)
    assert outcome["state"] == "done", outcome
    assert_replaced(minion, old)
    return results, outcome


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new"), [("3006.29", "3008.4")])
def test_a_state_upgrades_salt_with_pip(master, make_minion, tmp_path, wheels, old, new):
    subprocess.run([os.environ["LAB_WHEELS_PYTHON"], "-m", "venv", tmp_path], check=True)
    install = [str(tmp_path / "bin/pip"), "install", "-q", "--no-index", f"--find-links={wheels}"]
    subprocess.run([*install, f"salt=={old}", "saltext-lifecycle"], check=True)
    minion = make_minion(SystemdMinion, bin_dir=tmp_path / "bin")
    minion.environment = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels}
    recipe = manual.examples("# SLS", "docs/upgrades.md")[0].replace("/opt/salt", str(tmp_path))

    results, _ = assert_whole_return_then_restart(minion.start(), yaml.safe_load(recipe))

    differences = results["minion-is-current"]["changes"]["differences"]
    assert f"salt version {old} -> {new}" in differences
    assert master.call(minion, "test.version") == new


def test_a_new_extension_s_doors_get_its_own_library(master, make_minion, tmp_path):
    installation = Installation(tmp_path / "salt").add_extension()
    minion = make_minion(bin_dir=installation.bin).start()
    new = Installation(tmp_path / "new").add_extension("9.9")
    # The new release needs something of a module that the hook has already imported.
    with (new.site / "saltext_lifecycle/errors.py").open("a") as errors:
        errors.write("NEW = 1\n")
    with (new.site / "saltext_lifecycle/restart/request.py").open("a") as request:
        request.write("from saltext_lifecycle.errors import NEW\n")
    upgrade = f"cd {installation.site} && rm -r saltext* && cp -r {new.site}/saltext* ."
    states = {**step("upgrade", upgrade), "restart": {"minion_lifecycle.current": []}}

    results, _ = assert_whole_return_then_restart(minion, states)

    assert results["restart"]["changes"]["differences"][0].endswith("-> 9.9")
    assert master.call(minion, "minion_lifecycle.status")["running"]["extension"] == "9.9"


@pytest.mark.parametrize(
    ("kind", "asked"),
    [
        (SystemdMinion, "before"),
        (SystemdMinion, "after"),
        pytest.param(DaemonizedMinion, "before", marks=pytest.mark.slow),
        pytest.param(Minion, "before", marks=pytest.mark.slow),
    ],
)
def test_the_old_interpreter_s_folder_may_be_deleted(make_minion, tmp_path, kind, asked):
    old, new = Standalone(tmp_path / "old").add_extension(), Standalone(tmp_path / "new")
    if asked == "after":
        # As `salt-pip` does, in a folder that the upgrade leaves behind and the new Python ignores.
        (extras := tmp_path / "extras").mkdir()
        for folder in old.site.glob("saltext*"):
            shutil.move(folder, extras)
        write(old.site / "extras.pth", str(extras))
    shutil.copy(old.bin / "salt-minion", tmp_path)
    minion = make_minion(kind, bin_dir=tmp_path).start()
    upgrade = step("upgrade", f"cp {new.bin}/salt-minion {tmp_path} && rm -r {old.root}")
    states = {**RESTART, **upgrade} if asked == "before" else {**upgrade, **RESTART}

    _, outcome = assert_whole_return_then_restart(minion, states)

    assert not old.root.exists()
    assert minion.main().exe().startswith(str(new.root))
    assert "lacks saltext-lifecycle" in outcome["warnings"][0]


def stopping_package(minion, installation):
    """A script that stops the service and then replaces Salt, from outside the unit as apt is."""
    script = f"""
    systemctl stop {minion.unit}
    cd {installation.site} && cp -rL salt new-salt && rm salt && mv new-salt salt
    touch {minion.root}/installed
    """
    run = f"systemd-run --quiet sh {write(minion.root / 'package.sh', script)}"
    return f"{run} && until [ -e {minion.root}/installed ]; do sleep 0.1; done"


@pytest.mark.slow
def test_a_package_script_may_stop_the_service_during_a_salt_call(make_minion, tmp_path):
    installation = Installation(tmp_path / "salt").add_extension()
    minion = make_minion(SystemdMinion, bin_dir=installation.bin).start()
    old = minion.main()
    states = {**step("upgrade", stopping_package(minion, installation)), **RESTART}
    write(minion.master.states / f"{minion.id}.sls", states)

    run = minion.cli("salt-call", "state.apply", minion.id)

    assert run.returncode == 0, run.stdout
    assert work.outcome(minion)["state"] == "done"
    assert_replaced(minion, old)


@pytest.mark.parametrize("mode", ["mixed", pytest.param("process", marks=pytest.mark.slow)])
def test_a_package_script_may_stop_the_service_under_a_job(master, make_minion, tmp_path, mode):
    installation = Installation(tmp_path / "salt").add_extension()
    service = {"KillMode": mode, "TimeoutStopSec": 12}
    minion = make_minion(SystemdMinion, bin_dir=installation.bin, service=service).start()
    old = minion.main()
    states = {**RESTART, **step("upgrade", stopping_package(minion, installation))}
    write(master.states / f"{minion.id}.sls", states)

    master.publish(minion, "state.apply", minion.id)

    assert work.outcome(minion)["state"] == "done"
    assert_replaced(minion, old)


def test_a_stop_with_no_upgrade_is_taken_as_meant(master, make_minion):
    minion = make_minion(SystemdMinion, minion_lifecycle={"start_timeout": 2}).start()
    write(master.states / f"{minion.id}.sls", {**RESTART, **step("work", "sleep 60")})
    master.publish(minion, "state.apply", minion.id)
    until(lambda: support.journal(minion).pending, "the request")

    minion.systemctl("stop", "--no-block")

    assert "left to stop" in until(lambda: support.journal(minion).last, "the outcome").message
    assert "No minion runs" in minion.cli("salt-call", "--local", "minion_lifecycle.restart").stderr


@pytest.mark.slow
def test_a_rejected_exit_whose_reason_comes_late_is_no_upgrade(master, make_minion):
    minion = make_minion(SystemdMinion).start()
    write(master.states / f"{minion.id}.sls", {**RESTART, **step("work", "sleep 60")})
    master.publish(minion, "state.apply", minion.id)
    pending = until(lambda: support.journal(minion).pending, "the request")
    minion.systemctl("stop", "--no-block")
    support.awaited(minion, "whatever has stopped the minion")

    why = last_exit.Exit(77, "Rejected.", "", pending.old)
    store.write(last_exit.path_in(minion.records()), why)

    assert "code 77" in until(lambda: support.journal(minion).last, "the outcome", 15).message
