"""supervisord, runit, s6, OpenRC and a SysV script each still own the minion after a restart."""

import psutil
import pytest

from lab import work
from lab.supervisors import (
    OpenRCMinion,
    RunitMinion,
    S6Minion,
    SupervisedOpenRCMinion,
    SupervisordMinion,
    SysVMinion,
)
from tests.integration import support, watching
from tests.integration.support import assert_replaced, assert_stays, is_running

pytestmark = pytest.mark.long

slow = pytest.mark.slow
DRIVEN = {
    "supervisord": SupervisordMinion,
    "runit": RunitMinion,
    "s6": S6Minion,
    "openrc": OpenRCMinion,
    "sysv": SysVMinion,
}


@pytest.mark.parametrize(
    ("kind", "options", "manager", "why"),
    [
        (SupervisordMinion, {}, "supervisord", "its parent is supervisord"),
        (RunitMinion, {}, "runit", "its parent is runsv"),
        (S6Minion, {}, "s6", "its parent is s6-supervise"),
        (OpenRCMinion, {}, "openrc", "the pidfile of OpenRC's"),
        (SysVMinion, {}, "sysv", "names its script"),
        (SupervisedOpenRCMinion, {}, "foreground", "supervise-daemo"),
        pytest.param(SysVMinion, {"named": False}, "daemon", "-d", marks=slow),
        pytest.param(
            SupervisordMinion,
            {"program": {"autorestart": "true", "killasgroup": "true"}},
            *("supervisord", "agent:agent"),
            marks=slow,
        ),
        pytest.param(
            SupervisordMinion,
            {"server": {"username": "lab", "password": "lab"}},
            *("foreground", "cannot be asked"),
            marks=slow,
        ),
    ],
)
def test_the_manager_owns_the_new_minion(master, make_minion, kind, options, manager, why):
    minion = make_minion(kind, **options).start()
    found = support.detected(minion)
    assert found["name"] == manager
    assert why in found["why"]
    launched = master.call(minion, "cmd.run_bg", work.Chore(minion).command, python_shell=True)

    assert support.restart_around_a_job(minion)["manager"] == found["via"]

    assert is_running(psutil.Process(launched["pid"]))
    if manager == "foreground" and kind is SupervisordMinion:
        assert minion.managed_pid() in [parent.pid for parent in minion.main().parents()]
    else:
        assert minion.is_managed()
    if manager == "sysv":
        assert (minion.root / "init.log").read_text().split().count("start") == 2


@pytest.mark.parametrize("kind", [RunitMinion, pytest.param(S6Minion, marks=slow)])
def test_a_supervisor_that_would_start_no_other_is_not_relied_on(make_minion, kind):
    minion = make_minion(kind).start()
    old, service = minion.main(), minion.managed_pid()
    (minion.folder / "run").chmod(0o644)
    assert "set `manager: foreground`" in minion.master.call(minion, "minion_lifecycle.restart")
    assert_stays(minion, old, 0.2)
    minion.run_once()

    assert work.restart(minion)["manager"] == "foreground"

    assert_replaced(minion, old)
    assert minion.managed_pid() == service


def test_an_init_script_that_does_not_know_the_minion_is_refused(master, make_minion):
    minion = make_minion(SysVMinion).start()
    old = minion.main()
    minion.script.write_text("#!/bin/sh\nexit 3\n")
    assert "set `manager: daemon`" in master.call(minion, "minion_lifecycle.restart")
    assert_stays(minion, old, 0.2)


@slow
@pytest.mark.parametrize("manager", DRIVEN)
def test_a_config_that_cannot_start_is_rolled_back(make_minion, manager):
    minion = make_minion(DRIVEN[manager]).start()
    old, bad = minion.main(), minion.configure("grains: [")
    assert work.restart(minion, preflight=False)["state"] == "rolled_back"
    assert not bad.exists()
    assert_replaced(minion, old)
    assert minion.is_managed()


@slow
@pytest.mark.parametrize("kind", [*DRIVEN.values(), SupervisedOpenRCMinion])
def test_the_watchdog_and_the_rejected_exit(make_master, make_minion, kind):
    master = make_master(rotate_aes_key=False).start()
    minion = support.with_engine(make_minion(kind, to=master, **watching.QUICK)).start()
    watching.assert_comes_back_when_frozen(minion)
    assert minion.is_managed()
    watching.assert_exits_when_rejected(minion)
