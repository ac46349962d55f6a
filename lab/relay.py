"""A loopback TCP relay that can be slow, be cut, or go silent with its sockets left open."""

import contextlib
import socket
import threading
import time

from lab.ports import free_port


def _hang_up(connections):
    for connection in connections:
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
        connection.close()


class Relay:
    def __init__(self, target_port):
        self.port = free_port()
        self.delay, self.is_cut = 0, False
        self.speakers = set()  # The clients that sent anything, which a test of the port does not.
        self._target = ("127.0.0.1", target_port)
        self._sockets, self._silent, self._narrow = [], set(), set()
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._serve, daemon=True).start()

    def silence(self):
        """Swallow everything on the connections that are open now. Later ones work."""
        self._silent.update(self._sockets)

    def narrow(self):
        """Let 16 KiB a second through the connections that are open now. Later ones are quick."""
        self._narrow.update(self._sockets)

    def cut(self):
        """Drop the open connections, and new ones for as long as `is_cut` stays true."""
        self.is_cut = True
        dropped, self._sockets = self._sockets, []
        _hang_up(dropped)

    def close(self):
        _hang_up([self._listener, *self._sockets])

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                self._join(self._listener.accept()[0])

    def _join(self, client):
        try:
            if self.is_cut:
                raise ConnectionRefusedError
            server = socket.create_connection(self._target)
        except OSError:
            client.close()
            return
        self._sockets += [client, server]
        threading.Thread(target=self._copy, args=[client, server, True], daemon=True).start()
        threading.Thread(target=self._copy, args=[server, client], daemon=True).start()

    def _copy(self, source, destination, is_from_client=False):
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 14):
                if is_from_client:
                    self.speakers.add(source)
                time.sleep(len(chunk) / (1 << 14) if source in self._narrow else self.delay)
                if source not in self._silent:
                    destination.sendall(chunk)
        if source not in self._silent:
            with contextlib.suppress(OSError):
                destination.shutdown(socket.SHUT_RDWR)
            source.close()


def relays_to(master, stack):
    """One for each of the master's ports, and the settings that send a minion through them."""
    targets = [master.config[port] for port in ("ret_port", "publish_port")]
    relays = [stack.enter_context(contextlib.closing(Relay(port))) for port in targets]
    return relays, {"master_port": relays[0].port, "publish_port": relays[1].port}
