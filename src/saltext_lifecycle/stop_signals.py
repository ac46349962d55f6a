"""Whether this process has had a signal to stop, without replacing anybody's signal handler.

Python writes the number of each signal that it handles to a socket of our choice. It does so at
once, even while the main thread is stuck.
"""

import contextlib
import os
import signal
import socket
import sys
import threading

_lock = threading.Lock()
_sockets: tuple[socket.socket, socket.socket] | None = None
_seen: set[int] = set()


def watch() -> None:
    """Call this in the main thread."""
    global _sockets
    # On Windows asyncio has that socket, and the service's status shows a stop instead.
    if sys.platform != "win32":
        _sockets = socket.socketpair()
        for end in _sockets:
            end.setblocking(False)
        signal.set_wakeup_fd(_sockets[1].fileno(), warn_on_full_buffer=False)
        # A signal to a job must not be taken for one to the minion.
        os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))


def has_come() -> bool:
    with _lock, contextlib.suppress(BlockingIOError):
        _seen.update(_sockets[0].recv(4096) if _sockets else b"")
    return signal.SIGTERM in _seen or signal.SIGINT in _seen
