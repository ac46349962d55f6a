"""The Salt releases under test, and how to install each. It needs no library."""

import shutil
import subprocess
from pathlib import Path

# Each release, and the Python that its packages ship. None is the one that runs nox.
PYTHON_OF = {
    "3006.9": "3.10",
    "3006.29": "3.11",
    "3007.1": "3.10",
    "3007.16": "3.11",
    "3008.4": None,
    "3008.7": "3.14",
}
NEWEST = "3008.7"
OLDEST_OF_EACH_LINE = ("3006.9", "3007.1")
# pip cannot override the certifi that later releases ask for.
UPGRADE = ("3006.29", "3008.4")
ON_WINDOWS = ("3006.29", NEWEST)

_PINS = Path(__file__).parent / "pins"


def uv_arguments(release):
    """What `uv pip install` needs to install that release."""
    # Built with today's setuptools, old releases declare no dependencies.
    pins = _PINS / f"{release}.txt"
    return [
        *("--override", str(_PINS / "overrides.txt")),
        *(("--requirement", str(pins)) if pins.exists() else ()),
        f"salt=={release}",
        # Salt's packages ship bytecode. Without it, every start would pay for compiling.
        "--compile-bytecode",
    ]


def find_python(uv, version, cache):
    """An installed one of that version, or else conda-forge's, or else one that uv fetches."""
    found = subprocess.run([uv, "python", "find", "--system", version], capture_output=True)
    if found.returncode == 0:
        return found.stdout.decode().strip()
    if not shutil.which("micromamba"):
        return version
    folder = Path(cache, f"python-{version}")
    if not folder.exists():
        from_conda_forge(folder, f"python={version}")
    return str(folder / "bin/python")


def from_conda_forge(folder, *arguments):
    create = ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge"]
    subprocess.run([*create, *arguments], check=True)
