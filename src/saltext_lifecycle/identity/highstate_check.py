"""On a minion: the fault in a highstate that looks like a stale cache."""

from collections.abc import Mapping
from typing import Any

from saltext_lifecycle.errors import LifecycleError
from saltext_lifecycle.stock import requisites


def faults(high: Any) -> list[dict[str, Any]]:
    """Rendered states and their errors hold pillar data, so only the faults are returned."""
    if not isinstance(high, Mapping):
        raise LifecycleError("Salt did not render it. state.show_highstate says why.")
    return [
        {
            "sls": bare.sls,
            "state": bare.state_id,
            "requisite": bare.requisite,
            "target": bare.target,
            "exclude": requisites.excludes(high),
            "fix": f"Write the target as `- {bare.meant[0]}: {bare.meant[1]}`."
            if bare.meant
            else "No state has that ID or name. Remove the target, or write the one that was "
            "meant as `- <module>: <state ID>`.",
        }
        for bare in requisites.crashing_targets(high)
    ]
