"""Start one of our own processes: python path/to/__main__.py NAME [ARG...]

It is run by path, because the interpreter of an upgraded Salt may not have this package installed.
"""

import importlib
import importlib.util
import os
import sys

PROGRAMS = {
    "cache-trial": "identity.cache_trial",
    "messenger": "restart.messenger",
    "helper": "restart.helper",
    "keeper": "managers.keeper",
    "preflight": "restart.inspection",
    "probe": "health.probe",
    "recover": "health.recover",
    "watchdog": "health.watchdog",
    "start-service": "managers.windows",
    "supervisord": "managers.supervisord",
    "starter": "managers.starter",
}


def main() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    # Our folders have names like `cache` and `modules`, which must not shadow anything.
    sys.path[:] = [entry for entry in sys.path if entry != os.path.realpath(folder)]
    spec = importlib.util.spec_from_file_location("saltext_lifecycle", f"{folder}/__init__.py")
    assert spec and spec.loader
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    if sys.platform == "win32" and sys.argv[1] == "helper":
        # A service stop would end the job's process tree. Leaving it takes a second start, so
        # that comes before the slow imports.
        importlib.import_module(f"{spec.name}.system").leave_parent()
    importlib.import_module(f"{spec.name}.{PROGRAMS[sys.argv[1]]}").main(*sys.argv[2:])


if __name__ == "__main__":
    main()
