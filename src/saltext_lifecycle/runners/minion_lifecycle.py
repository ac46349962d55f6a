"""Restart and survey a fleet, and make a reused minion id start clean.

A function that fails returns its reasons under ``errors``, and ``salt-run`` exits with 1.
"""

from typing import Any

from saltext_lifecycle.fleet import commands as fleet
from saltext_lifecycle.identity import commands, setup_check
from saltext_lifecycle.identity import diagnose as diagnosis
from saltext_lifecycle.stock import runner_edge

__opts__: dict[str, Any]
__context__: dict[str, Any]


def rolling_restart(
    target: Any = None,
    tgt_type: str = "glob",
    batch: Any = 1,
    canary: Any = 1,
    max_failures: Any = 0,
    only_stale: bool = False,
    version: Any = None,
    resume: bool = False,
    timeout: Any = None,
    answer_timeout: Any = 15,
    reason: Any = None,
    drain_timeout: Any = None,
    on_timeout: Any = None,
    preflight: bool = True,
    force: bool = False,
    test: bool = False,
    **unknown: Any,
) -> dict[str, Any]:
    """
    Restart minions a few at a time, in id order, and halt if one fails.

    A minion is done once a new process has answered a job. Progress goes to stderr. Ctrl-C cancels
    the restarts that have stopped nothing and sees the others through.

    CLI Example:

    .. code-block:: bash

        salt-run minion_lifecycle.rolling_restart 'web*' batch=10% only_stale=True

    target
        The minions, as for ``salt``.

    tgt_type
        ``glob``, ``pcre``, ``list``, ``grain``, ``grain_pcre``, ``pillar``, ``pillar_pcre``,
        ``pillar_exact``, ``ipcidr``, ``compound``, ``nodegroup`` or ``range``.

    batch
        How many restart at once: a count or a percentage. As one ends, the next begins.

    canary
        How many must be done before the window opens to ``batch``. If one of them is restarted
        and goes wrong, the run halts whatever ``max_failures`` is.

    max_failures
        How many failures to put up with: a count or a percentage.

    only_stale
        ``True`` skips minions that run the settings and versions on their disk.

    version
        The Salt version that each must come back with, such as ``3007`` or ``3007.16``.

    resume
        ``True`` skips the minions that an unfinished run over the same target has done.

    timeout
        Seconds for one minion's whole restart. By default a minion has as long as it reports that
        it waits for jobs, and may be silent for 300 s.

    answer_timeout
        Seconds after which a minion that has answered nothing counts as unreached.

    reason
        Text for each minion's history.

    drain_timeout
        Seconds that each minion waits for its running jobs. Default: the minion's setting.

    on_timeout
        ``abort`` or ``force``, for when jobs outlast that. Default: the minion's setting.

    preflight
        ``False`` restarts even a minion that would not start or connect.

    force
        ``True`` restarts a minion whose last five restarts look like a loop.

    test
        ``True`` has every minion make its checks, and restarts none.
    """
    return fleet.run(fleet.rolling_restart, dict(__opts__), __context__, locals())


def wait(
    target: Any = None,
    tgt_type: str = "glob",
    since: Any = None,
    version: Any = None,
    timeout: Any = None,
    answer_timeout: Any = 15,
    **unknown: Any,
) -> dict[str, Any]:
    """
    Return when the restarts that a state run asked for are over, and fail if one failed.

    A restart that has already ended is reported, and a minion that had none causes no delay.

    CLI Example:

    .. code-block:: bash

        salt 'web*' state.apply && salt-run minion_lifecycle.wait 'web*'

    target
        The minions, as for ``salt``.

    tgt_type
        As for ``rolling_restart``.

    since
        The state run's job id, or a duration such as ``10m``. Restarts that ended before then are
        ignored. By default those of the last hour count, unless cancelled or already shown by a
        later state run.

    version
        The Salt version that each minion must run, such as ``3007`` or ``3007.16``.

    timeout
        Seconds to wait in all. By default a minion has as long as it reports that it waits for
        jobs, and may be silent for 300 s.

    answer_timeout
        Seconds for a minion to answer, once an event has said that its restart failed.
    """
    return fleet.run(fleet.wait, dict(__opts__), __context__, locals())


def status(
    target: Any = "*",
    tgt_type: str = "glob",
    version: Any = None,
    strict: bool = False,
    answer_timeout: Any = 15,
    **unknown: Any,
) -> dict[str, Any]:
    """
    Show each minion's health, versions, drift and last restart, and who did not answer.

    It fails if a minion is silent, unhealthy or without this extension. It also warns if this
    master's config defeats the purge of reused ids.

    CLI Example:

    .. code-block:: bash

        salt-run minion_lifecycle.status 'web*'

    target
        The minions, as for ``salt``. Default: all.

    tgt_type
        As for ``rolling_restart``.

    version
        Also fail if a minion runs another Salt version than this.

    strict
        ``True`` also fails if a minion differs from its disk or has a restart pending.

    answer_timeout
        Seconds after which a minion that answered nothing is shown as silent. A minion that is
        still working on its status is given up to 200 seconds.
    """
    report = fleet.run(fleet.status, dict(__opts__), __context__, locals())
    return {**report, "warnings": setup_check.warnings(__opts__)}


def reconcile(test: bool = False, timeout: float = 3, grace: bool = False) -> dict[str, Any]:
    """
    Purge each id whose accepted key vanished or changed, then repair its new machine.

    The first run adopts the keys it finds. Running it again changes nothing.

    CLI Example:

    .. code-block:: bash

        salt-run minion_lifecycle.reconcile test=True

    test
        Only report what would be removed.

    timeout
        Seconds to wait for a purged id's machine to answer. If it does not, its repair is
        left to the engine or the next run.

    grace
        ``True`` gives a key that has just gone ten checks to come back, as the engine does.
        Use it when a schedule or a reactor runs this.
    """
    return runner_edge.outcome(
        __context__, lambda: commands.reconcile(dict(__opts__), test, timeout, grace)
    )


def purge(minion_id: str, test: bool = False, timeout: float = 3) -> dict[str, Any]:
    """
    Remove the grains, pillar and mine held for one id, and move its pushed files aside.

    Its keys and job history stay. ``preserve_minion_cache`` does not prevent this. If a machine
    answers to the id, it is asked to send its data again.

    CLI Example:

    .. code-block:: bash

        salt-run minion_lifecycle.purge web1

    minion_id
        One id, taken literally.

    test
        Only report what would be removed.

    timeout
        Seconds to wait for the id's machine to answer. With 0, the repair is left to the
        engine or the next ``reconcile``.
    """
    minion_id = runner_edge.as_typed(__opts__, "minion_id", minion_id)
    return runner_edge.outcome(
        __context__, lambda: commands.purge(dict(__opts__), minion_id, test, timeout)
    )


def replace(minion_id: str, fingerprint: str, test: bool = False) -> dict[str, Any]:
    """
    Purge an id, then accept its pending or denied key that has exactly this fingerprint.

    If no such key is waiting, nothing changes. If it is accepted already, that is a success.

    CLI Example:

    .. code-block:: bash

        salt-run minion_lifecycle.replace web1 "$FINGERPRINT"

    minion_id
        One id, taken literally.

    fingerprint
        The new key's, as ``salt-key -f`` or ``key.finger`` prints it.

    test
        Only report what would be removed and accepted.
    """
    minion_id = runner_edge.as_typed(__opts__, "minion_id", minion_id)
    return runner_edge.outcome(
        __context__, lambda: commands.replace(dict(__opts__), minion_id, fingerprint, test)
    )


def diagnose(minion_id: str, timeout: float = 60) -> dict[str, Any]:
    """
    Say what the master holds for an id, whether it is stale, and how many machines answer to it.

    It also searches the id's highstate for a bare ``require_in`` target that meets an
    ``exclude``, which crashes Salt and looks like a cache fault. It purges and applies nothing.

    CLI Example:

    .. code-block:: bash

        salt-run minion_lifecycle.diagnose web1

    minion_id
        One id, taken literally.

    timeout
        Seconds to wait for the highstate to render. With 0, the minion is not asked anything.
    """
    minion_id = runner_edge.as_typed(__opts__, "minion_id", minion_id)
    return runner_edge.outcome(
        __context__, lambda: diagnosis.diagnose(dict(__opts__), minion_id, timeout)
    )
