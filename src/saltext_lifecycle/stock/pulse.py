"""The pulse: a publish that targets nobody, so that it starts no job and leaves no trace.

Its target type is ours. Salt hands the target to our matcher, which notes it and says no.
"""

import asyncio
import fnmatch
import importlib
import inspect
import os
from collections.abc import Mapping
from typing import Any

import salt.channel.client
import salt.channel.server
import salt.utils.channel
import salt.utils.jid
import salt.version

from saltext_lifecycle.stock.network import publish_port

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


def _id_if_meant_for(minion_id: str, load: Any) -> str | None:
    """How the minion would remember this publish, if we can tell that it must notice it."""
    kind, target = load.get("tgt_type", "glob"), load.get("tgt")
    if kind == TARGET_TYPE:
        return str(target).partition(" ")[0]
    by_glob = kind == "glob" and isinstance(target, str) and fnmatch.fnmatch(minion_id, target)
    by_list = kind == "list" and isinstance(target, list) and minion_id in target
    return str(load.get("jid")) if by_glob or by_list else None


def witness(opts: Mapping[str, Any], seconds: float) -> dict[str, Any] | None:
    """Subscribe beside the minion, and return the first publish that it must notice too."""
    # 3006 has a Tornado of its own, and calls back a plain function.
    is_3006 = salt.version.__version_info__[0] < 3007
    ioloop = importlib.import_module(f"{'salt.ext.' if is_3006 else ''}tornado.ioloop")
    loop = ioloop.IOLoop.current()
    seen: list[str] = []

    def on_publish(payload: Any) -> None:
        if publish := _id_if_meant_for(opts["id"], payload["load"]):
            seen.append(publish)
            loop.stop()

    async def on_publish_awaited(payload: Any) -> None:
        on_publish(payload)

    # With no `sock_dir`, the channel cannot tell the real minion that "it" has connected.
    alone = {**opts, "sock_dir": os.devnull, "auth_events": False, "rejected_retry": True}
    channel = salt.channel.client.AsyncPubChannel.factory(alone, io_loop=loop)
    # Should the key be revoked at this moment, Salt would go on signing in for ever.
    loop.run_sync(channel.connect, timeout=2 * float(opts["auth_timeout"] or 5))
    loop.add_callback(channel.on_recv, on_publish if is_3006 else on_publish_awaited)
    loop.call_later(seconds, loop.stop)
    loop.start()
    address = [opts["master_ip"].strip("[]"), publish_port(opts, channel.auth.creds)]
    return {"id": seen[0], "address": address} if seen else None
