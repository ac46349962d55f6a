"""
Restart the minion after the state run that asks for it.

These states can stand anywhere in a run. Later states still run, and the whole return arrives.

.. code-block:: yaml

    restart-minion:
      minion_lifecycle.restarted:
        - onchanges:
          - file: /etc/salt/minion.d/site.conf
"""

import logging
from typing import Any

import saltext_lifecycle

saltext_lifecycle.use_installed_code()

from saltext_lifecycle.errors import LifecycleError
from saltext_lifecycle.restart import refusals, request, staleness, status
from saltext_lifecycle.stock import state_run

__opts__: dict[str, Any]
__low__: dict[str, Any]
__lowstate__: list[dict[str, Any]]

log = logging.getLogger(__name__)


def _result(name: str, result: bool | None, comment: str, **more: Any) -> dict[str, Any]:
    return {"name": name, "result": result, "comment": comment, "changes": {}, **more}


def _restart(name: str, low: dict[str, Any], if_stale: bool, wanted: bool = True) -> dict[str, Any]:
    test, arguments = bool(__opts__["test"]), state_run.own_arguments(low)
    reason = arguments.get("reason") or f"state {name!s:.200}"
    changes: dict[str, Any] = {}
    try:
        with refusals.recorded(__opts__, reason, test):
            asked = request.Request.parse({**arguments, "reason": reason, "test": test})
            if not wanted:
                return _result(name, True, "No watched state has changed.")
            if if_stale:
                changes["differences"], why_not = staleness.differences(__opts__)
                if not changes["differences"]:
                    return _result(name, True, why_not)
        answer = request.submit(__opts__, asked)
    except LifecycleError as error:
        return _result(name, False, str(error))
    changes["restart"] = answer["restart_id"] or "would be requested"
    warnings = {"warnings": answer["warnings"]} if answer["warnings"] else {}
    return _result(name, None if test else True, answer["comment"], changes=changes, **warnings)


def restarted(name: str, **kwargs: Any) -> dict[str, Any]:
    """
    Restart the minion once this run has ended and the master has its return.

    With ``onchanges``, ``watch`` or ``listen``, or their ``_in`` forms, it restarts only on
    changes. With none, it restarts in every run. A refusal fails the state.

    It takes ``reason``, ``splay``, ``drain_timeout``, ``on_timeout``, ``preflight`` and
    ``force``, as the ``minion_lifecycle.restart`` function does.
    """
    # With a fixed signature, Salt would answer a misspelt argument by ending the whole run.
    wanted = not state_run.waits_for_mod_watch(__low__, __lowstate__)
    return _restart(name, kwargs, if_stale=False, wanted=wanted)


def current(name: str, **kwargs: Any) -> dict[str, Any]:
    """
    Restart only if the running minion differs from the disk: in its effective settings, its Salt
    version or its version of this extension.

    Comments, spacing and Salt's own ``_schedule.conf`` are not differences. The changes name the
    settings that differ, and never their values. Unlike ``onchanges``, it tries again in each run
    until the minion is current. Put it after the states that change the config.

    It takes the same arguments as ``restarted``.
    """
    return _restart(name, kwargs, if_stale=True)


def mod_watch(name: str, **low: Any) -> dict[str, Any]:
    """
    Restart because a watched state changed. Salt calls this; do not name it in an SLS file.
    """
    return _restart(name, low, if_stale=low.get("sfun") == "current")


def mod_init(low: dict[str, Any]) -> bool:
    """
    Warn, once, that the last restart failed. Salt calls this; do not name it in an SLS file.
    """
    try:
        warning = status.unseen_failure(__opts__, mark_seen=not __opts__["test"])
    except LifecycleError as error:
        warning = str(error)
    if warning:
        log.warning("minion_lifecycle: %s", warning)
        state_run.add_warning(low, warning)
    return True
