"""Subscribing to a master's publishes beside the minion, without signing in."""

import fnmatch
import importlib
import inspect
from collections.abc import Mapping
from typing import Any

import salt.crypt
import salt.transport
import salt.version

from saltext_lifecycle.stock.pulse import TARGET_TYPE


def _must_be_noticed(opts: Mapping[str, Any], payload: Any, aes_key: str) -> bool:
    """Whether a minion that reads this publish is sure to show that it has."""
    if not aes_key:
        return True
    try:
        load = salt.crypt.Crypticle(opts, aes_key).loads(payload["load"])
    except salt.crypt.AuthenticationError:
        return True  # The master has a new key, for which the minion would sign in.
    kind, target = load.get("tgt_type", "glob"), load.get("tgt")
    by_glob = kind == "glob" and isinstance(target, str) and fnmatch.fnmatch(opts["id"], target)
    by_list = kind == "list" and isinstance(target, list) and opts["id"] in target
    return kind == TARGET_TYPE or by_glob or by_list


def sees_a_publish(opts: Mapping[str, Any], port: int, aes_key: str, seconds: float) -> bool:
    """Wait for one that the minion must notice too. `aes_key` is the minion's, if it has one."""
    # 3006 has a Tornado of its own, and takes the master's address from the options.
    is_3006 = salt.version.__version_info__[0] < 3007
    ioloop = importlib.import_module(f"{'salt.ext.' if is_3006 else ''}tornado.ioloop")
    if is_3006:
        ioloop.IOLoop().make_current()  # On 3006.9, an earlier request leaves a closed one there.
    loop = ioloop.IOLoop.current()
    address = {} if is_3006 else {"host": opts["master_ip"], "port": port}
    client = salt.transport.publish_client(opts, loop, **address)
    seen = False

    async def on_publish(message: Any) -> None:
        nonlocal seen
        if inspect.isawaitable(payload := client._decode_messages(message)):
            payload = await payload
        if payload and _must_be_noticed(opts, payload, aes_key):
            seen = True
            loop.stop()

    async def subscribe() -> None:
        await client.connect(port)
        client.on_recv((lambda x: loop.add_callback(on_publish, x)) if is_3006 else on_publish)

    loop.add_callback(subscribe)
    loop.call_later(seconds, loop.stop)
    loop.start()
    return seen
