#!py
"""Install the master's version of this extension on a minion, arm the beacon, and restart.

salt '*' state.apply minion_lifecycle.install

This runs where the extension is not installed yet, so it imports nothing of it.
"""

import importlib.machinery
import os
import runpy
import shlex
import subprocess
import sys

PACKAGE = "saltext_lifecycle"


def installed_version():
    spec = importlib.machinery.PathFinder.find_spec(PACKAGE)
    return runpy.run_path(spec.origin)["__version__"] if spec and spec.origin else None


def pip_install(wheel):
    onedir = getattr(sys, "RELENV", None)
    pip = [os.path.join(onedir, "salt-pip")] if onedir else [sys.executable, "-m", "pip"]
    # Salt has every library that the extension needs, so no index is asked for anything.
    options = ["--no-index", "--no-deps", "--upgrade", "--disable-pip-version-check"]
    command = [*pip, "install", *options, wheel]
    # cmd.exe drops the outer quotes of a line that starts with one.
    return subprocess.list2cmdline(["call", *command]) if os.name == "nt" else shlex.join(command)


def install_step():
    """The state that installs the extension, or None if the minion has the master's version."""
    served = __salt__["cp.list_master"](saltenv=__env__, prefix="minion_lifecycle/")
    wheels = [name for name in served if name.endswith(".whl")]
    if not wheels:
        # These files came from the fileserver tree, which Salt syncs by itself.
        return {"saltutil.sync_all": [{"refresh": True}, {"reload_modules": True}]}
    if len(wheels) > 1:
        raise ValueError(f"The master serves several wheels: {', '.join(wheels)}. Keep one.")
    if installed_version() == wheels[0].split("-")[1]:
        return None
    if not (wheel := __salt__["cp.cache_file"](f"salt://{wheels[0]}", saltenv=__env__)):
        raise ValueError(f"Cannot fetch salt://{wheels[0]}. See the master's log.")
    return {"cmd.run": [{"name": pip_install(wheel)}, {"reload_modules": True}]}


def run():
    step = install_step()
    states = {"lifecycle-installed": step} if step else {}
    folder = os.path.join(
        os.path.dirname(__opts__["conf_file"]), os.path.dirname(__opts__["default_include"])
    )
    states["lifecycle-armed"] = {
        "file.managed": [
            # salt-formula removes each file in this folder whose name does not start with `_`.
            {"name": os.path.join(folder, "_minion_lifecycle.conf")},
            # A `beacons` key here would replace the one in the main config file.
            {"contents": "minion_lifecycle_beacon: true"},
            {"makedirs": True},
            *([{"require": ["lifecycle-installed"]}] if step else []),
        ]
    }
    function = "minion_lifecycle.restarted" if "cmd.run" in (step or {}) else "minion_lifecycle.current"
    if __opts__["test"] and "minion_lifecycle.restart" not in __salt__:
        function = "test.succeed_with_changes"
    states["lifecycle-restarted"] = {function: [{"require": ["lifecycle-armed"]}]}
    return states
