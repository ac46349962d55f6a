"""A process that waits for the old minion to end and then becomes the command that starts one."""

import dataclasses
import json
import sys
from collections.abc import Callable
from pathlib import Path

from saltext_lifecycle import store, system
from saltext_lifecycle.processes import ProcessId, wait_for
from saltext_lifecycle.stock import instance, line

# A request to stop that the helper sent just before it died has been acted on by then.
_LAST_WORD = 2.0


@dataclasses.dataclass
class Errand:
    """Seeing to the next start, in a process that the helper's death does not end."""

    old: ProcessId
    helper: ProcessId
    records: str
    # The limit keeps a restart that never came off from undoing a deliberate stop, days later.
    patience: float

    def __str__(self) -> str:
        return json.dumps(self, default=vars)

    @classmethod
    def parse(cls, text: str) -> "Errand":
        return store.build(cls, json.loads(text))

    def await_stop(self, has_stopped: Callable[[], bool]) -> None:
        """Ends this process if the old minion does not stop."""
        wait_for(lambda: has_stopped() or not self.helper.alive(), self.patience)
        if wait_for(has_stopped, _LAST_WORD):
            return
        minion = instance.published(Path(self.records))
        is_called_off = self.helper.alive() or (minion and line.carries_on(minion))
        if not wait_for(has_stopped, 0 if is_called_off else self.patience):
            sys.exit("The old minion did not stop.")

    def await_exit(self) -> None:
        self.await_stop(lambda: not self.old.alive())


def main(text: str, *command: str) -> None:
    Errand.parse(text).await_exit()
    system.become(list(command))
