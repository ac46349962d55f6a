"""What a master and a minion have in common: a folder, a config and processes."""

import contextlib
import getpass
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import yaml

from saltext_lifecycle.processes import identify, wait_until_gone

BIN = Path(sys.executable).parent


def write(path, content):
    """Write text, or anything else as YAML."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False)
    )
    return path


class Daemon:
    conf_name = "etc"

    def __init__(self, role, root, config, bin_dir=BIN):
        self._role, self.root, self.bin = role, root, bin_dir
        self.conf_dir = root / self.conf_name
        self.conf_file = self.conf_dir / role
        self.pki_dir, self.cache_dir = root / "pki", root / "cache"
        self.log_file = root / "log"
        self.command = [str(bin_dir / f"salt-{role}"), "-c", str(self.conf_dir)]
        self.environment = {}
        self.config = {
            "root_dir": str(root),
            "user": getpass.getuser(),
            "pki_dir": "pki",
            "cachedir": "cache",
            "sock_dir": "s",
            "pidfile": "pid",
            "log_file": "log",
            "enable_fqdns_grains": False,
            **config,
        }
        write(self.conf_file, self.config)

    def configure(self, content, name="site.conf"):
        return write(self.conf_dir / f"{self._role}.d" / name, content)

    def spawn(self, command, **options):
        with (self.root / "console").open("ab") as console:
            return subprocess.Popen(
                command,
                env={**os.environ, **self.environment},
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
                **options,
            )

    def cli(self, program, *arguments, timeout=120):
        """Run one of Salt's programs on this daemon's config."""
        command = [self.bin / program, "-c", self.conf_dir, *map(str, arguments)]
        environment = {**os.environ, **self.environment}
        return subprocess.run(
            command, capture_output=True, text=True, timeout=timeout, env=environment
        )

    def cli_json(self, program, *arguments):
        result = self.cli(program, "--out=json", *arguments)
        try:
            return json.loads(result.stdout)
        except ValueError:
            raise AssertionError(f"No JSON from {result}") from None

    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""

    def processes(self):
        """Every live process that was started on this daemon's private folder."""
        return [
            process
            for process in psutil.process_iter(["cmdline", "ppid"])
            if f"{self.root}/" in " ".join(process.info["cmdline"] or [])
        ]

    def titles(self):
        return [" ".join(process.info["cmdline"]) for process in self.processes()]

    def kill(self):
        while processes := self.processes():
            # Some of a master's processes give up the title that names their folder.
            for parent in list(processes):
                with contextlib.suppress(psutil.NoSuchProcess):
                    processes += parent.children()
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            # A killed process keeps its sockets for a moment after its command line has gone.
            assert wait_until_gone(identify(process.pid for process in processes), 60)
