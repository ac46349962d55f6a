"""Reaching an address as Salt writes it."""

import contextlib
import socket
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import psutil

CONNECT_TIMEOUT = 5.0
_GREETING_WITHIN = 2.0
# Salt reads this value of `publish_port` as "not set".
_UNSET_PORT = 4506
# Where `tcpi_bytes_received` lies in Linux's `struct tcp_info`.
_BYTES_RECEIVED = slice(128, 136)


def uses_a_master(opts: Mapping[str, Any]) -> bool:
    local = opts["file_client"] == "local" and not opts.get("use_master_when_local")
    return opts["master_type"] != "disable" and not local


def publish_port(opts: Mapping[str, Any], credentials: Mapping[str, Any]) -> int:
    port = int(opts.get("publish_port", _UNSET_PORT))
    return int(credentials["publish_port"]) if port == _UNSET_PORT else port


def longest_return_timer(opts: Mapping[str, Any]) -> float:
    """The most that Salt waits for the answer to one try of a request."""
    return max(float(opts["return_retry_timer"]), float(opts["return_retry_timer_max"] or 0))


def connections_of(process: psutil.Process, kind: str) -> list[Any]:
    # psutil 6 renamed the method, and older Salt pins an older psutil.
    return list((getattr(process, "net_connections", None) or process.connections)(kind))


def connect_unix(path: str, timeout: float) -> socket.socket:
    if sys.platform == "win32":
        raise OSError("Windows has no Unix sockets")
    with contextlib.ExitStack() as on_error:
        connection = on_error.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(timeout)
        connection.connect(path)
        on_error.pop_all()
    return connection


def _own_sockets_to(host: str, port: int) -> Iterator[socket.socket]:
    """Windows does not say which descriptors they are, so there it finds none."""
    for each in connections_of(psutil.Process(), "tcp"):
        with contextlib.suppress(OSError), socket.fromfd(each.fd, each.family, each.type) as copy:
            if copy.getpeername()[:2] == (host, port):
                yield copy


def hang_up(host: str, port: int) -> None:
    """Drop this process's connections to an address."""
    for connection in _own_sockets_to(host, port):
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


def bytes_received(host: str, port: int) -> int:
    """Over this process's connections to an address. Only Linux tells."""
    total = 0
    if sys.platform == "linux":
        for connection in _own_sockets_to(host, port):
            info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_RECEIVED.stop)
            total += int.from_bytes(info[_BYTES_RECEIVED], sys.byteorder)
    return total


def _connect(address: str, port: int | str) -> socket.socket:
    return socket.create_connection((address.strip("[]"), int(port)), CONNECT_TIMEOUT)


def accepts_connections(address: str, port: int | str) -> bool:
    try:
        _connect(address, port).close()
    except OSError:
        return False
    return True


def greets_as_zeromq(address: str, port: int | str) -> bool:
    """A ZeroMQ server speaks first. Salt's other transports wait for the client."""
    with contextlib.suppress(OSError), _connect(address, port) as connection:
        connection.settimeout(_GREETING_WITHIN)
        return connection.recv(1) == b"\xff"
    return False
