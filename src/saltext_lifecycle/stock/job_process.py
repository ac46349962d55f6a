"""The process or thread in which Salt runs one job."""

import multiprocessing
import os
import time
from typing import Any

PUBLISHED, SCHEDULED = "ProcessPayload(", "Schedule("
FILES = "proc"  # In the cache folder.


def is_job(worker: Any) -> bool:
    return bool(worker.name.startswith((PUBLISHED, SCHEDULED)))


def in_job() -> bool:
    return is_job(multiprocessing.current_process())


def _arguments(worker: Any) -> tuple[Any, ...]:
    """(minion, opts, publish, ...), or for a scheduled job (flag, function, entry, jid)."""
    saved = getattr(worker, "_kwargs_for_getstate", {}).get("args")
    return tuple(saved or getattr(worker, "_args", ()))


def describe(worker: Any) -> tuple[str, str, bool]:
    """The job's function, its id, and whether a returner follows its return to the master."""
    jid = worker.name.rpartition("jid=")[2].rstrip(")")
    arguments = _arguments(worker)
    if len(arguments) < 3:
        return "", jid, False
    if worker.name.startswith(SCHEDULED):
        return str(arguments[1]), jid, True
    _, opts, publish, *_ = arguments
    return str(publish["fun"]), jid, bool(publish.get("ret") or opts.get("return"))


def own_function() -> str:
    return describe(multiprocessing.current_process())[0]


def as_queued() -> tuple[str, bytes]:
    """The file that would make a minion run this job later, through Salt's own job queue.

    A scheduled job has no content, and a Salt without that queue gives no path.
    """
    # A job has these already. At the top, they would pull in most of Salt ahead of its turn.
    import salt.payload
    import salt.utils.state

    worker = multiprocessing.current_process()
    if not worker.name.startswith(PUBLISHED):
        return "", b""
    _, opts, publish, *_ = _arguments(worker)
    queue = getattr(salt.utils.state, "job_queue_dir", None)
    name = f"queued_{time.time_ns() // 1000}_{describe(worker)[1]}.p"
    return os.path.join(queue(opts), name) if queue else "", salt.payload.dumps(publish)
