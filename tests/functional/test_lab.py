"""What the other tests rely on in lab/."""

import sys

from lab.daemon import Daemon
from lab.ports import free_port, is_listening
from lab.waiting import until

# A dying process gives back its memory before its sockets, so a large one keeps them for longer.
SLOW_TO_DIE = """
import socket, sys, time
memory = b"x" * 2**29
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
time.sleep(120)
"""


def test_a_killed_daemon_has_let_go_of_its_ports(tmp_path):
    daemon, port = Daemon("master", tmp_path, {}), free_port()
    with daemon.spawn([sys.executable, "-c", SLOW_TO_DIE, str(port), daemon.conf_dir]):
        until(lambda: is_listening(port), "the port")
        daemon.kill()
        assert not is_listening(port)
