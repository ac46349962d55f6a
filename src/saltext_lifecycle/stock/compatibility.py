"""The compatibility check: which of the `internals` does the installed Salt lack?

Whatever can be tried with no side effect is tried. The rest is looked for in Salt's compiled code,
since a trial would sign in, start a job or end the process.
"""

import contextlib
import functools
import importlib.machinery
import os
from collections.abc import Callable, Iterator
from types import CodeType

import salt._logging
import salt.config
import salt.transport.frame

from saltext_lifecycle.stock import bus, fatal, internals, job_process, stacks
from saltext_lifecycle.stock.connections import SIGN_IN_UNDER_WAY
from saltext_lifecycle.stock.names import KEEPALIVE_CHILD, MAIN_TITLE


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@functools.cache
def _code_in(file: str) -> list[CodeType]:
    """A Salt file's functions and classes. Importing it would slow a minion's start."""
    path = os.path.join(os.path.dirname(salt.__file__), file)
    module = importlib.machinery.SourceFileLoader("salt", path).get_code("salt")
    assert module
    return list(_nested(module))


def _words_of(code: CodeType) -> Iterator[str]:
    for each in _nested(code):
        yield from (*each.co_names, *each.co_varnames, *each.co_cellvars)
        for constant in each.co_consts:
            for text in constant if isinstance(constant, tuple) else (constant,):
                if isinstance(text, str) and not text.startswith("\n"):  # As a docstring does.
                    yield text


@functools.cache
def _words_in(file: str, scope: str) -> list[set[str]]:
    return [set(_words_of(code)) for code in _code_in(file) if code.co_name == scope]


def _is_among(word: str, found: set[str]) -> bool:
    """A name must match whole, or a log message that mentions it would count."""
    return word in found if word.isidentifier() else any(word in each for each in found)


def _uses(file: str, scope: str, *words: str) -> bool:
    """Whether the file has a function or class of that name, which uses all of these words."""
    return any(all(_is_among(word, found) for word in words) for found in _words_in(file, scope))


def _minion_uses(*words: str) -> bool:
    return _uses("minion.py", "Minion", *words)


def bus_needs_token() -> bool:
    with contextlib.suppress(OSError):
        return _minion_uses(bus.TOKEN_KEY)
    return False


def _has_daemon() -> bool:
    has_names = _uses("scripts.py", "salt_minion", KEEPALIVE_CHILD)
    return has_names and _uses("cli/daemons.py", "Minion", "start", "minion", "config")


def _has_connections() -> bool:
    manager = ("minions", "io_loop", "jid_queue", "process_manager")
    minion = ("connected", "req_channel", "pub_channel", "tok", "beacons_leader")
    auth = ("creds_map", "creds", "crypticle", "authenticated")
    return (
        _uses("minion.py", "MinionManager", *manager)
        and _minion_uses(*minion)
        and any(_uses("crypt.py", "AsyncAuth", *auth, each) for each in SIGN_IN_UNDER_WAY)
    )


def _has_event_bus() -> bool:
    frame = salt.transport.frame.frame_msg_ipc(b"tag\n\ndata", raw_body=True)
    is_understood = list(bus.Frames().feed(frame)) == [("tag", b"data")]
    return (
        is_understood
        and _minion_uses(bus.SCHEDULER, bus.NEXT_FIRE_TIME, bus.TO_MASTER)
        and _uses("utils/schedule.py", "Schedule", bus.NEXT_FIRE_TIME_ANSWER)
    )


def _has_exit_message() -> bool:
    return _uses("crypt.py", fatal.SIGN_IN_HANDLER, fatal.WILL_EXIT, fatal.HAS_REJECTED) and _uses(
        "crypt.py", fatal.WRONG_FINGER_HANDLER, "critical"
    )


def _has_subscriber() -> bool:
    has_factory = _uses("transport/base.py", "publish_client")
    return has_factory and _uses("transport/zeromq.py", "PublishClient", "_decode_messages")


_TRIALS: dict[str, Callable[[], object]] = {
    internals.DAEMON: _has_daemon,
    internals.STARTUP_OPTIONS: lambda: salt._logging.get_logging_options_dict,
    internals.CONNECTIONS: _has_connections,
    internals.JOB_NAMES: lambda: (
        _minion_uses(job_process.PUBLISHED)
        and _uses("utils/schedule.py", "Schedule", job_process.SCHEDULED)
    ),
    internals.JOB_FILES: lambda: _uses("minion.py", "get_proc_dir", job_process.FILES),
    internals.JOB_QUEUE: lambda: _uses("utils/state.py", "job_queue_dir"),
    internals.RETURN_EVENTS: lambda: _minion_uses(bus.REQUEST.rstrip("/")),
    internals.EVENT_BUS: _has_event_bus,
    internals.PROCESS_TITLE: lambda: _minion_uses(MAIN_TITLE),
    internals.SETTING_TYPES: lambda: (
        salt.config.VALID_OPTS and salt.config._validate_opts({"master_port": 1})
    ),
    internals.SIGN_IN: lambda: _uses(
        "crypt.py",
        "AsyncAuth",
        *("__singleton_init__", "mpub", "minion_sign_in_payload", fatal.SIGN_IN_HANDLER),
        *("get_keys", "rsa_path"),
    ),
    internals.EXIT_MESSAGE: _has_exit_message,
    internals.SLOW_WORK: lambda: all(_uses(*place) for place in stacks.PATIENT_FUNCTIONS),
    internals.PUBLISH_HANDLER: lambda: _uses("minion.py", "_target_load", "self", "tgt_type"),
    internals.SUBSCRIBER: _has_subscriber,
    internals.STATE_RESULTS: lambda: _uses("state.py", "call_chunk", "running"),
}


def _passes(trial: Callable[[], object]) -> bool:
    with contextlib.suppress(Exception):
        return bool(trial())
    return False


@functools.cache
def lost() -> tuple[str, ...]:
    found = tuple(name for name, trial in _TRIALS.items() if not _passes(trial))
    _code_in.cache_clear()
    return found
