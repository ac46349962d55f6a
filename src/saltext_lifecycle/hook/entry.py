"""What runs when Salt starts a process of a minion."""

from collections.abc import Mapping
from typing import Any

from saltext_lifecycle import privileges, record_folders
from saltext_lifecycle.hook import loader
from saltext_lifecycle.identity import local_caches
from saltext_lifecycle.stock import job_process, options
from saltext_lifecycle.stock.main_process import MainProcess


def process_started() -> None:
    if not (opts := options.frozen_opts()):
        return  # The compatibility check reports this.
    if job_process.in_job():
        loader.enter_job()
        _pass_the_gate()
    elif MainProcess.around_caller():
        try:
            _tidy_up(opts)
        finally:
            loader.install(late=False)


def _tidy_up(opts: Mapping[str, Any]) -> None:
    """Runs before grains load, and before Salt checks whether a minion is running already."""
    if not local_caches.other_minion_pid(opts):
        local_caches.at_start(opts)
        with privileges.as_owner_of(opts["cachedir"]):
            record_folders.leave_read_only_pki(opts)


def _pass_the_gate() -> None:
    from saltext_lifecycle.restart import gate  # It comes with the hook, after the minion's start.

    folder = record_folders.minion_folder(options.frozen_opts())
    if gate.is_closed(folder):
        gate.wait_at(folder, job_process.own_function(), *job_process.as_queued())
