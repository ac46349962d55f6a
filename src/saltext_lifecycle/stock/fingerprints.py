"""Fingerprints of public keys."""

import contextlib
import hashlib
import re
from pathlib import Path
from typing import Any

from saltext_lifecycle.errors import BadInput

_PEM = re.compile(r"-----BEGIN [A-Z ]+-----([A-Za-z0-9+/=\s]+)-----END [A-Z ]+-----")
_HASH_BY_LENGTH = {32: "md5", 40: "sha1", 56: "sha224", 64: "sha256", 96: "sha384", 128: "sha512"}


def _body(pem: str) -> str:
    match = _PEM.search(pem)
    return "".join(f"{line}\n" for line in match[1].split()) if match else ""


def of(pem: str) -> str:
    """The SHA-256 that `key.finger` prints, without colons. Empty unless the key is whole."""
    body = _body(pem)
    return hashlib.sha256(body.encode()).hexdigest() if body else ""


def shown(fingerprint: str) -> str | None:
    return bytes.fromhex(fingerprint).hex(":") or None


def short(fingerprint: str) -> str:
    return fingerprint.replace(":", "")[:12]


def of_whole_file(pem: str) -> list[str]:
    """As `salt-key` prints it on 3008 before 3008.7, with and without a last line break."""
    forms = (f"{pem.strip()}\n", pem.strip())
    return [hashlib.sha256(form.encode()).digest().hex(":") for form in forms]


def parse(given: Any) -> str:
    digits = given.strip().lower().replace(":", "") if isinstance(given, str) else ""
    if len(digits) not in _HASH_BY_LENGTH or not re.fullmatch("[0-9a-f]+", digits):
        raise BadInput(
            f"{given!r:.120} is not a fingerprint. Give all of it, as `salt-key -f` "
            "or `salt-call --local key.finger` prints it."
        )
    return digits


def matches(parsed: str, pem: str) -> bool:
    # Salt 3008's `salt-key -f` hashes the whole text; everything else hashes the body alone.
    body, algorithm = _body(pem), _HASH_BY_LENGTH[len(parsed)]
    return bool(body) and any(
        hashlib.new(algorithm, form.encode()).hexdigest() == parsed for form in (body, pem)
    )


def of_file(path: str | Path) -> str:
    """As `key.finger` prints it, or '' if there is no whole key."""
    with contextlib.suppress(OSError):
        return shown(of(Path(path).read_text(errors="replace"))) or ""
    return ""
