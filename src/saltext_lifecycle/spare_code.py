"""A copy of this package beside the records, for when an upgrade removes the installed one."""

import contextlib
import os
import shutil
from pathlib import Path

import saltext_lifecycle
from saltext_lifecycle import system

_INSTALLED = Path(__file__).parent
_KEPT = 3  # The running minion's, a pending helper's, and the newest.

_spare: Path | None = None


def keep(records: Path) -> Path | None:
    """Returns the copy, which is made only once. Without one, only an upgrade can go wrong."""
    copies, target = records / "code", _copy_in(records)
    with contextlib.suppress(OSError):
        if not target.exists() and _is_installed():
            system.make_private_folder(copies)
            draft = copies / f".{os.getpid()}"
            shutil.copytree(_INSTALLED, draft / _INSTALLED.name, dirs_exist_ok=True)
            draft.rename(target.parent)
            for old in sorted(copies.iterdir(), key=os.path.getctime)[:-_KEPT]:
                shutil.rmtree(old)
    return find(records)


def find(records: Path) -> Path | None:
    """Like `keep`, but makes no copy."""
    global _spare
    with contextlib.suppress(OSError):
        # Root must not run what the minion's user could have written.
        is_ours = system.is_ours(records / "code") and system.is_ours(records)
        if is_ours and _copy_in(records).exists():
            _spare = _copy_in(records)
    return _spare


def _copy_in(records: Path) -> Path:
    return records / "code" / saltext_lifecycle.IMPORTED_STAMP / _INSTALLED.name


def _is_installed() -> bool:
    return saltext_lifecycle.code_stamp() == saltext_lifecycle.IMPORTED_STAMP


def main_script() -> str:
    """Each of our processes starts others of its own version."""
    folder = _spare if _spare and not _is_installed() and _spare.exists() else _INSTALLED
    return str(folder / "__main__.py")
