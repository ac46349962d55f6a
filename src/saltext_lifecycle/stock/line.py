"""The private line to the hook: one JSON question and one answer for each connection."""

import contextlib
import hashlib
import json
import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import Client, Connection, Listener
from typing import Any

import psutil

from saltext_lifecycle import privileges
from saltext_lifecycle.errors import LifecycleError
from saltext_lifecycle.stock.instance import Instance
from saltext_lifecycle.stock.network import connect_unix

log = logging.getLogger(__name__)

# The hook has a thread of its own, so only a stopped or starved process takes this long.
ANSWER_TIMEOUT = 3.0
_FROZEN_TIMEOUT = 0.5
_ACCEPT_AGAIN_AFTER = 0.2

_patience = ANSWER_TIMEOUT


def expect_frozen() -> None:
    """A freeze can silence the hook too, and this process would wait anew at each question."""
    global _patience
    _patience = _FROZEN_TIMEOUT


class NoAnswer(LifecycleError):
    """The hook is not loaded, or did not answer."""


def address_for(sock_dir: str, records: str) -> str:
    # Beside Salt's sockets and shorter than theirs, so it fits wherever they do.
    name = hashlib.sha256(os.fsencode(records)).hexdigest()[:10]
    if sys.platform == "win32":
        # By default, only administrators and its owner may write to a named pipe.
        return rf"\\.\pipe\minion_lifecycle_{name}_{os.urandom(8).hex()}"
    return os.path.join(sock_dir, f"lifecycle_{name}.ipc")


def _dial(address: str) -> Any:
    if sys.platform == "win32":
        return Client(address)
    # With a time limit: once a frozen minion's backlog is full, connecting would block.
    return _trusted(connect_unix(address, ANSWER_TIMEOUT))


def _trusted(connection: socket.socket) -> Any:
    """Either end can make the other run commands, and sock_dir may be open to other users."""
    with connection:
        privileges.check_peer(connection)
        connection.setblocking(True)
        return Connection(connection.detach())


def _listen(address: str) -> Callable[[], Any]:
    """Returns a function that waits for the next connection."""
    if sys.platform == "win32":
        return Listener(address).accept
    if os.path.lexists(address):
        os.unlink(address)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    os.chmod(address, 0o600)  # Nobody can connect before `listen`.
    listener.listen(64)
    return lambda: _trusted(listener.accept()[0])


class Question:
    """Asked now, answered later."""

    def __init__(self, instance: Instance, name: str, **arguments: Any) -> None:
        if not instance.hook or instance.main.status() in ("", psutil.STATUS_STOPPED):
            raise NoAnswer("The minion's hook is not running.")
        try:
            self._connection = _dial(instance.hook)
            self._connection.send_bytes(json.dumps([name, arguments]).encode())
        except OSError as error:
            raise NoAnswer(f"Cannot reach the minion's hook: {error}.") from error

    def is_answered(self, seconds: float = 0) -> bool:
        try:
            return bool(self._connection.poll(seconds))
        except OSError:
            return True  # How a named pipe shows that the other end has gone.

    def answer(self, seconds: float) -> Any:
        with self._connection, contextlib.suppress(OSError, EOFError):
            if self.is_answered(seconds):
                return json.loads(self._connection.recv_bytes())
        raise NoAnswer("The minion's hook did not answer.")


def ask(instance: Instance, name: str, **arguments: Any) -> Any:
    return Question(instance, name, **arguments).answer(_patience)


def is_tuned_in(instance: Instance, seconds: float = 0.25) -> bool:
    """Whether the minion has signed in and takes jobs."""
    try:
        return bool(ask(instance, "tuned_in"))
    except NoAnswer:
        return instance.profile.bus.is_tuned_in(seconds)


def can_pass_on_events(instance: Instance) -> bool:
    """Not if another program holds the minion's event bus, which would get them instead."""
    return is_tuned_in(instance, 1) and instance.holds_its_bus()


def is_stopping(instance: Instance) -> bool:
    """Whether somebody has told the minion to stop, even if it has not yet obeyed."""
    try:
        return bool(ask(instance, "stopping"))
    except NoAnswer:
        return instance.main.is_told_to_stop()


def carries_on(instance: Instance) -> bool:
    """Whether the minion itself says that nobody has told it to stop."""
    with contextlib.suppress(NoAnswer):
        return not ask(instance, "stopping")
    return False


def serve(address: str, answers: Mapping[str, Callable[..., Any]]) -> None:
    """Answer questions from now on, each in a thread, since some take long."""
    next_connection = _listen(address)
    logged: set[str] = set()

    def respond(connection: Any) -> None:
        with connection:
            try:
                name, arguments = json.loads(connection.recv_bytes())
                connection.send_bytes(json.dumps(answers[name](**arguments), default=vars).encode())
            except (EOFError, ConnectionError):
                pass  # The asker gave up.
            except Exception as error:
                if repr(error) not in logged:  # The watchdog asks every few seconds.
                    logged.add(repr(error))
                    log.exception("minion_lifecycle: the hook could not answer")

    def accept() -> None:
        while True:
            try:
                threading.Thread(target=respond, args=[next_connection()], daemon=True).start()
            except PermissionError:
                pass  # Another user's, which has been closed.
            except (OSError, RuntimeError):  # Out of descriptors or threads, for now.
                time.sleep(_ACCEPT_AGAIN_AFTER)

    threading.Thread(target=accept, name="minion_lifecycle line", daemon=True).start()
