"""
Restart this minion without losing a job's return, and see how it is doing.

Every function works through ``salt`` and through ``salt-call``, ``--local`` included.
"""

from typing import Any

import saltext_lifecycle

saltext_lifecycle.use_installed_code()

from saltext_lifecycle.health import explain
from saltext_lifecycle.identity import highstate_check, local_caches
from saltext_lifecycle.identity import seal as sealing
from saltext_lifecycle.restart import controls, refusals, request
from saltext_lifecycle.restart import status as looking
from saltext_lifecycle.restart.situation import Situation
from saltext_lifecycle.stock.edge import salt_errors

__opts__: dict[str, Any]
__context__: dict[str, Any]
__salt__: dict[str, Any]


def restart(
    reason: Any = None,
    splay: Any = None,
    drain_timeout: Any = None,
    on_timeout: Any = None,
    preflight: Any = True,
    force: Any = False,
    test: Any = False,
) -> dict[str, Any]:
    """
    Check that a new minion would work, schedule the restart, and return at once.

    The minion stops only after this job's return has reached the master and other jobs have
    ended. A request made while a restart is pending joins it. A refusal is an error, and leaves
    the minion running.

    CLI Example:

    .. code-block:: bash

        salt '*' minion_lifecycle.restart reason='new grains' splay=60

    reason
        Text for the history and the event, up to 500 characters.

    splay
        First wait a random time, up to this many seconds.

    drain_timeout
        Seconds to wait for other jobs, counted from the end of this one. Default: 900.

    on_timeout
        ``abort`` (the default) gives up when jobs outlast that. ``force`` ends them and restarts.

    preflight
        ``False`` restarts even if the new minion would not start or connect.

    force
        ``True`` restarts although the last five restarts look like a loop.

    test
        ``True`` makes every check and says what would happen.
    """
    arguments = dict(locals())
    with salt_errors():
        with refusals.recorded(__opts__, reason, test):
            asked = request.Request.parse(arguments)
        return request.submit(__opts__, asked)


def preflight() -> dict[str, Any]:
    """
    Would the installed Salt start on the config on disk, and reach its master with the key on disk?

    The retcode is non-zero if not. Each problem names a file, a line and a remedy.

    CLI Example:

    .. code-block:: bash

        salt '*' minion_lifecycle.preflight
    """
    with salt_errors():
        return looking.preflight(__opts__)


def status() -> dict[str, Any]:
    """
    Say in plain words whether the minion takes jobs, and if not, why. Needs no master.

    It also shows the minion's manager, its running and installed versions, how the disk differs
    from it, and its pending and last restart. The retcode is 0 for a healthy minion, 1 if it
    takes jobs but has lost some of its masters or could not start again, and 2 if it is cut off or
    not running.

    CLI Example:

    .. code-block:: bash

        salt-call --local --retcode-passthrough minion_lifecycle.status
    """
    with salt_errors():
        situation = Situation.of(__opts__, despite_bad_settings=True)
        report, on_disk = looking.status(__opts__, situation)
        health, __context__["retcode"] = explain.health(__opts__, situation.minion, on_disk)
        return health | report


def key_status() -> dict[str, Any]:
    """
    Ask each master now what it thinks of this minion's key. The retcode is as for ``status``.

    A master that has deleted the key lists it as pending again.

    CLI Example:

    .. code-block:: bash

        salt-call --local minion_lifecycle.key_status
    """
    with salt_errors():
        answers, __context__["retcode"] = explain.key_status(__opts__)
        return answers


def history(limit: Any = 10) -> list[dict[str, Any] | None]:
    """
    List restarts, newest first. The last 50 are kept.

    A failed restart shows the end of the minion's log only to ``salt-call --local``.

    CLI Example:

    .. code-block:: bash

        salt '*' minion_lifecycle.history limit=3

    limit
        How many to list.
    """
    with salt_errors():
        return looking.history(__opts__, limit)


def cancel() -> dict[str, Any]:
    """
    Drop the pending restart. That is an error once it has stopped the minion.

    CLI Example:

    .. code-block:: bash

        salt '*' minion_lifecycle.cancel
    """
    with salt_errors():
        return controls.cancel(__opts__)


def hold(duration: Any = "1h", reason: Any = None) -> dict[str, Any]:
    """
    Refuse every restart for a time, and cancel a pending one. A new hold replaces the old.

    CLI Example:

    .. code-block:: bash

        salt 'db*' minion_lifecycle.hold 4h reason='schema migration'

    duration
        When the hold expires: seconds, or a duration such as ``30m``, ``4h`` or ``2d``.
        At most 30 days.

    reason
        Text that each refusal repeats, up to 500 characters.
    """
    with salt_errors():
        return controls.hold(__opts__, duration, reason)


def release() -> dict[str, Any]:
    """
    End the hold.

    CLI Example:

    .. code-block:: bash

        salt 'db*' minion_lifecycle.release
    """
    with salt_errors():
        return controls.release(__opts__)


def purge_cache(test: Any = False) -> dict[str, Any]:
    """
    Drop the caches that Salt can rebuild: grains, pillar, states, fetched files and job returns.

    Keys, config, schedules and data stay, as do the queued jobs of a running minion.

    CLI Example:

    .. code-block:: bash

        salt 'web1' minion_lifecycle.purge_cache

    test
        Only list what would be removed.
    """
    with salt_errors():
        return local_caches.purge(__opts__, test)


def check_highstate() -> list[dict[str, Any]]:
    """
    List each bare ``require_in`` target that meets an ``exclude``, which crashes a state run.

    The highstate is rendered, but not applied or returned. The ``diagnose`` runner calls this.

    CLI Example:

    .. code-block:: bash

        salt 'web1' minion_lifecycle.check_highstate
    """
    with salt_errors():
        return highstate_check.faults(__salt__["state.show_highstate"]())


def seal(confirm: Any = False, test: Any = False) -> dict[str, Any]:
    """
    Prepare this machine for imaging: delete its key, generated id, caches and restart records.

    The master's public key, the config and the grains file stay. Stop the minion first.

    CLI Example:

    .. code-block:: bash

        salt-call --local minion_lifecycle.seal confirm=True

    confirm
        Nothing is deleted unless this is True.

    test
        Only list what would be removed. This needs no confirmation.
    """
    with salt_errors():
        return sealing.seal(__opts__, confirm, test)
