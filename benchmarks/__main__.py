"""python -m benchmarks [NAME...]. Exits non-zero if a target is missed."""

import importlib
import os
import platform
import sys

import salt.version

NAMES = ("restart", "managers", "fleet", "health", "overhead", "identity", "functions")
KNOWN = (*NAMES, "windows")  # That one needs Wine.

chosen = sys.argv[1:] or NAMES
if unknown := set(chosen) - set(KNOWN):
    sys.exit(f"No benchmark {unknown.pop()!r}. There are: {', '.join(KNOWN)}.")
print(
    f"Salt {salt.version.__version__}, Python {platform.python_version()}, {os.cpu_count()} cores"
)
missed = [name for name in chosen if not importlib.import_module(f"benchmarks.{name}").run()]
sys.exit(f"Targets missed: {', '.join(missed)}" if missed else 0)
