"""Keeping root away from what a minion's own user can write."""

import contextlib
import os
import socket
import stat
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from saltext_lifecycle.errors import Refused
from saltext_lifecycle.processes import ProcessId
from saltext_lifecycle.system import is_root

if sys.platform != "win32":
    import pwd

_LOCAL_PEERCRED = (0, 1)  # The level and the option, on macOS and FreeBSD.


def _name_of(uid: int) -> str:
    if sys.platform != "win32":
        with contextlib.suppress(KeyError):
            return pwd.getpwuid(uid).pw_name
    return str(uid)


def _refuse(what: str, uid: int) -> None:
    user = _name_of(uid)
    raise Refused(
        f"{what} belongs to {user}, and root does not act on what {user} can write. "
        f"Set `user: {user}` in the minion's config, or run this as {user}."
    )


def check_owner(path: Path) -> None:
    with contextlib.suppress(OSError):
        if is_root() and (uid := path.lstat().st_uid or path.stat().st_uid):
            _refuse(str(path), uid)


def _check_private(path: Path) -> None:
    """Only root may be able to write this, or anything in it."""
    check_owner(path)
    with contextlib.suppress(OSError):
        mode = path.stat().st_mode
        if mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise Refused(
                f"Other users can write {path}, and root does not act on what they can write. "
                "Check that nobody has changed it, then run `chmod go-rwx` on it."
            )
        if stat.S_ISDIR(path.lstat().st_mode) and mode & (stat.S_IXGRP | stat.S_IXOTH):
            for entry in path.iterdir():
                _check_private(entry)


def check_records(folder: Path) -> None:
    """Records name commands to run and files to replace. They lie two levels below Salt's."""
    if is_root():
        _check_private(folder)
        _check_private(folder.parent)
        check_owner(folder.parent.parent)


def check_peer(connection: socket.socket) -> None:
    """The other end of a Unix socket must be root or our own user."""
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 128)
    elif psutil.MACOS or psutil.FREEBSD:
        credentials = connection.getsockopt(*_LOCAL_PEERCRED, 128)
    else:
        return
    # The user is the second number in both Linux's `struct ucred` and BSD's `struct xucred`.
    (uid,) = struct.unpack_from("4xI", credentials)
    if sys.platform != "win32" and uid not in (0, os.geteuid()):
        raise PermissionError(f"the other end belongs to {_name_of(uid)}")


def check_process(main: ProcessId) -> None:
    """Root's salt-call takes over Salt's folders as it starts, so their owner proves too little."""
    if sys.platform != "win32" and is_root() and main.alive():
        with contextlib.suppress(psutil.Error):
            if uid := psutil.Process(main.pid).uids().effective:
                _refuse(f"The minion (pid {main.pid})", uid)


def is_anothers(folder: str) -> bool:
    """Whether we are root and the folder is not root's."""
    return is_root() and os.path.isdir(folder) and os.stat(folder).st_uid != 0


@contextlib.contextmanager
def as_owner_of(folder: str) -> Iterator[None]:
    """Give up root's rights, in all threads, for as long as another user's folder is worked on."""
    if sys.platform == "win32" or not is_anothers(folder):
        yield
        return
    owner, group, groups = os.stat(folder), os.getegid(), os.getgroups()
    try:
        os.setgroups([])
        os.setegid(_group_of(owner.st_uid, owner.st_gid))
        os.seteuid(owner.st_uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
        os.setgroups(groups)


def _group_of(uid: int, otherwise: int) -> int:
    if sys.platform != "win32":
        with contextlib.suppress(KeyError):
            return pwd.getpwuid(uid).pw_gid
    return otherwise


def account_variables() -> dict[str, str]:
    """The environment variables that describe this process's user."""
    if sys.platform != "win32":
        own = pwd.getpwuid(os.geteuid())
        name = own.pw_name
        return {"HOME": own.pw_dir, "SHELL": own.pw_shell, "USER": name, "LOGNAME": name}
    return {}
