"""Given these facts from Windows, launchd or rc, expect these conclusions."""

import os
from types import SimpleNamespace

import pytest

from saltext_lifecycle.managers import bsd_rc, launchd, windows
from saltext_lifecycle.managers.base import ManagerError, Site
from saltext_lifecycle.managers.starter import Errand
from saltext_lifecycle.processes import ProcessId

SSM = r'"C:\Program Files\Salt Project\Salt\ssm.exe"'


def process(pid, *ancestors):
    parent = process(*ancestors) if ancestors else None
    return SimpleNamespace(pid=pid, parent=lambda: parent, alive=lambda: True)


def on_windows(monkeypatch, *services, setting=""):
    monkeypatch.setattr(windows.psutil, "win_service_iter", list, raising=False)
    monkeypatch.setattr(
        windows, "_services_with", lambda pids: [s for s in services if s.pid in pids]
    )
    site = Site(SimpleNamespace(main=process(40, 30, 20, 4)), {}, setting)
    return windows.WindowsService.detect(site, chosen=False)


def service(name="salt-minion", pid=20, status="running", start_type="automatic", binpath=SSM):
    return windows.Service(name, pid, status, start_type, binpath)


@pytest.mark.parametrize(
    ("services", "owner"),
    [
        ([service("salt-minion", pid=99), service("Agent (EU)")], "Agent (EU)"),
        ([service(binpath=r"C:\tools\NSSM.EXE")], "salt-minion"),
        ([service(pid=99)], None),
        ([service("Schedule", binpath=r"C:\Windows\system32\svchost.exe -k netsvcs")], None),
    ],
)
def test_the_windows_service_is_the_one_that_the_minion_descends_from(monkeypatch, services, owner):
    manager = on_windows(monkeypatch, *services)
    assert (manager and manager.service.name) == owner


def test_a_windows_service_name_is_checked_without_regard_to_case(monkeypatch):
    assert on_windows(monkeypatch, service(), setting="SALT-MINION")
    with pytest.raises(ManagerError, match="names other, but this minion runs in salt-minion"):
        on_windows(monkeypatch, service(), setting="other")


@pytest.mark.parametrize(
    ("facts", "obstacle"),
    [({"start_type": "disabled"}, "is disabled"), ({"status": "stop_pending"}, "being stopped")],
)
def test_a_windows_service_that_would_not_come_back_is_an_obstacle(monkeypatch, facts, obstacle):
    assert obstacle in on_windows(monkeypatch, service(**facts)).obstacle()


@pytest.mark.parametrize(
    ("statuses", "commands"),
    [
        (["stopped"], ["start"]),
        (["stop_pending", "stop_pending", "stopped"], ["start"]),
        (["paused", "stop_pending", "stopped"], ["stop", "start"]),
    ],
)
def test_a_windows_service_is_started_only_once_it_has_stopped(monkeypatch, statuses, commands):
    left, ran = list(statuses), []

    def look_up(name):
        return service(status=left.pop(0) if left else "stopped")

    monkeypatch.setattr(windows, "_look_up", look_up)
    monkeypatch.setattr(windows, "run", lambda *command: ran.append((command, list(left))))
    windows.main("a & b")
    assert [command for command, _ in ran] == [("sc", verb, "a & b") for verb in commands]
    assert ran[-1][1] == []


@pytest.mark.parametrize(
    ("helper_lives", "later", "commands"),
    [(True, "start_pending", []), (False, "stopped", ["start"]), (True, "stopped", ["start"])],
)
def test_a_windows_service_is_started_by_the_errand_only_if_the_helper_does_not(
    monkeypatch, helper_lives, later, commands
):
    statuses, ran = iter(["stopped"]), []
    gone = ProcessId(os.getpid(), "earlier")
    errand = Errand(gone, ProcessId.current() if helper_lives else gone, "", 0.1)
    monkeypatch.setattr(windows, "_look_up", lambda _: service(status=next(statuses, later)))
    monkeypatch.setattr(windows, "run", lambda *command: ran.append(command[1]))
    windows.main("salt-minion", str(errand))
    assert ran == commands


def test_launchd_s_list_is_read():
    listing = "PID\tStatus\tLabel\n-\t78\tcom.apple.x\n412\t-9\tcom.saltstack.salt.minion\n"
    assert launchd.jobs_in(listing) == {"com.apple.x": None, "com.saltstack.salt.minion": 412}


@pytest.mark.parametrize(
    ("top", "workloads", "owner"), [(412, False, "salt"), (413, False, None), (412, True, None)]
)
def test_launchd_is_used_unless_it_would_kill_workloads(monkeypatch, top, workloads, owner):
    monkeypatch.setattr(launchd.psutil, "MACOS", True)
    monkeypatch.setattr(launchd, "run", lambda *_: "PID\tStatus\tLabel\n412\t0\tsalt\n")
    monkeypatch.setattr(launchd, "_has_workloads", lambda _: workloads)
    manager = launchd.Launchd.detect(Site(SimpleNamespace(top=lambda: process(top)), {}), False)
    assert (manager and manager.label) == owner


@pytest.mark.parametrize(
    ("status", "pids"),
    [
        ("salt_minion is running as pid 712.", [712]),
        ("salt_minion is running as pid 712 730.", [712, 730]),
        ("salt_minion is not running.", []),
    ],
)
def test_an_rc_script_s_status_is_read(status, pids):
    assert bsd_rc.pids_in(status) == pids
