"""The few things that Windows and POSIX do differently."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

if sys.platform == "win32":
    import msvcrt

    import pywintypes
    import win32con
    import win32file
    import win32security

    # Full control for SYSTEM, Administrators and the owner, inherited by all that is inside.
    _PRIVATE_ACL = "D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;OW)"
    # A file cannot be replaced while it is read, nor opened while it is replaced.
    _SHARING_TRIES = 50

    def is_root() -> bool:
        return False

    def is_ours(path: Path) -> bool:
        return True  # The ACL admits no lesser user.

    def give_to(path: str | Path, uid: int, gid: int) -> None:
        """Windows has no numeric owners."""

    def make_private_folder(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        acl = win32security.ConvertStringSecurityDescriptorToSecurityDescriptor(_PRIVATE_ACL, 1)
        what = win32security.DACL_SECURITY_INFORMATION
        what |= win32security.PROTECTED_DACL_SECURITY_INFORMATION
        win32security.SetFileSecurity(str(folder), what, acl)

    def despite_sharing(action: Callable[[], T]) -> T:
        for _ in range(_SHARING_TRIES):
            with contextlib.suppress(PermissionError):
                return action()
            time.sleep(0.02)
        return action()

    def open_lock(path: Path) -> int:
        return os.open(path, os.O_CREAT | os.O_RDWR)

    @contextlib.contextmanager
    def holding(descriptor: int, wait: bool) -> Iterator[None]:
        handle, whole = msvcrt.get_osfhandle(descriptor), pywintypes.OVERLAPPED()
        how = win32con.LOCKFILE_EXCLUSIVE_LOCK | (0 if wait else win32con.LOCKFILE_FAIL_IMMEDIATELY)
        try:
            win32file.LockFileEx(handle, how, 0, 1, whole)
        except pywintypes.error as error:
            raise BlockingIOError(str(error)) from error
        try:
            yield
        finally:
            win32file.UnlockFileEx(handle, 0, 1, whole)

    def spawn(command: list[str], environment: dict[str, str]) -> int:
        # With no console of the service's, the Ctrl-C that stops the service does not reach it.
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        return subprocess.Popen(command, env=environment, creationflags=flags).pid

    def reap(pid: int) -> None:
        """Windows has no zombies."""

    def leave_parent() -> None:
        """Go on as an orphan. A process tree is walked by parent ids, so the walk ends here."""
        if not os.environ.pop("MINION_LIFECYCLE_ORPHAN", None):
            flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
            subprocess.Popen(
                [sys.executable, *sys.argv],
                env={**os.environ, "MINION_LIFECYCLE_ORPHAN": "1"},
                creationflags=flags,
                stdin=sys.stdin,
                stdout=sys.stdout,
                stderr=sys.stderr,
            )
            os._exit(0)

    def become(command: list[str]) -> None:
        sys.exit(subprocess.call(command))

else:
    import fcntl

    def is_root() -> bool:
        return os.geteuid() == 0

    def is_ours(path: Path) -> bool:
        return path.stat().st_uid == os.geteuid()

    def give_to(path: str | Path, uid: int, gid: int) -> None:
        os.lchown(path, uid, gid)

    def make_private_folder(folder: Path) -> None:
        with contextlib.suppress(FileExistsError):
            folder.mkdir(mode=0o700)
            # Another thread may be in Salt's `set_umask(0o177)`, which would lock the owner out.
            folder.chmod(0o700)

    def despite_sharing(action: Callable[[], T]) -> T:
        return action()

    def open_lock(path: Path) -> int:
        return os.open(path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)

    @contextlib.contextmanager
    def holding(descriptor: int, wait: bool) -> Iterator[None]:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        try:
            yield
        finally:
            # Closing is not enough: a job forked meanwhile would keep the lock.
            fcntl.flock(descriptor, fcntl.LOCK_UN)

    def spawn(command: list[str], environment: dict[str, str]) -> int:
        # Popen would wait on a pipe, which an engine forked at that moment would hold open.
        return os.posix_spawn(command[0], command, environment, setpgroup=0)

    def reap(pid: int) -> None:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)

    def leave_parent() -> None:
        if os.fork():
            os._exit(0)

    def become(command: list[str]) -> None:
        os.execvp(command[0], command)
