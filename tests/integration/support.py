"""What the restart tests share."""

import contextlib
import os
import shutil

import psutil

from lab import work
from lab.daemon import write
from lab.minion import HAS_SESSIONS, SystemdMinion
from lab.waiting import throughout, until
from saltext_lifecycle import store
from saltext_lifecycle.restart import record

ENGINE = """
import pathlib, signal, sys, time

def start():
    root = pathlib.Path(__opts__["root_dir"])
    def on_term(*_):
        (root / "engine-terminated").touch()
        if not (root / "engine-is-stubborn").exists():
            sys.exit(0)
    signal.signal(signal.SIGTERM, on_term)
    (root / "engine-started").touch()
    while True:
        time.sleep(1)
"""


def with_engine(minion):
    write(minion.root / "engines/probe.py", ENGINE)
    config = {"engines": ["probe"], "engines_dirs": [minion.path_to(minion.root / "engines")]}
    minion.configure(config, "engine.conf")
    return minion


def journal(minion):
    """An outcome's event is sent while its record is being written, so this waits for that."""
    if (lock := minion.records() / "lock").exists():
        with store.locked(lock):
            pass
    return record.read(minion.records())


def as_written(minion):
    """Seen from outside a container its helper looks dead, and `journal` would record that."""
    return store.read(record.path_in(minion.records()), record.Journal) or record.Journal()


def awaited(minion, text):
    """Wait until the pending restart says that it waits for this."""

    def says_so():
        pending = as_written(minion).pending
        return pending and any(text in each for each in pending.waiting_for)

    until(says_so, f"the restart to wait for {text}")


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def mains(minion):
    """Processes that run an event loop. A fork that has not yet renamed itself is not one."""
    found = [p for p in minion.processes() if p.info["cmdline"][-1].endswith("ProcessManager")]
    with contextlib.suppress(psutil.NoSuchProcess):
        tops = [process for process in found if process.parent() not in found]
        # A fork whose parent was killed has one thread.
        return [each for each in tops if each.num_threads() > 1 or each == minion.main()]
    return mains(minion)


def assert_stays(minion, main, seconds=1):
    throughout(lambda: is_running(main) and minion.main() == main, "the same minion", seconds)


def assert_replaced(minion, old):
    """Exactly one minion, a new one, takes jobs, and no helper is left."""
    assert minion.master.call(minion, "test.ping") is True
    assert minion.main() != old
    assert mains(minion) == [minion.main()]
    until(lambda: not any("__main__.py helper" in each for each in minion.titles()), "the helper")


def assert_hook_stopped_it(minion, restart_id=""):
    # The oldest releases obey systemd's SIGTERM at once, and can be gone before the hook is asked.
    if HAS_SESSIONS or not isinstance(minion, SystemdMinion):
        assert f"stopping for restart {restart_id}" in minion.log()


def restart_around_a_job(minion):
    """A restart that must wait for a job, and end with a new minion. Returns its outcome."""
    old, job = minion.main(), work.Chore(minion).publish()
    restart_id = work.ask_for_restart(minion)
    awaited(minion, job.jid)
    job.finish()
    outcome = work.outcome(minion, restart_id)
    assert (outcome["state"], outcome["warnings"]) == ("done", []), outcome
    assert job.result() == "finished"
    assert_replaced(minion, old)
    return outcome


def detected(minion):
    return minion.master.call(minion, "minion_lifecycle.status")["manager"]


def apply_sls(minion, sls, **kwargs):
    """The whole return, and each state's result by its id."""
    write(minion.master.states / f"{minion.id}.sls", sls)
    returned = minion.master.job(minion, "state.apply", minion.id, **kwargs)
    assert isinstance(returned["return"], dict), returned["return"]
    return returned, {each["__id__"]: each for each in returned["return"].values()}


def wrap_systemd_run(minion, first):
    """Have this shell code run before each of the minion's calls of systemd-run."""
    script = f'#!/bin/sh\n{first}\nexec {shutil.which("systemd-run")} "$@"\n'
    write(minion.root / "bin/systemd-run", script).chmod(0o755)
    minion.environment["PATH"] = f"{minion.root}/bin:{os.environ['PATH']}"
