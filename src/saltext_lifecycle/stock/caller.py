"""Finding the running minion from one of its jobs, or from `salt-call`."""

import contextlib
import dataclasses
import multiprocessing
import os
import shlex
from collections.abc import Mapping
from typing import Any

from saltext_lifecycle import __version__, record_folders
from saltext_lifecycle.processes import ProcessId, wait_for
from saltext_lifecycle.stock import instance, internals, launcher, line, options, profile
from saltext_lifecycle.stock.instance import Instance

# Salt remembers its list of extensions for half a second, so a first attempt can miss us.
_LOAD_ATTEMPTS, _LOAD_WITHIN = 3, 1.5


def is_salt_call(opts: Mapping[str, Any]) -> bool:
    return str(opts.get("__cli")).startswith("salt-call")


def is_local_call(opts: Mapping[str, Any]) -> bool:
    """Plain `salt-call` sends its return to the master, as a published job does."""
    return is_salt_call(opts) and opts["file_client"] == "local"


def asker(opts: Mapping[str, Any]) -> ProcessId | None:
    """This process, if it ends with the job. An engine or a program using Salt's API does not."""
    name = multiprocessing.current_process().name
    is_job = name.startswith(("ProcessPayload(", "Schedule(", "ParallelState("))
    return ProcessId.current() if is_job or is_salt_call(opts) else None


def running_minion(opts: Mapping[str, Any]) -> Instance | None:
    """Loads the hook into a minion that started before the extension was installed."""
    folder = record_folders.minion_folder(opts)
    if found := instance.published(folder):
        return found
    if _is_inside(opts):
        described = profile.describe(options.starting_opts(opts), None, __version__)
    else:
        # The files tell where the minion is, but not what it started with.
        described = profile.describe(options.plain(dict(opts)), None, __version__)
        described = dataclasses.replace(described, digests={})
    if not (found := instance.find(described)):
        return None
    with contextlib.suppress(OSError):
        can_load = not internals.NEEDED_BY_HOOK.intersection(found.profile.lost)
        for _ in range(_LOAD_ATTEMPTS if can_load and found.profile.bus.is_tuned_in(1) else 0):
            found.profile.bus.load_beacon("key_health")
            if hooked := wait_for(lambda: instance.published(folder), _LOAD_WITHIN):
                return hooked
    return _as_its_job_sees_it(found.main, opts) if _is_inside(opts) else found


def stopped_minion(opts: Mapping[str, Any]) -> Instance | None:
    """The minion that ran last, now that none does."""
    if last := instance.last_published(record_folders.minion_folder(opts)):
        # Its process may live on as a keeper.
        return dataclasses.replace(last, main=ProcessId(last.main.pid, "ended"))
    parent = multiprocessing.parent_process()
    if parent and parent.pid and _is_inside(opts):
        return _as_its_job_sees_it(ProcessId.of(parent.pid) or ProcessId(parent.pid, "ended"), opts)
    return None


def _is_inside(opts: Mapping[str, Any]) -> bool:
    return str(opts.get("__cli")).startswith(("salt-minion", "salt-proxy"))


def _as_its_job_sees_it(main: ProcessId, jobs_opts: Mapping[str, Any]) -> Instance:
    opts, cwd = options.starting_opts(jobs_opts), os.environ.get("PWD", "/")
    described, cgroups = profile.describe(opts, None, __version__), ProcessId.current().cgroups()
    return Instance(
        main, described, launcher.own_command(cwd), cwd, cgroups, bool(opts.get("daemon"))
    )


def environment_of(minion: Instance | None) -> dict[str, str]:
    """It may hold secrets, so it is asked for and never saved."""
    with contextlib.suppress(line.NoAnswer):
        if minion:
            return dict(line.ask(minion, "environment"))
    return dict(os.environ)


def restart_command(value: Any) -> list[str]:
    """Salt documents a list, and also runs a string."""
    return [str(word) for word in value] if isinstance(value, list) else shlex.split(value or "")
