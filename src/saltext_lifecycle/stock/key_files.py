"""The key files in a minion's pki_dir, checked without a master."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from saltext_lifecycle.errors import Refused

PAIR = ("minion.pem", "minion.pub")
MASTER_KEY = "minion_master.pub"
RESTORE = "Restore the key pair, or the old pki_dir."


def has_no_pair(opts: Mapping[str, Any]) -> bool:
    """Salt then makes one, when it first reaches for a master."""
    return not any(Path(opts["pki_dir"], name).exists() for name in PAIR)


def _load(path: Path, loader: Callable[[bytes], Any]) -> Any:
    try:
        return loader(path.read_bytes())
    except FileNotFoundError:
        raise Refused(f"{path} is missing") from None
    except OSError as error:
        raise Refused(f"{path} cannot be read ({error.strerror})") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise Refused(f"{path} is damaged: it holds no key") from None


def fault(opts: Mapping[str, Any]) -> tuple[str, str] | None:
    """What is wrong with the files, and the remedy."""
    private, public, master = (Path(opts["pki_dir"], name) for name in (*PAIR, MASTER_KEY))
    try:
        key = _load(private, lambda text: serialization.load_pem_private_key(text, None))
        half = _load(public, serialization.load_pem_public_key)
    except Refused as error:
        return str(error), RESTORE
    if key.public_key().public_numbers() != half.public_numbers():
        return f"{private} is not the other half of {public.name}", RESTORE
    try:
        if master.exists():
            _load(master, serialization.load_pem_public_key)
    except Refused as error:
        return str(error), "Copy master.pub from the master to that path."
    return None
