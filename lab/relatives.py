"""Salt's other daemons that sign in to a master: a proxy and a syndic."""

import time

from lab.daemon import write
from lab.minion import Minion


class Proxy(Minion):
    """A dummy proxy. With `beside`, it shares that proxy's config and key, as on a real host."""

    def __init__(self, root, master, /, beside=None, **config):
        if beside:
            vars(self).update({**vars(beside), "id": root.name})
        else:
            # Without `saltenv`, a 3008.4 proxy hangs at its start while it asks for the top file.
            config = {"proxy": {"proxytype": "dummy"}, "saltenv": "base", **config}
            super().__init__(root, master, **config)
            self.conf_file.unlink()
            del self.config["id"]
            self.conf_file = write(self.conf_dir / "proxy", {**self.config, "pidfile": "run/pid"})
        self.pidfile = self.root / "run/salt" / self.id / "pid"
        program = str(self.bin / "salt-proxy")
        self.command = [program, "-c", str(self.conf_dir), f"--proxyid={self.id}"]

    def configure(self, content, name="site.conf"):
        return write(self.conf_dir / "proxy.d" / self.id / name, content)


def syndic_config(upper):
    return {
        "syndic_master": "127.0.0.1",
        "syndic_master_port": upper.config["ret_port"],
        "syndic_log_file": "syndic-log",
        "syndic_pidfile": "syndic-pid",
    }


def start_syndic(lower, upper):
    """`lower` must have been made with `syndic_config(upper)`. Stopping it ends the syndic too."""
    name, began = f"syndic-{lower.root.name}", time.monotonic()
    shared = ("root_dir", "sock_dir", "user", "enable_fqdns_grains")
    own = {key: lower.config[key] for key in shared}
    own |= {"master": "127.0.0.1", "master_port": upper.config["ret_port"], "id": name}
    own["publish_port"] = upper.config["publish_port"]  # Or it would take the lower master's.
    paths = {path: f"minion-{path}" for path in ("pki_dir", "cachedir", "pidfile", "log_file")}
    write(lower.conf_dir / "minion", own | paths)
    lower.spawn([str(lower.bin / "salt-syndic"), "-c", str(lower.conf_dir)])
    upper.event(f"salt/syndic/{name}/start", began)
