"""Our Windows code on a Windows Python: a real one, or one under Wine."""

import concurrent.futures
import dataclasses
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from saltext_lifecycle import store
from saltext_lifecycle.managers import windows
from saltext_lifecycle.managers.base import ManagerError, Site, run
from saltext_lifecycle.processes import ProcessId, end, wait_for

if sys.platform != "win32":
    pytest.skip("`nox -s wine` runs these", allow_module_level=True)


def python(code, *arguments):
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)])


@dataclasses.dataclass
class Count:
    value: int


def test_the_lock_excludes_other_processes_while_a_reader_looks_on(tmp_path):
    code = """
import pathlib, sys, dataclasses
from saltext_lifecycle import store
Count = dataclasses.make_dataclass("Count", [("value", int)])
folder = pathlib.Path(sys.argv[1])
for _ in range(25):
    with store.locked(folder / "lock"):
        store.write(folder / "count", Count(store.read(folder / "count", Count).value + 1))
"""
    store.write(tmp_path / "count", Count(0))
    writers = [python(code, tmp_path) for _ in range(3)]
    wait_for(lambda: store.read(tmp_path / "count", Count).value == 75, 120)
    assert [writer.wait(60) for writer in writers] == [0, 0, 0]
    assert store.read(tmp_path / "count", Count) == Count(75)


def test_the_lock_of_a_killed_process_is_freed(tmp_path):
    code = """
import pathlib, sys, time
from saltext_lifecycle import store
with store.locked(pathlib.Path(sys.argv[1], "lock")):
    pathlib.Path(sys.argv[1], "held").touch()
    time.sleep(600)
"""
    holder = python(code, tmp_path)
    assert wait_for((tmp_path / "held").exists, 60)

    def take():
        with store.locked(tmp_path / "lock"):
            return True

    with concurrent.futures.ThreadPoolExecutor() as pool:
        taken = pool.submit(take)
        assert not wait_for(taken.done, 0.5)
        holder.kill()
        assert taken.result(30)


def test_a_new_folder_admits_no_ordinary_user(tmp_path):
    import win32security

    store.make_folder(tmp_path / "records")
    what = win32security.DACL_SECURITY_INFORMATION
    acl = win32security.GetFileSecurity(str(tmp_path / "records"), what).GetSecurityDescriptorDacl()
    admitted = {
        win32security.ConvertSidToStringSid(acl.GetAce(n)[2]) for n in range(acl.GetAceCount())
    }
    assert "S-1-5-18" in admitted
    assert not admitted & {"S-1-1-0", "S-1-5-11", "S-1-5-32-545"}  # Everyone, signed in, Users.


def test_a_process_is_known_by_its_birth_and_can_be_ended():
    child = python("import time; time.sleep(600)")
    known = ProcessId.of(child.pid)
    assert known in ProcessId.current().children()
    assert not ProcessId(child.pid, "born at another time").alive()
    assert end([known], 5)


def test_a_process_outside_any_service_has_no_service():
    site = Site(SimpleNamespace(main=ProcessId.of(os.getpid())), {})
    assert windows.WindowsService.detect(site, chosen=False) is None


def test_what_sc_says_of_a_failure_is_passed_on():
    with pytest.raises(ManagerError, match=r"failed: \w+"):
        run("cmd", "/c", "echo FAILED 1060& exit 1")
