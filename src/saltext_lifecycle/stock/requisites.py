"""The requisites that crash `State.requisite_in` when a run also holds an `exclude`."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import salt.version

_RESOLVED_EARLY = {"require_in", "watch_in", "onfail_in", "onchanges_in", "prereq_in"}
_RESOLVED_EARLY |= {"use", "use_in"}
_FIXED_IN = (3008, 7)


class BareTarget(NamedTuple):
    sls: str
    state_id: str
    requisite: str
    target: Any
    #: The (module, state id) whose name is the target, if there is one.
    meant: tuple[str, str] | None


def excludes(high: Mapping[str, Any]) -> list[Any]:
    return list(high.get("__exclude__") or ())


def _arguments(high: Mapping[str, Any]) -> Iterator[tuple[str, str, str, str, Any]]:
    for states in (high, *high.get("__extend__", ())):
        for state_id, body in states.items():
            if isinstance(body, Mapping):
                for module, arguments in body.items():
                    for argument in arguments if isinstance(arguments, list) else ():
                        if isinstance(argument, Mapping) and argument:
                            name, value = next(iter(argument.items()))
                            yield body.get("__sls__", ""), state_id, module, name, value


def crashing_targets(high: Mapping[str, Any]) -> list[BareTarget]:
    """Salt looks for a bare target that is no state ID in every state, and in the excludes too."""
    if not excludes(high) or salt.version.__version_info__ >= _FIXED_IN:
        return []
    requisites = _RESOLVED_EARLY | (
        {"prereq"} if salt.version.__version_info__[0] < 3008 else set()
    )
    arguments = list(_arguments(high))
    by_name = {
        str(value): (module, state_id)
        for _, state_id, module, name, value in arguments
        if name == "name"
    }
    return [
        BareTarget(sls, state_id, name, target, by_name.get(str(target)))
        for sls, state_id, _, name, targets in arguments
        if name in requisites and isinstance(targets, list)
        for target in targets
        if not isinstance(target, Mapping | list) and target not in high
    ]
