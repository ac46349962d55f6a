"""Describe the Salt in this process, on the config that it started with."""

import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Mapping
from typing import Any

import salt.config
import salt.transport.base
import salt.transport.frame
import salt.version

from saltext_lifecycle import record_folders
from saltext_lifecycle.stock import compatibility, internals
from saltext_lifecycle.stock.bus import Bus
from saltext_lifecycle.stock.config_files import ConfigFiles
from saltext_lifecycle.stock.instance import Profile
from saltext_lifecycle.stock.network import longest_return_timer
from saltext_lifecycle.stock.options import plain

_CONNECTION = (
    *("id", "master", "master_type", "master_port", "publish_port", "master_uri_format"),
    *("transport", "ipv6", "ssl", "file_client", "use_master_when_local", "auth_timeout"),
    *("source_address", "source_interface_name", "source_ret_port", "source_publish_port"),
    *("pki_dir", "user", "cachedir", "sock_dir", "extension_modules", "hash_type", "open_mode"),
    *("zmq_filtering", "sign_pub_messages"),
    *("master_finger", "verify_master_pubkey_sign", "always_verify_signature"),
    *("master_sign_key_name", "minion_sign_messages", "encryption_algorithm", "signing_algorithm"),
    "symmetric_algorithm",
)

# The name of both an option and a file.
_TOKEN = "ipc_write_token"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()[:16]


def digests(opts: dict[str, Any], files: ConfigFiles | None) -> dict[str, str]:
    defaults = salt.config.DEFAULT_MINION_OPTS
    result = {
        name: digest(value)
        for name, value in opts.items()
        if not name.startswith("__") and (name not in defaults or value != plain(defaults[name]))
    }
    # Salt mixes its own jobs into the schedule, so only the user's files can tell.
    result["schedule"] = digest(files.values("schedule")) if files else ""
    result.pop(_TOKEN, None)  # Salt makes a new one at each start.
    return result


def changed_settings(old: dict[str, str], new: dict[str, str]) -> list[str]:
    """Compares two sets of digests. An empty digest is unknown, and so no difference."""
    return sorted(name for name in {*old, *new} if old.get(name) not in ("", new.get(name)))


def bus_host(opts: Mapping[str, Any]) -> str:
    """With `ipc_mode: tcp`. Only the releases that have this function heed `ipv6`."""
    choose = getattr(salt.transport.base, "_ipc_loopback", None)
    return str(choose(opts)) if choose else "127.0.0.1"


def bus_of(opts: Mapping[str, Any]) -> Bus:
    prefixed = salt.transport.frame.frame_msg_ipc(b"").startswith(b"\0")
    if opts["ipc_mode"] == "tcp":
        ports = str(opts["tcp_pub_port"]), str(opts["tcp_pull_port"])
        token = os.path.join(opts["sock_dir"], _TOKEN) if compatibility.bus_needs_token() else ""
        return Bus(*ports, bus_host(opts), prefixed, token)
    digest = hashlib.new(opts["hash_type"], opts["id"].encode()).hexdigest()
    stem = os.path.join(opts["sock_dir"], f"minion_event_{digest[:10]}")
    return Bus(f"{stem}_pub.ipc", f"{stem}_pull.ipc", "", prefixed)


def _return_budget(opts: Mapping[str, Any]) -> float:
    try:
        return longest_return_timer(opts) * float(opts["return_retry_tries"])
    except (TypeError, ValueError):
        return 30.0


def installation(extension_version: str) -> str:
    marks = [extension_version]
    with contextlib.suppress(OSError):
        marks += [f"{os.stat(path).st_mtime_ns:x}" for path in (sys.executable, salt.__file__)]
    return " ".join(marks)


def describe(opts: dict[str, Any], files: ConfigFiles | None, extension_version: str) -> Profile:
    """`files` is None when they may have changed since `opts` was read from them."""
    lost = compatibility.lost()
    return Profile(
        id=opts["id"],
        conf_file=opts["conf_file"],
        pidfile=opts["pidfile"],
        cachedir=opts["cachedir"],
        log_file=opts["log_file"],
        records=str(record_folders.minion_folder(opts)),
        bus=bus_of(opts),
        salt_version=salt.version.__version__,
        extension_version=extension_version,
        connection={name: opts[name] for name in _CONNECTION if name in opts},
        digests={} if internals.STARTUP_OPTIONS in lost else digests(opts, files),
        installation=installation(extension_version),
        return_budget=_return_budget(opts),
        lost=list(lost),
    )
