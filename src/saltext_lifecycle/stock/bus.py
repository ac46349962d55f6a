"""The minion's local event bus, spoken directly.

Salt's own client would not do: the framing differs between releases, and across an upgrade one
helper talks to a minion of each.
"""

import contextlib
import dataclasses
import os
import socket
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgpack

from saltext_lifecycle.stock.network import connect_unix

Event = tuple[str, dict[str, Any]]

_TAG_END = b"\n\n"
_SEND_TIMEOUT = 5.0
REQUEST = "__master_req_channel_payload/"
_REPLY = "__master_req_channel_return/"
TOKEN_KEY = "_ipc_token"
TO_MASTER = "fire_master"
SCHEDULER, NEXT_FIRE_TIME = "manage_schedule", "get_next_fire_time"
NEXT_FIRE_TIME_ANSWER = "/salt/minion/minion_schedule_next_fire_time_complete"


@dataclasses.dataclass(frozen=True)
class Bus:
    pub: str
    pull: str
    host: str  # Set when `ipc_mode` is tcp; `pub` and `pull` are then ports, not paths.
    length_prefix: bool
    token_file: str = ""  # From 3008.6, a bus on TCP drops commands that lack this file's token.

    def _connect(self, address: str) -> socket.socket:
        if self.host:
            return socket.create_connection((self.host, int(address)), _SEND_TIMEOUT)
        return connect_unix(address, _SEND_TIMEOUT)

    def fire(self, *events: Event | tuple[str, bytes]) -> None:
        token = {TOKEN_KEY: Path(self.token_file).read_text().strip()} if self.token_file else {}
        with self._connect(self.pull) as connection:
            for tag, data in events:
                packed = data if isinstance(data, bytes) else msgpack.packb(data | token)
                frame = msgpack.packb({"head": {}, "body": tag.encode() + _TAG_END + packed})
                prefix = struct.pack(">I", len(frame)) if self.length_prefix else b""
                connection.sendall(prefix + frame)

    def listen(self) -> "Listener":
        return Listener(self._connect(self.pub))

    def is_tuned_in(self, seconds: float = 0.25) -> bool:
        """A minion answers scheduler questions only once it has signed in and takes jobs."""
        try:
            with self.listen() as listener:
                self.fire((SCHEDULER, {"func": NEXT_FIRE_TIME, "name": "-"}))
                return any(tag == NEXT_FIRE_TIME_ANSWER for tag, _ in listener.events(seconds))
        except OSError:
            return False

    def tell_master(self, tag: str, data: dict[str, Any]) -> None:
        self.fire((TO_MASTER, {"tag": tag, "data": data, "events": None, "pretag": None}))

    def load_beacon(self, name: str) -> None:
        """Have the main process import a beacon's file, though it was installed since the start."""
        check = {"func": "validate_beacon", "name": name, "beacon_data": [{}]}
        self.fire(("matchers_refresh", {}), ("beacons_refresh", {}), ("manage_beacons", check))


class Frames:
    """Turns the bytes of a bus into each tag and its packed data."""

    def __init__(self) -> None:
        self._unpacker = msgpack.Unpacker(raw=True, max_buffer_size=0)
        self._prefixed: bool | None = None
        self._to_skip = 4

    def feed(self, chunk: bytes) -> Iterator[tuple[str, bytes]]:
        if chunk and self._prefixed is None:
            self._prefixed = chunk[0] != 0x82  # A bare frame opens as a map of two.
        self._unpacker.feed(chunk)
        while True:
            if self._prefixed and self._to_skip:
                self._to_skip -= len(self._unpacker.read_bytes(self._to_skip))
            if (frame := next(self._unpacker, None)) is None:
                return
            self._to_skip = 4
            tag, _, data = frame[b"body"].partition(_TAG_END)
            yield tag.decode(errors="replace"), data


class Listener:
    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._frames = connection, Frames()
        self.has_ended = False

    def __enter__(self) -> "Listener":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def events(self, seconds: float) -> Iterator[tuple[str, bytes]]:
        """Each tag and its packed data, as they come within that time."""
        deadline, chunk = time.monotonic() + seconds, b""
        while True:
            try:
                yield from self._frames.feed(chunk)
            except (ValueError, TypeError, LookupError, AttributeError, msgpack.UnpackException):
                self.has_ended = True  # Some other program answers at this address.
                return
            self._connection.settimeout(max(deadline - time.monotonic(), 0))
            try:
                chunk = self._connection.recv(1 << 16)
            except (TimeoutError, BlockingIOError):
                return
            except ConnectionError:
                chunk = b""
            if not chunk:
                self.has_ended = True
                return


class Echo:
    """An event that Salt's own event loop sends back, when it turns. Raises OSError if unsent."""

    def __init__(self, bus: Bus) -> None:
        self._bus, self._tag = bus, f"minion_lifecycle/echo/{os.urandom(8).hex()}"
        with contextlib.ExitStack() as on_error:
            self._listener = on_error.enter_context(bus.listen())
            bus.fire((self._tag, {}))
            on_error.pop_all()

    def has_returned(self, seconds: float) -> bool:
        if any(tag == self._tag for tag, _ in self._listener.events(seconds)):
            return True
        if self._listener.has_ended:
            raise ConnectionError("the event bus has hung up")
        with contextlib.suppress(OSError):  # The first may have overtaken the subscription.
            self._bus.fire((self._tag, {}))
        return False

    def close(self) -> None:
        self._listener.close()


class RelayedReturns:
    """The job returns that the main process was asked to pass on and has not acknowledged."""

    def __init__(self, bus: Bus) -> None:
        self._bus, self._listener = bus, bus.listen()
        self._waiting: dict[str, tuple[str, bytes]] = {}

    def unacknowledged(self) -> dict[str, str]:
        """Each request's id, and the master that it is for."""
        for tag, data in self._listener.events(0):
            if tag.startswith(REQUEST) and b"\xa3cmd\xa7_return" in data:
                # Old releases give a request no id, and never acknowledge it.
                request = tag.split("/")[1] if tag.count("/") > 1 else str(hash(data))
                self._waiting[request] = tag, data
            elif tag.startswith(_REPLY):
                self._waiting.pop(tag.split("/")[1], None)
        return {request: tag.rpartition("/")[2] for request, (tag, _) in self._waiting.items()}

    def acknowledge(self, request: str) -> None:
        self._bus.fire((_REPLY + request, {"ret": True}))
        del self._waiting[request]

    def hand_over_again(self, request: str) -> None:
        self._bus.fire(self._waiting[request])
