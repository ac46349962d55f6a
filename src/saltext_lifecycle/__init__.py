"""Safe self-restarts, key health and clean id reuse for Salt minions."""

import os
import sys

__version__ = "0.3.1"

# The minion's main process, whose hook must keep the code that it started with.
hooked_pid = 0


def code_stamp() -> str:
    """Changes when this package is installed again, and is empty once it has been removed."""
    try:
        status = os.stat(__file__)
    except OSError:
        return ""
    return f"{status.st_mtime_ns:x}-{status.st_size:x}"


IMPORTED_STAMP = code_stamp()


def use_installed_code() -> None:
    """Called by a door before its imports, so that after an upgrade it gets the library it fits."""
    if code_stamp() not in (IMPORTED_STAMP, "") and os.getpid() != hooked_pid:
        for name in [name for name in sys.modules if name.partition(".")[0] == __name__]:
            del sys.modules[name]
