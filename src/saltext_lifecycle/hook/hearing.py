"""The pulses that this main process has heard."""

import contextlib
from typing import Any

from saltext_lifecycle import settings
from saltext_lifecycle.errors import BadInput
from saltext_lifecycle.stock import connections

# For each master: the pulse's id, which lists the keys that it names, and its interval.
latest: dict[str, tuple[str, float]] = {}


def note_pulse(target: Any) -> None:
    pulse, _, interval = str(target).partition(" ")
    with contextlib.suppress(BadInput):
        latest[connections.publishing_master()] = pulse, settings.interval("interval", interval)
