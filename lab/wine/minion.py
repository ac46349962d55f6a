"""A minion on a Windows machine of its own: a Wine prefix that `lab.wine.build` has made."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import psutil

from lab.daemon import write
from lab.installs import lay_down_extension
from lab.minion import Minion
from lab.ports import free_port
from lab.waiting import until
from lab.wine import build

PREFIX_VARIABLE = "LAB_WINE_PREFIX"
SERVICE = "salt-minion"
# The grains that ask WMI fail under Wine, so they are turned off and given here.
_GRAINS = {"os": "Windows", "os_family": "Windows", "kernel": "Windows", "cpuarch": "AMD64"}
_GRAINS |= {"osrelease": "10", "osversion": "10.0.19045", "osfullname": "Windows 10"}
# As Salt's installer sets them.
_SERVICE_SETTINGS = {
    "AppStopMethodConsole": "24000",
    "AppStopMethodWindow": "2000",
    "AppRestartDelay": "60000",
}
_CHORE = """
import pathlib, time

def run(paths, shell=None):
    started, finish = map(pathlib.Path, paths.split("|"))
    started.touch()
    while not finish.exists():
        time.sleep(0.1)
    return "finished"
"""


def _link_or_copy(source, destination):
    # Wine rewrites its registry files in place.
    if not source.endswith(".reg"):
        with contextlib.suppress(OSError):
            return os.link(source, destination)
    return shutil.copy2(source, destination)


class WindowsMinion(Minion):
    needs_sandbox = True
    conf_name = "conf"  # Where salt-pip looks.

    def __init__(self, root, master, /, has_extension=True, **config):
        self.prefix, self.home = root, root / build.INSTALL_DIR
        shutil.copytree(os.environ[PREFIX_VARIABLE], root, True, copy_function=_link_or_copy)
        if has_extension:
            lay_down_extension(self.home / f"extras-{build.PYTHON}")
        data = root / "drive_c/ProgramData/Salt Project/Salt"
        defaults = {
            "id": root.name,
            "root_dir": self.path_to(data),
            "user": "SYSTEM",
            "module_dirs": [self.path_to(data / "extras/modules")],
            "tcp_pub_port": free_port(),
            "tcp_pull_port": free_port(),
            "disable_grains": ["core", "disks", "pending_reboot"],
            "grains": {**_GRAINS, "id": root.name},
        }
        super().__init__(data, master, **{**defaults, **config})
        self._is_installed = False
        write(data / "extras/modules/chore.py", _CHORE)

    def path_to(self, path):
        return "C:\\" + str(Path(path).relative_to(self.prefix / "drive_c")).replace("/", "\\")

    def wine(self, *command, program="wine"):
        # The programs that Wine starts in passing would hold a pipe open.
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        environment = build.environment(self.prefix)
        return subprocess.run([program, *command], env=environment, timeout=120, **quiet)

    def python(self, *arguments):
        """Under Wine it starts only if its streams are pipes."""
        self._boot()
        command = ["wine", self.home / "Scripts/python.exe", *arguments]
        environment = build.environment(self.prefix)
        return subprocess.run(
            command, env=environment, input="", capture_output=True, text=True, timeout=300
        )

    def _boot(self):
        # Otherwise Wine stops its services when the last ordinary program ends.
        self.wine("--persistent", program="wineserver")
        self.wine("cmd", "/c", "exit").check_returncode()

    def chore(self, started, finish):
        return "chore.run", f"{self.path_to(started)}|{self.path_to(finish)}"

    def nssm(self, verb, *arguments):
        self.wine(self.home / "ssm.exe", verb, SERVICE, *arguments).check_returncode()

    def install_service(self):
        if self._is_installed:
            return
        self._boot()
        root_dir = ("/v", "root_dir", "/d", self.path_to(self.root))
        self.wine("reg", "add", r"HKLM\SOFTWARE\Salt Project\salt", *root_dir).check_returncode()
        program, config = map(self.path_to, (self.home / "salt-minion.exe", self.conf_dir))
        self.nssm("install", program, "-c", f'"{config}"', "-l", "quiet")
        # Under Wine, Python does not start without these streams.
        console = self.path_to(self.root / "console")
        for setting in {**_SERVICE_SETTINGS, "AppStdout": console, "AppStderr": console}.items():
            self.nssm("set", *setting)
        self._is_installed = True

    def launch(self):
        self.install_service()
        self.wine("sc", "start", SERVICE)

    def stop_service(self):
        self.wine("sc", "stop", SERVICE)
        # Under Wine, NSSM's Ctrl-C does not arrive.
        self.main().kill()
        until(lambda: not self.processes(), "the service to stop")

    def stop(self):
        self.wine("--kill", program="wineserver")
        self.wine("--wait", program="wineserver")

    def records(self):
        return next(self.pki_dir.glob("minion_lifecycle/*"), self.pki_dir / "none yet")

    def processes(self):
        """Those of Salt's programs, under their Linux pids."""
        return [
            process
            for process in psutil.process_iter(["cmdline", "ppid", "environ"])
            if (process.info["environ"] or {}).get("WINEPREFIX") == str(self.prefix)
            and "Salt Project" in " ".join(process.info["cmdline"])
        ]

    def main(self):
        def is_main(process):
            program, *arguments = process.info["cmdline"]
            return program.endswith("python.exe") and arguments[0].endswith("salt-minion.exe")

        return next(filter(is_main, self.processes()), None)
