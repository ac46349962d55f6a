"""Our records on disk: private, versioned, and written atomically."""

import contextlib
import dataclasses
import json
import os
import tempfile
import time
import types
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from saltext_lifecycle import system
from saltext_lifecycle.errors import StoreError

FORMAT = 1
_DRAFT_LIFE = 600.0

T = TypeVar("T")


def make_folder(folder: Path) -> None:
    """Create the folder and any missing parent, each for its owner alone."""
    if not folder.is_dir():
        make_folder(folder.parent)
        system.make_private_folder(folder)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        make_folder(path.parent)
        yield
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error.strerror}.") from error


def write_bytes(path: Path, content: bytes) -> None:
    with writing(path):
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(descriptor)
            system.despite_sharing(lambda: os.replace(draft, path))
        except BaseException:
            os.unlink(draft)
            raise


def check_writable(folder: Path) -> None:
    with writing(folder), tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        file.write(b"\n")


def sweep(folder: Path) -> None:
    """Remove the drafts of writers that were killed. One may hold a whole config."""
    for draft in folder.glob(".*"):
        with contextlib.suppress(OSError):
            if abs(time.time() - draft.stat().st_mtime) > _DRAFT_LIFE:
                draft.unlink()


def write(path: Path, record: Any) -> None:
    """Save a dataclass."""
    write_bytes(path, json.dumps({"format": FORMAT, **vars(record)}, default=vars).encode())


def read(path: Path, kind: type[T]) -> T | None:
    """The dataclass that `write` saved, or None if there is no such file."""
    try:
        data = json.loads(system.despite_sharing(path.read_bytes))
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise ValueError(f"it is not a record of format {FORMAT}")
        return build(kind, data)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise StoreError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, TypeError) as error:
        raise StoreError(f"Cannot read {path}: {error}. Move the file away.") from error


def stamp(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does."""
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return ()


def build(kind: type[T], data: Any) -> T:
    """Turn parsed JSON into the annotated type, or raise TypeError."""
    return typing.cast(T, _build(kind, data))


def _build(kind: Any, data: Any) -> Any:
    if kind is Any or type(data) is kind or (kind is float and type(data) is int):
        return data
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if data is None else _build(arguments[0], data)
    if origin is list and isinstance(data, list):
        return [_build(arguments[0], item) for item in data]
    if origin is dict and isinstance(data, dict):
        return {key: _build(arguments[1], item) for key, item in data.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(data, dict):
        fields = [field for field in dataclasses.fields(kind) if field.name in data]
        return kind(**{field.name: _build(field.type, data[field.name]) for field in fields})
    raise TypeError(f"found {type(data).__name__} where {kind.__name__} belongs")


@contextlib.contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """Exclude other processes. The kernel frees the lock of one that dies.

    Without `wait`, a lock that another holds raises BlockingIOError.
    """
    with writing(path):
        descriptor = system.open_lock(path)
    try:
        with system.holding(descriptor, wait):
            yield
    finally:
        os.close(descriptor)
