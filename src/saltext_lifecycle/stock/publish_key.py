"""The AES key under which a master publishes. A minion that meets a new one signs in again."""

import os
from collections.abc import Mapping
from typing import Any

import salt.master


def current() -> bytes | None:
    """Known only in a process that the master daemon has forked."""
    secret = salt.master.SMaster.secrets.get("aes", {}).get("secret")
    return bytes(secret.value) if secret else None


def is_about_to_change(opts: Mapping[str, Any]) -> bool:
    """`salt-key` asks for a new one by leaving this file for the master to find."""
    return os.path.exists(os.path.join(opts["cachedir"], ".dfn"))


def reaches_every_minion(opts: Mapping[str, Any], tag: str) -> bool:
    """Whether this event announces a publish that all minions must decrypt, whatever its target."""
    is_publish = tag.startswith("salt/job/") and tag.endswith("/new")
    transports = {opts["transport"], *(opts.get("transport_opts") or ())}
    return is_publish and transports == {"zeromq"} and not opts["zmq_filtering"]
