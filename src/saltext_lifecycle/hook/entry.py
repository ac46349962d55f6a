"""What runs when Salt starts a process of a minion."""

from saltext_lifecycle import store
from saltext_lifecycle.hook import loader
from saltext_lifecycle.identity import local_caches
from saltext_lifecycle.stock import job_process, options
from saltext_lifecycle.stock.main_process import MainProcess


def process_started() -> None:
    if job_process.in_job():
        loader.enter_job()
        _pass_the_gate()
    elif MainProcess.around_caller():
        try:
            local_caches.at_start(options.frozen_opts())
        finally:
            loader.install(late=False)


def _pass_the_gate() -> None:
    from saltext_lifecycle.restart import gate  # It comes with the hook, after the minion's start.

    folder = store.minion_folder(options.frozen_opts())
    if gate.is_closed(folder):
        gate.wait_at(folder, job_process.own_function(), *job_process.as_queued())
