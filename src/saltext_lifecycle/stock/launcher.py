"""The `salt-minion` script, and the interpreter that it would run on now."""

import contextlib
import os
import shutil
import sys
from pathlib import Path


def interpreter_of(script: str) -> str | None:
    path = Path(os.path.realpath(script))
    with contextlib.suppress(OSError, IndexError), path.open("rb") as file:
        # On Windows it is a program, whose bytes are no text.
        words = os.fsdecode(file.readline(4096)).split() if file.read(2) == b"#!" else []
        program = shutil.which(words[1]) if words[0].endswith("/env") else words[0]
        if program and "python" in os.path.basename(program):
            return program
    # pip writes a shell wrapper for a long path, and so does Salt's onedir build.
    for name in ("python3", "bin/python3", "python.exe", "Scripts/python.exe"):
        if (path.parent / name).exists():
            return str(path.parent / name)
    return None


def _as_installed(script: str) -> str:
    """On Windows, the script drops `.exe` from its own name."""
    return f"{script}.exe" if os.path.exists(f"{script}.exe") else script


def own_command(cwd: str) -> list[str]:
    """The command that started this process, in a form that outlives an upgrade."""
    script, *arguments = sys.argv
    script = _as_installed(os.path.normpath(os.path.join(cwd, script)))
    chosen = interpreter_of(script)
    picks_ours = chosen and Path(chosen).parent.resolve() == Path(sys.executable).parent.resolve()
    if picks_ours and os.access(script, os.X_OK):
        return [script, *arguments]
    return [sys.executable, script, *arguments]


def assumed_command(conf_file: str) -> list[str]:
    """The minion that was installed along with this program, on this config."""
    script = os.path.join(os.path.dirname(os.path.abspath(sys.argv[0])), "salt-minion")
    return [_as_installed(script), "-c", os.path.dirname(conf_file)]


def split(command: list[str]) -> tuple[str, list[str]]:
    """The interpreter, and the script with its arguments."""
    if "python" in os.path.basename(command[0]):
        return command[0], command[1:]
    return interpreter_of(command[0]) or sys.executable, command
