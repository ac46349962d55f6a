"""A short-lived process that pings a master or signs in to it, and may then listen to it.

It prints a line of JSON for each. The watchdog stays small by leaving Salt's libraries to this.
"""

import contextlib
import json
import logging
import os
import time
from pathlib import Path
from typing import Any

from saltext_lifecycle.stock import instance, line, second_subscription, signin
from saltext_lifecycle.stock.answers import REACHABLE, Answer
from saltext_lifecycle.stock.instance import Instance

# A minion has this long to get to a publish that we have seen.
HEAR_WITHIN = 3.0
# More bytes than pulses account for in that time: a long publish is still on its way.
_STILL_RECEIVING = 8192


def main(records: str, master: str, how: str, listen_for: str) -> None:
    logging.disable(logging.CRITICAL)
    minion = instance.published(Path(records))
    if minion:
        opts = signin.minimal_opts(minion.profile.connection)
        answer = (signin.ask if how == "sign-in" else signin.ping)(opts, master)
        print(json.dumps(vars(answer)), flush=True)
        if answer.state in ("healthy", REACHABLE) and float(listen_for):
            # Whatever keeps us from hearing, it proves nothing about the minion.
            with contextlib.suppress(Exception):
                _listen(minion, signin.resolved(opts, master), answer, float(listen_for))
    os._exit(0)


def _listen(minion: Instance, opts: dict[str, Any], answer: Answer, seconds: float) -> None:
    port, key = line.ask(minion, "subscription", master=answer.master)
    address = {"host": opts["master_ip"].strip("[]"), "port": port or answer.publish_port}
    if second_subscription.sees_a_publish(opts, address["port"], key, seconds):
        before = line.ask(minion, "bytes_received", **address)
        time.sleep(HEAR_WITHIN)
        if line.ask(minion, "bytes_received", **address) - before < _STILL_RECEIVING:
            print(json.dumps([*address.values()]), flush=True)
