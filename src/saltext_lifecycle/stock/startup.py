"""Read a config as `salt-minion` does, and find what would keep it from starting."""

import contextlib
import hashlib
import io
import logging
import optparse
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
import salt.cli.daemons
import salt.config
import salt.minion  # The daemon needs it, so a broken installation shows here.
import salt.transport
import salt.utils.user

from saltext_lifecycle import system
from saltext_lifecycle.errors import Refused
from saltext_lifecycle.stock import compatibility, internals, options, profile
from saltext_lifecycle.stock.config_files import ConfigFiles

Fault = tuple[str, str]  # A setting, and what is wrong with it.

# Salt's own type check passes a quoted number or an empty value. With these, a real minion then
# fails to start or never answers a job. The lists come from trying each setting on real daemons.
NEVER_QUOTED = frozenset(
    """auth_timeout ipc_write_buffer keysize master_alive_interval master_tries max_event_size
    minion_jid_queue_hwm modules_max_memory ping_interval process_count_max random_startup_delay
    recon_default recon_max request_channel_timeout return_retry_timer_max tcp_keepalive_cnt
    tcp_keepalive_idle tcp_keepalive_intvl""".split()  # noqa: SIM905
)
NEVER_EMPTY = frozenset(
    """ipc_write_buffer max_event_size pillar renderer
    autosign_grains file_client grains keys.cache_driver keysize master master_alive_interval
    master_port master_tries master_type minion_jid_queue_hwm modules_max_memory ping_interval
    publish_port recon_default recon_max return_retry_timer return_retry_tries schedule
    tcp_keepalive_cnt tcp_keepalive_idle tcp_keepalive_intvl transport user""".split()  # noqa: SIM905
)
_CHOICES = {
    "master_type": ("str", "func", "failover", "distributed", "disable"),
    "file_client": ("remote", "local", "pillar"),
    "transport": (*getattr(salt.transport, "TRANSPORTS", ("zeromq", "tcp")), "detect"),
}
_READ_WHILE_PARSING = (
    *("log_file", "log_level", "log_level_logfile", "log_fmt_console", "log_fmt_logfile", "user"),
    *("root_dir", "cachedir", "pki_dir", "sock_dir", "pidfile", "hash_type", "default_include"),
    *("encryption_algorithm", "signing_algorithm", "symmetric_algorithm"),
)
_SOCKET_PATH_LIMIT = 107


class _Parser(salt.cli.daemons.Minion):  # type: ignore[misc]
    def setup_config(self) -> Any:
        # As the daemon, except that a guessed id is not saved.
        return salt.config.minion_config(self.get_config_file_path(), ignore_config_errors=False)


class _ProxyParser(salt.cli.daemons.ProxyMinion):  # type: ignore[misc]
    def setup_config(self) -> Any:
        # Stricter than the daemon, which would start without the settings of a broken file.
        return salt.config.proxy_config(
            self.get_config_file_path(), ignore_config_errors=False, minion_id=self.values.proxyid
        )


def _is_proxy(argv: list[str]) -> bool:
    return any(word.startswith("--proxyid") for word in argv)


def _parser_for(argv: list[str]) -> Any:
    return _ProxyParser() if _is_proxy(argv) else _Parser()


def files_of(argv: list[str]) -> ConfigFiles:
    given, _ = optparse.OptionParser.parse_args(_parser_for(argv), argv[1:])
    folder = os.path.abspath(os.path.expanduser(given.config_dir))
    if _is_proxy(argv):
        return ConfigFiles(os.path.join(folder, "proxy"), given.proxyid)
    return ConfigFiles(os.path.join(folder, "minion"))


def installation() -> list[str]:
    """Paths that change when Salt, a library beside it or the interpreter is replaced."""
    package = Path(salt.__file__).parent
    return [sys.executable, salt.__file__, str(package.parent)]


def suspects(complaint: str, files: ConfigFiles) -> list[str]:
    """The settings that may be behind a failure of `parse`, which seldom names one."""
    values = {name: files.effective(name) for name in _READ_WHILE_PARSING}
    no_text = [name for name, value in values.items() if not isinstance(value, str)]
    texts = {name: value for name, value in values.items() if name not in no_text and value}
    no_mapping = [] if isinstance(files.effective("schedule"), dict) else ["schedule"]
    # The longest value that the complaint quotes is the least likely to be there by chance.
    quoted = [
        name for name in texts if re.search(rf"(?<!\w){re.escape(texts[name])}(?!\w)", complaint)
    ]
    quoted = sorted(set(quoted) - {"root_dir"}, key=lambda name: -len(texts[name]))
    return [*no_text, *no_mapping, *quoted]


def without_values(complaint: str, files: ConfigFiles) -> str:
    """Salt's complaint may quote any value. Those that Salt reads as it parses are no secrets."""
    for value in sorted(files.texts(_READ_WHILE_PARSING), key=len, reverse=True):
        complaint = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "...", complaint)
    return complaint


def parse(argv: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options as Salt uses them, and as `options.starting_opts` would show them."""
    sys.argv[:] = argv
    complaints = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaints):
            parser = _parser_for(argv)
            parser.parse_args(argv[1:])
    except (SystemExit, Exception) as error:
        lines = complaints.getvalue().strip().splitlines() or [repr(error)]
        raise Refused(lines[-1].strip().rstrip(".") + ".") from None
    finally:
        # What follows must not write "the minion will now exit" into the real minion's log.
        logging.disable(logging.CRITICAL)
    return {**parser.config, "__role": "minion"}, options.starting_opts(parser.config)


def faults(opts: dict[str, Any], changed: list[str]) -> Iterator[Fault]:
    """A value that the running minion lives with is proven, so only changed ones are typed."""
    mistyped = [(name, why) for name in changed if (why := _type_fault(name, opts))]
    if mistyped:
        yield from mistyped
        return
    for name, choices in _CHOICES.items():
        if name in changed and opts[name] not in choices:
            yield name, f"it must be one of {', '.join(choices)}"
    if not hasattr(hashlib, opts["hash_type"]):
        yield "hash_type", "Python has no such hash"
        return
    if not psutil.WINDOWS:
        yield from _user_faults(opts["user"])
    for name in ("pki_dir", "cachedir", "sock_dir", "extension_modules"):
        yield from _folder_faults(name, Path(opts[name]))
    yield from _folder_faults("pidfile", Path(opts["pidfile"]).parent)
    if "://" not in opts["log_file"] and os.path.isdir(opts["log_file"]):
        yield "log_file", "it is a folder"
    bus = profile.bus_of(opts)
    if not bus.host and len(os.fsencode(bus.pull)) > _SOCKET_PATH_LIMIT:
        yield "sock_dir", f"the path is too long for a socket: {bus.pull}"


def _type_fault(name: str, opts: dict[str, Any]) -> str:
    if name not in opts or internals.SETTING_TYPES in compatibility.lost():
        return ""
    value, declared = opts[name], salt.config.VALID_OPTS.get(name)
    if value is None:
        return "it has no value" if name in NEVER_EMPTY else ""
    if isinstance(value, str) and name in NEVER_QUOTED and value != "dynamic":
        return "it must be a number, without quotes"
    if name in ("grains", "schedule", "pillar") and not isinstance(value, dict):
        return f"it must be a mapping, not {type(value).__name__}"
    usual = type(salt.config.DEFAULT_MINION_OPTS.get(name))
    if declared is bool or type(value) is usual or (usual is int and type(value) is float):
        return ""
    if usual is list and isinstance(value, dict | str):
        return ""  # Salt takes these for most lists, whatever its table says.
    if not salt.config._validate_opts({name: value}):
        return f"Salt cannot use this {type(value).__name__} value"
    return ""


def _user_faults(user: str) -> Iterator[Fault]:
    if (uid := salt.utils.user.get_uid(user)) is None:
        yield "user", "there is no such user"
    elif salt.utils.user.get_uid() != uid:
        # Salt does not hand the key to the new user, and only root could become that user.
        yield "user", "to change it, give Salt's files to that user and restart the service by hand"


def _folder_faults(name: str, folder: Path) -> Iterator[Fault]:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        yield name, f"{nearest} is not a folder"
    elif _is_read_only(nearest) and (name != "pki_dir" or nearest != folder):
        yield name, f"{nearest} is on a read-only file system"
    elif name in ("cachedir", "sock_dir", "pidfile") and not os.access(nearest, os.W_OK):
        # Root wrote there at the first start, before Salt dropped to `user:`.
        yield name, f"it must lie in a folder that the minion's user can write, unlike {nearest}"
    elif name in ("cachedir", "sock_dir", "pidfile") and _is_full(nearest):
        yield name, f"the disk that holds {nearest} is full"


def _is_read_only(folder: Path) -> bool:
    return sys.platform != "win32" and bool(os.statvfs(folder).f_flag & os.ST_RDONLY)


def _is_full(folder: Path) -> bool:
    disk = shutil.disk_usage(folder)
    # Root may use the blocks that are kept from other users.
    return bool(disk.total) and not (disk.total - disk.used if system.is_root() else disk.free)
