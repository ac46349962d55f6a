"""Where stock Salt runs, so do we. And other users get no way to root through us."""

import os
import shutil
import socket
import subprocess
import sys

import psutil
import pytest

from lab import work
from lab.minion import SystemdMinion
from lab.unprivileged import USER, uid
from lab.waiting import until
from saltext_lifecycle.stock import instance, line
from tests.integration import support, watching

pytestmark = pytest.mark.long

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="this needs two users")


def test_a_frozen_minion_comes_back_with_no_temporary_folder(master, make_minion):
    minion = make_minion(SystemdMinion, **watching.QUICK)
    minion.service |= {"ReadOnlyPaths": "/", "ReadWritePaths": f"{minion.root} /dev /run /proc"}
    minion.start()
    assert master.call(minion, "cmd.retcode", "mktemp") != 0

    watching.assert_comes_back_when_frozen(minion)


@pytest.mark.parametrize("ends", [True, False], ids=["ends-soon", "runs-on"])
def test_a_program_that_cannot_be_moved_out_of_the_unit_is_never_killed(master, make_minion, ends):
    minion = make_minion(SystemdMinion, service={"ProtectControlGroups": "yes"})
    asked, ended = minion.root / "asked", minion.root / "ended"
    note = f'case "$*" in *workloads*) touch {asked};; esac'
    support.wrap_systemd_run(minion, note)
    last_step = f"sleep 1; touch {ended}" if ends else f"tail -f {asked}"
    program = f"until [ -e {asked} ]; do sleep 0.1; done; {last_step}"
    pid = master.call(minion.start(), "cmd.run_bg", program, python_shell=True)["pid"]

    outcome = work.restart(minion)

    if ends:
        assert (outcome["state"], ended.exists()) == ("done", True)
    else:
        assert outcome["state"] == "aborted"
        assert "Read-only file system" in outcome["message"]
        assert psutil.pid_exists(pid)


@pytest.mark.parametrize("had_records", [False, True], ids=["from-the-start", "made-so-later"])
def test_a_read_only_pki_dir_keeps_the_watchdog_and_the_records(master, make_minion, had_records):
    minion = make_minion(SystemdMinion, **watching.QUICK).start()
    master.call(minion, "minion_lifecycle.hold", reason="kept")
    minion.systemctl("kill", "--signal=KILL")
    minion.kill()
    if not had_records:
        shutil.rmtree(minion.pki_dir / "minion_lifecycle")
    minion.service["ReadOnlyPaths"] = str(minion.pki_dir)
    minion.start()
    until(minion.watchdogs, "the watchdog")

    assert master.call(minion, "minion_lifecycle.release")["released"] is had_records

    assert minion.records().is_relative_to(minion.cache_dir)
    watching.assert_comes_back_when_frozen(minion)


ASK_AS_NOBODY = """
import os, sys
from multiprocessing.connection import Client
os.setuid(int(sys.argv[2]))
with Client(sys.argv[1]) as hook:
    hook.send_bytes(b'["environment", {}]')
    print(hook.recv_bytes())
"""


@as_root
def test_the_hook_and_its_callers_talk_to_no_other_user(make_minion):
    minion = make_minion().start()
    hooked = until(lambda: instance.published(minion.records()), "the hook")
    assert os.stat(hooked.hook).st_mode & 0o777 == 0o600
    for path in (os.path.dirname(hooked.hook), hooked.hook):
        os.chmod(path, 0o777)

    def ask_as(user):
        command = [sys.executable, "-c", ASK_AS_NOBODY, hooked.hook, str(user)]
        return subprocess.run(command, capture_output=True, text=True).stdout

    assert "PATH" in ask_as(0)
    assert ask_as(uid()) == ""

    os.unlink(hooked.hook)
    with socket.socket(socket.AF_UNIX) as impostor:
        impostor.bind(hooked.hook)
        os.seteuid(uid())  # A socket's peer is whoever made it listen.
        try:
            impostor.listen()
        finally:
            os.seteuid(0)
        with pytest.raises(line.NoAnswer, match=f"belongs to {USER}"):
            line.ask(hooked, "environment")


@as_root
@pytest.mark.parametrize(
    "call", [("seal", "confirm=True"), ("purge_cache",), ("hold",)], ids=lambda call: call[0]
)
def test_root_leaves_alone_what_another_user_can_write(make_minion, call):
    minion = make_minion(verify_env=False)
    cached, records = minion.cache_dir / "highstate.cache.p", minion.records()
    for folder in (minion.cache_dir, records):
        folder.mkdir(parents=True)
    cached.touch()

    def refusal():
        return minion.cli("salt-call", "--local", f"minion_lifecycle.{call[0]}", *call[1:]).stderr

    records.chmod(0o775)
    assert f"Other users can write {records}" in refusal()
    records.chmod(0o700)
    os.chown(records, uid(), -1)
    assert f"{records} belongs to {USER}" in refusal()
    assert cached.exists()
