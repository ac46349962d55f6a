"""The work that a minion is doing."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator
from pathlib import Path

import msgpack

from saltext_lifecycle.processes import ProcessId, multiprocessing_children
from saltext_lifecycle.stock import job_process
from saltext_lifecycle.stock.instance import Instance
from saltext_lifecycle.stock.pidfiles import writer_of

POLL = "saltutil.find_job"


@dataclasses.dataclass(frozen=True)
class Job:
    process: ProcessId
    function: str
    jid: str
    has_returner: bool = False

    def __str__(self) -> str:
        return f"{self.function or 'a job'} (jid {self.jid or 'unknown'}, pid {self.process.pid})"


def of_this_process() -> list[Job]:
    """Called in the main process, which alone knows them all."""
    workers = multiprocessing_children()
    if threads := list(filter(job_process.is_job, threading.enumerate())):
        workers |= dict.fromkeys(threads, ProcessId.current())
    return [
        Job(process, *job_process.describe(worker))
        for worker, process in workers.items()
        if job_process.is_job(worker)
    ]


def registered(cachedir: str) -> Iterator[tuple[Job, bool]]:
    """Each job in Salt's `proc` folder, and whether `salt-call` runs it.

    A job leaves that folder before its return is sent, so absence proves nothing.
    """
    for path in Path(cachedir, job_process.FILES).glob("*"):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            entry = msgpack.unpackb(
                path.read_bytes(), strict_map_key=False, unicode_errors="replace"
            )
            if process := writer_of(path, entry["pid"]):
                yield Job(process, str(entry["fun"]), path.name), entry.get("tgt") == "salt-call"


def possible_jobs(instance: Instance) -> Iterator[tuple[Job, bool]]:
    """Each fork that is no engine, and whether its title proves it a job. Titles can be cut."""
    for fork in instance.forks():
        title = fork.title()
        if "Engine(" not in title:
            jid = title.partition("jid=")[2].partition(")")[0]
            yield (
                Job(fork, "", jid),
                job_process.PUBLISHED in title or job_process.SCHEDULED in title,
            )
