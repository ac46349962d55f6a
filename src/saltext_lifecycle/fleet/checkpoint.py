"""Which minions an unfinished rolling restart has finished, for the rerun to skip."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from saltext_lifecycle import record_folders, store
from saltext_lifecycle.errors import BadInput, Refused, StoreError
from saltext_lifecycle.fleet.targets import Target


class Checkpoint:
    """A header and then a line for each minion, since rewriting a list each time is quadratic."""

    def __init__(self, opts: Mapping[str, Any], target: Target) -> None:
        self._header = {"format": store.FORMAT, "target": target.expression, "type": target.kind}
        name = hashlib.sha256(json.dumps(self._header).encode()).hexdigest()[:16]
        self._path = record_folders.master_folder(opts) / "rollouts" / f"{name}.jsonl"

    def finished(self) -> dict[str, str]:
        """Each finished minion, and the Salt version that it came back with."""
        with _using(self._path):
            if not self._path.exists():
                raise BadInput(
                    "No rolling restart of this target is unfinished, so there is none to resume."
                )
            # What follows the last newline was cut off by a crash.
            header, *lines = map(json.loads, self._path.read_bytes().split(b"\n")[:-1])
            if header != self._header:
                raise ValueError(f"it is not a record of format {store.FORMAT}")
            return {str(minion): str(version) for minion, version in lines}

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Two runs over one target would double the window."""
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(store.locked(self._path.with_suffix(".lock"), wait=False))
            except BlockingIOError:
                raise Refused("A rolling restart of this target is running already.") from None
            yield

    def begin(self, finished: Mapping[str, str]) -> None:
        store.write_bytes(self._path, b"".join(map(_line, [self._header, *finished.items()])))

    def add(self, minion: str, version: str) -> None:
        with _using(self._path), self._path.open("ab") as file:
            file.write(_line([minion, version]))

    def remove(self) -> None:
        with _using(self._path):
            self._path.unlink(missing_ok=True)


def _line(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"


@contextlib.contextmanager
def _using(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"Cannot use {path}: {error.strerror}.") from error
    except (ValueError, TypeError) as error:
        raise StoreError(f"Cannot read {path}: {error}. Run without resume.") from error
