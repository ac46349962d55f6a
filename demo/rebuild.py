"""A machine is rebuilt under its old id: first on a stock master, then with the extension."""

import contextlib
import shutil

from demo.narration import heading, say
from lab import rebuild
from lab.master import Master


def _rebuild(root, **config):
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, root, ignore_errors=True)
        master = rebuild.serve_secrets(Master(root / "m", pillar_cache=True, **config))
        stack.callback(master.stop)
        master.start()
        for role in ("database", "web"):
            machine = rebuild.Machine(root / role, master, **rebuild.machine_config("node1", role))
            stack.callback(machine.stop)
            rebuild.start_and_fill_mine(machine)
            say(f"A {role} machine signs in as node1.")
            say(f"- Its secret:     {rebuild.secret(machine)}")
            say(f"- Its peers read: {', '.join(rebuild.mine(master, 'node1'))}")
            machine.stop()
            if role == "database":
                say("It is destroyed, and its key file is removed.")
                (master.pki_dir / "minions/node1").unlink()
        for purge in master.seen("salt/minion_lifecycle/purge/"):
            say(f"The master purged node1: {', '.join(purge.data['removed'])}.")


def show(root):
    heading("A rebuild on a stock master with pillar_cache")
    _rebuild(root / "stock")
    heading("The same rebuild with the minion_lifecycle engine")
    _rebuild(root / "ours", **rebuild.ENGINE)
