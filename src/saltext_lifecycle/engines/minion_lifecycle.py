"""Keep a reused minion id from the former machine's data, purge that data, and send the pulse.

.. code-block:: yaml

    engines:
      - minion_lifecycle
"""

import logging
from typing import Any

from saltext_lifecycle import duties
from saltext_lifecycle.health import pulse
from saltext_lifecycle.identity import guard, upkeep
from saltext_lifecycle.identity.publish_hold import PublishHold
from saltext_lifecycle.stock import master_bus

__opts__: dict[str, Any]

log = logging.getLogger(__name__)


def __virtual__() -> bool | tuple[bool, str]:
    if __opts__.get("__role") != "master":
        return False, "This engine runs on a master."
    try:
        guard.install()
    except Exception:
        log.exception("minion_lifecycle: the cache driver is not in place; the engine goes on")
    return True


def start() -> None:
    """Run until the master stops. It takes no arguments."""
    opts = dict(__opts__)
    hold = PublishHold(opts)
    every = [*upkeep.duties(opts, hold), pulse.duty(opts, hold)]
    duties.serve(every, lambda: master_bus.events(opts))
