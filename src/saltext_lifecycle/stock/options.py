"""The config that the Salt in this process started with."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import salt._logging

_SCALARS = (str, int, float)


def frozen_opts() -> Mapping[str, Any]:
    """The copy of the config that Salt freezes for logging, if it still does. Forks inherit it.

    On 3008, later changes to the daemon's own config show through.
    """
    return getattr(salt._logging, "get_logging_options_dict", dict)() or {}


def starting_opts(otherwise: Mapping[str, Any] | None = None) -> dict[str, Any]:
    return dict(plain(frozen_opts() or otherwise))


def plain(value: Any) -> Any:
    if value is None or isinstance(value, _SCALARS):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, Set):
        return sorted(map(repr, value))
    if isinstance(value, Sequence):
        return [plain(item) for item in value]
    return repr(value)
