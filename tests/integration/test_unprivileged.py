"""A minion that is not root comes back as its user, and root stays clear of that user's files."""

import json
import os
import pwd

import pytest

from lab import work
from lab.daemon import write
from lab.minion import DaemonizedMinion, Minion, SystemdMinion
from lab.supervisors import RunitMinion
from lab.unprivileged import USER, UserUnitMinion, hand_over, uid
from lab.waiting import until
from tests.integration import support, watching
from tests.integration.support import assert_replaced, assert_stays

pytestmark = pytest.mark.long

slow = pytest.mark.slow
PATHS = ("pki_dir", "cachedir", "sock_dir", "log_file")
AS_USER = {"service": {"User": USER}}


@pytest.fixture
def make(make_minion, public_bin):
    def make(kind=Minion, **config):
        user = {} if kind is UserUnitMinion else {"user": USER}
        minion = hand_over(make_minion(kind, bin_dir=public_bin, **{**user, **config}))
        # This checkout may be closed to that user.
        spawn = minion.spawn
        minion.spawn = lambda command: spawn(command, cwd="/")
        return minion

    return make


def assert_all_run_as_the_user(minion):
    assert {process.uids() for process in support.mains(minion)} == {(uid(),) * 3}


@pytest.mark.parametrize(
    ("kind", "options", "why"),
    [
        pytest.param(SystemdMinion, {}, "its user may not restart", id="user-in-config"),
        pytest.param(SystemdMinion, AS_USER, "its user may not restart", id="user-in-unit"),
        pytest.param(UserUnitMinion, {}, "main process of lab-", id="user-unit"),
        pytest.param(DaemonizedMinion, {}, "-d", id="daemon", marks=slow),
        pytest.param(RunitMinion, {}, "runsv", id="runit", marks=slow),
    ],
)
def test_it_comes_back_as_the_same_user(master, make, kind, options, why):
    minion = make(kind, **options)
    minion.environment["HOME"] = "/root" if not options else pwd.getpwnam(USER).pw_dir
    home = master.call(minion.start(), "environ.get", "HOME")
    assert why in support.detected(minion)["why"]

    support.restart_around_a_job(minion)

    assert_all_run_as_the_user(minion)
    assert master.call(minion, "environ.get", "HOME") == home
    if issubclass(kind, SystemdMinion):
        assert minion.show("ActiveState") == "active"
        assert int(minion.show("MainPID")) in [parent.pid for parent in minion.main().parents()]


def test_a_pidfile_that_only_root_can_write_is_refused_until_it_is_moved(master, make, lab_root):
    minion = make(pidfile=str(lab_root / f"{os.getpid()}.pid"), root_dir="/")
    paths = {name: str(minion.root / minion.config[name]) for name in PATHS}
    write(minion.conf_file, {**minion.config, **paths, "extension_modules": f"{minion.root}/ext"})
    minion.pidfile = lab_root / f"{os.getpid()}.pid"
    old = minion.start().main()

    refusal = master.call(minion, "minion_lifecycle.restart")

    assert "pidfile: it must lie in a folder that the minion's user can write" in refusal
    assert_stays(minion, old, 0.2)
    minion.pidfile = minion.root / "pid"
    minion.configure({"pidfile": str(minion.pidfile), "user": "root"})
    assert "user: to change it" in master.call(minion, "minion_lifecycle.restart")
    minion.configure({"pidfile": str(minion.pidfile)})
    assert work.restart(minion)["state"] == "done"
    assert_replaced(minion, old)


def test_roots_salt_call_acts_as_the_user_or_not_at_all(make, monkeypatch):
    monkeypatch.chdir("/")
    minion = make(SystemdMinion, **AS_USER).start()
    restart_id = minion.local("minion_lifecycle.restart")["restart_id"]
    assert work.outcome(minion, restart_id)["state"] == "done"
    assert {path.stat().st_uid for path in minion.records().rglob("*")} == {uid()}
    old, mark = minion.main(), minion.root / "ran-as-root"
    running = minion.records() / "running.json"
    planted = write(minion.root / "python", f"#!/bin/sh\ntouch {mark}\n")
    planted.chmod(0o755)
    record = json.loads(running.read_text())
    running.write_text(json.dumps({**record, "command": [str(planted), *record["command"]]}))

    # Without `user:`, salt-call stays root. With verify_env it first makes the folders root's.
    for verify_env in (False, True):
        minion.configure({"user": "root", "verify_env": verify_env})
        refusal = minion.cli("salt-call", "--local", "minion_lifecycle.restart")
        assert f"Set `user: {USER}`" in refusal.stderr
    assert not mark.exists()
    assert minion.main() == old


def test_before_the_drop_the_hook_removes_nothing_that_the_user_could_not(make):
    minion = make()
    roots = write(minion.cache_dir / "files/roots/keep", "root's")
    users = write(minion.cache_dir / "highstate.cache.p", "stale")
    os.chown(minion.cache_dir, uid(), -1)
    minion.start()
    assert roots.exists()
    assert not users.exists()


def test_a_change_of_user_from_root_is_refused(master, make_minion):
    minion = make_minion().start()
    old = minion.main()
    minion.configure({"user": USER})
    assert "user: to change it" in master.call(minion, "minion_lifecycle.restart")
    assert_stays(minion, old, 0.2)


@slow
@pytest.mark.parametrize(
    ("kind", "options"), [(SystemdMinion, {}), (SystemdMinion, AS_USER), (UserUnitMinion, {})]
)
def test_the_watchdog_and_the_rejected_exit_need_no_root(make_master, make, kind, options):
    master = make_master(rotate_aes_key=False).start()
    minion = make(kind, to=master, **options, **watching.QUICK).start()
    watching.assert_comes_back_when_frozen(minion)
    assert_all_run_as_the_user(minion)
    watching.assert_exits_when_rejected(minion)
    until(lambda: minion.show("ExecMainStatus") == "77", "the unit to end with 77")
