"""Recording each refused request, or `wait` would report the restart before it."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import Any

from saltext_lifecycle import record_folders, settings
from saltext_lifecycle.errors import BadInput, LifecycleError, Refused
from saltext_lifecycle.restart import record, report
from saltext_lifecycle.stock import caller, line


class RejectedKey(Refused):
    """A master rejects the minion's key. Anything sent to it would make the minion exit."""


@contextlib.contextmanager
def recorded(opts: Mapping[str, Any], reason: Any, test: Any, finding: str = "") -> Iterator[None]:
    """`reason` and `test` are as the user gave them, and may be what is refused."""
    began = time.time()
    try:
        yield
    except LifecycleError as error:
        # Where the records themselves are at fault, the first error already says so.
        with contextlib.suppress(LifecycleError):
            is_test = test is not None and settings.flag("test", test)
            if not is_test and (minion := caller.running_minion(opts)):
                restart = record.Restart.of(minion.main, began)
                with contextlib.suppress(BadInput):
                    restart.add_request(settings.text("reason", reason), None)
                restart.finding = finding
                restart.advance("refused", str(error))
                with record.editing(record_folders.minion_folder(opts)) as journal:
                    journal.add(restart)
                    if not isinstance(error, RejectedKey) and line.is_tuned_in(minion):
                        report.send(journal, minion.profile)
        raise
