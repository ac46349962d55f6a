"""The Salt internals that a minion's features rest on, and what goes off without each.

`compatibility` looks for them. This file imports no Salt, so the helper and watchdog can use it.
"""

from collections.abc import Iterable

DAEMON = "daemon_object"
STARTUP_OPTIONS = "startup_options"
CONNECTIONS = "connections"
JOB_NAMES = "job_names"
JOB_FILES = "job_files"
JOB_QUEUE = "job_queue"
RETURN_EVENTS = "return_events"
EVENT_BUS = "event_bus"
PROCESS_TITLE = "process_title"
SETTING_TYPES = "setting_types"
SIGN_IN = "sign_in"
EXIT_MESSAGE = "exit_message"
SLOW_WORK = "slow_work"
PUBLISH_HANDLER = "publish_handler"
SUBSCRIBER = "subscriber"
STATE_RESULTS = "state_results"

NEEDED_BY_HOOK = frozenset({DAEMON, STARTUP_OPTIONS, CONNECTIONS})

_NO_HOOK = "The watchdog and the rejected-key exit are off, and restarts are slower."
_NO_DEAF = "The watchdog does not look for deafness."
# For each: what this extension cannot find, and what follows.
_LOSSES = {
    DAEMON: ("the running daemon", _NO_HOOK),
    STARTUP_OPTIONS: ("the options that it started with", f"Drift is not shown. {_NO_HOOK}"),
    CONNECTIONS: ("its connections to masters", _NO_HOOK),
    JOB_NAMES: (
        "the names of job processes",
        "New jobs are not held back for a restart, so a busy minion may not get to one.",
    ),
    JOB_FILES: (
        "the files of running jobs",
        "A restart does not wait for a state run under salt-call.",
    ),
    JOB_QUEUE: (
        "a job queue on disk",
        "A restart waits for a moment with no job, and drops one that arrives as it begins.",
    ),
    RETURN_EVENTS: (
        "the events that carry returns",
        "A return that meets a dropped link during a restart is not sent again.",
    ),
    EVENT_BUS: (
        "the commands of the local event bus",
        "A restart's outcome is sent over a connection of its own, and a refusal is not sent.",
    ),
    PROCESS_TITLE: (
        "the main process's title",
        "A second minion on the same config is not noticed.",
    ),
    SETTING_TYPES: ("its check of settings", "The preflight does not check each setting's type."),
    SIGN_IN: (
        "the steps of a sign-in",
        "Masters are not asked about the key, and a restart onto other connection settings "
        "is refused.",
    ),
    EXIT_MESSAGE: ("the log message of a rejection", "The rejected-key exit is off."),
    SLOW_WORK: (
        "the functions that may hold up its event loop",
        "The watchdog does not look for a freeze.",
    ),
    PUBLISH_HANDLER: ("the function that matches a publish", _NO_DEAF),
    SUBSCRIBER: ("its client for publishes", _NO_DEAF),
    STATE_RESULTS: ("the results of a state run", "A state run does not warn of a failed restart."),
}


def explain(lost: Iterable[str], salt_version: str) -> dict[str, str]:
    """A sentence for each name. Another version of this extension may have other names."""
    losses = {name: _LOSSES.get(name, (name, "")) for name in lost}
    return {
        name: f"In Salt {salt_version}, this extension cannot find {what}. {effect}".strip()
        for name, (what, effect) in losses.items()
    }
