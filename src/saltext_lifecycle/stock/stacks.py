"""What the threads of the main process are doing."""

import sys
import threading
import traceback

# Where the event loop is held up by slow work or by a master, and is not frozen.
PATIENT_FUNCTIONS = {
    ("pillar/__init__.py", "compile_pillar"): "pillar",
    ("loader/__init__.py", "grains"): "grains",
    ("minion.py", "_load_modules"): "modules",
    ("loader/lazy.py", "_load_module"): "modules",
    ("minion.py", "__init__"): "startup",
    ("minion.py", "resolve_dns"): "master",
    ("crypt.py", "authenticate"): "master",
    ("utils/asynchronous.py", "wrap"): "master",
}


def main_activity() -> str:
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame:
        file = frame.f_code.co_filename.replace("\\", "/").rpartition("/salt/")[2]
        if activity := PATIENT_FUNCTIONS.get((file, frame.f_code.co_name)):
            return activity
        frame = frame.f_back
    return ""


def dump() -> str:
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    return "\n".join(
        f"Thread {names.get(ident, ident)}:\n{''.join(traceback.format_stack(frame))}"
        for ident, frame in sys._current_frames().items()
    )
