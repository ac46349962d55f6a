"""Loopback ports for daemons to listen on."""

import contextlib
import itertools
import os
import socket
import socketserver
import threading

# Below the range the kernel gives to outgoing connections, and apart for each pytest worker,
# so that a port stays free while its daemon is down.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_CANDIDATES = itertools.cycle(range(20000 + 1000 * _WORKER, 21000 + 1000 * _WORKER))


def is_listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def free_port():
    return next(port for port in _CANDIDATES if not is_listening(port))


class _Greeter(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"220 ready\r\n" * 20)


@contextlib.contextmanager
def taken_bus_ports():
    """Minion settings that name two ports on which a program that is not Salt answers."""
    with contextlib.ExitStack() as stack:
        ports = [free_port(), free_port()]
        for port in ports:
            server = stack.enter_context(socketserver.TCPServer(("127.0.0.1", port), _Greeter))
            threading.Thread(target=server.serve_forever, daemon=True).start()
            stack.callback(server.shutdown)
        yield {"ipc_mode": "tcp", "tcp_pub_port": ports[0], "tcp_pull_port": ports[1]}
