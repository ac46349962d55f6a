"""A real minion with the production process tree, started in one of several ways."""

import contextlib
import subprocess
import time

import psutil
import salt.config

from lab.daemon import BIN, Daemon, write
from lab.sandbox import UNITS
from saltext_lifecycle import record_folders

# False on 3006.9 and 3007.1, which give a minion no session key.
HAS_SESSIONS = "minimum_auth_version" in salt.config.DEFAULT_MASTER_OPTS


class Minion(Daemon):
    """Runs in the foreground, as a child of this process."""

    has_session = HAS_SESSIONS

    def __init__(self, root, master, /, bin_dir=BIN, arguments=(), **config):
        self.master = master
        defaults = {
            "id": root.name,
            "master": "127.0.0.1",
            "master_port": master.config["ret_port"],
            "transport": master.config.get("transport", "zeromq"),
            "acceptance_wait_time": 1,
        }
        super().__init__("minion", root, {**defaults, **config}, bin_dir)
        self.id, self.pidfile = self.config["id"], root / "pid"
        self.command += arguments

    def launch(self):
        self.process = self.spawn(self.command)

    def start(self):
        began = time.monotonic()
        self.launch()
        self.master.started(self, began)
        return self

    def stop(self):
        self.kill()

    def records(self):
        opts = {"pki_dir": self.pki_dir, "cachedir": self.cache_dir, "conf_file": self.conf_file}
        return record_folders.minion_folder({**opts, "id": self.id})

    def path_to(self, path):
        """As the minion itself would write it."""
        return str(path)

    def chore(self, started, finish):
        """The function and argument of a job that marks its start, and ends when told to."""
        loop = f"until [ -e {finish} ]; do sleep 0.1; done"
        return "cmd.shell", f"touch {started}; {loop}; echo finished"

    def main(self):
        """The process that runs the event loop, or None."""
        with contextlib.suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
            process = psutil.Process(int(self.pidfile.read_text()))
            if process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def watchdogs(self):
        found = [each for each in self.processes() if "watchdog" in each.info["cmdline"]]
        # A probe has the watchdog's command line between its fork and its exec.
        pids = {each.pid for each in found}
        return [each for each in found if each.info["ppid"] not in pids]

    def was_reconnected(self):
        """By the watchdog. Salt itself logs "reconnecting" whenever a request times out."""
        return "minion_lifecycle: reconnecting" in self.log()

    def send_event(self, master=None):
        """A request through the minion's own connection. If it is refused, Salt signs in again."""
        if not self.has_session:
            # Such a master answers a revoked key, so only a reconnect makes the minion sign in.
            lost = str(master or self.config["master"]).partition(":")[0]
            self.local("event.fire", f"{{master: {lost}}}", "__master_disconnected")
            return
        self.local("event.fire", "{tag: x, data: {}, events: null, pretag: null}", "fire_master")

    def local(self, function, *arguments):
        """What `salt-call --local` returns."""
        return self.cli_json("salt-call", "--local", function, *arguments)["local"]


class DaemonizedMinion(Minion):
    """Started with `salt-minion -d`."""

    def launch(self):
        self.spawn([*self.command, "-d"]).wait()


class SystemdMinion(Minion):
    """Runs in a unit like the one in Salt's packages, under a name of its own."""

    def __init__(self, root, master, /, service=(), **config):
        super().__init__(root, master, **config)
        self.unit = f"lab-{root.name}.service"
        self.service = dict(service)
        self.failed_mark = root / "on-failure-ran"

    def install_unit(self):
        on_failure = f"failed-{self.unit}"
        # Its environment says how the minion's unit failed.
        note = f"Type=oneshot\nExecStart=env\nStandardOutput=append:{self.failed_mark}"
        write(UNITS / on_failure, f"[Service]\n{note}\n")
        service = {
            "Type": "notify",
            "NotifyAccess": "all",
            "KillMode": "mixed",
            "Environment": " ".join(f"{key}={value}" for key, value in self.environment.items()),
            "ExecStart": " ".join(self.command),
            "StandardOutput": f"append:{self.root}/console",
            **self.service,
        }
        lines = ["[Unit]", f"OnFailure={on_failure}", "[Service]"]
        lines += [f"{key}={value}" for key, value in service.items()]
        write(UNITS / self.unit, "\n".join(lines) + "\n")
        subprocess.run(["systemctl", "daemon-reload"], check=True)

    def launch(self):
        self.install_unit()
        self.systemctl("start")

    def stop(self):
        self.systemctl("stop", "--no-block")
        self.kill()

    def systemctl(self, *arguments):
        command = ["systemctl", *arguments, self.unit]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    def show(self, name):
        return self.systemctl("show", "--value", "--property", name)
