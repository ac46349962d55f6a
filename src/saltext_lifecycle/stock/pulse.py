"""The pulse: a publish that targets nobody, so that it starts no job and leaves no trace.

Its target type is ours. Salt hands the target to our matcher, which notes it and says no.
"""

import asyncio
import inspect
from typing import Any

import salt.channel.server
import salt.utils.channel
import salt.utils.jid

TARGET_TYPE = "minion_lifecycle"


class Publisher:
    """Goes straight to the master's publish channels, past the job cache and the event bus."""

    def __init__(self, opts: dict[str, Any]) -> None:
        self._opts, self._loop = opts, asyncio.new_event_loop()
        self._channels: list[Any] = []

    def publish(self, target: str) -> None:
        load: dict[str, Any] = {"tgt_type": TARGET_TYPE, "tgt": target}
        load |= {"fun": "test.true", "ret": "", "jid": salt.utils.jid.gen_jid(self._opts)}
        # A syndic drops a publish that bears its own `master_id`, which is 1 unless it is set.
        load["master_id"] = 1
        if not self._channels:
            asyncio.set_event_loop(self._loop)
            factory = salt.channel.server.PubServerChannel.factory
            transports = salt.utils.channel.iter_transport_opts(self._opts)
            self._channels = [factory(opts) for _, opts in transports]
        for channel in self._channels:
            if inspect.isawaitable(sending := channel.publish({**load, "arg": []})):
                self._loop.run_until_complete(sending)
