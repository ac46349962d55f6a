"""Salt says only in its log that a master has turned it away, and that it will exit."""

import logging
import sys
from types import FrameType
from typing import Any, NamedTuple

import salt.version

LOGGER = "salt.crypt"
SIGN_IN_HANDLER, WRONG_FINGER_HANDLER = "handle_signin_response", "_finger_fail"
WILL_EXIT, HAS_REJECTED = "will now exit", "has rejected"


class Verdict(NamedTuple):
    code: int
    reason: str
    pause: tuple[int, int]  # Salt's range of seconds, which damps a storm of restarts.


REJECTED = Verdict(77, "The master has rejected or denied this minion's key.", (10, 20))
WRONG_FINGER = Verdict(42, "The master's key does not match master_finger.", (0, 0))


def announced_by(record: logging.LogRecord) -> Verdict | None:
    text = str(record.msg)
    if record.funcName == WRONG_FINGER_HANDLER or "Does not match the authenticating" in text:
        return WRONG_FINGER
    return REJECTED if WILL_EXIT in text else None


def refusal_in(record: logging.LogRecord) -> tuple[Any, bool] | None:
    """For a sign-in that Salt will try again: its AsyncAuth, and whether the key was rejected."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != SIGN_IN_HANDLER:
        frame = frame.f_back
    return (frame.f_locals["self"], HAS_REJECTED in str(record.msg)) if frame else None


def exits_cleanly() -> bool:
    """From 3008, stock Salt loses the exit code on its way out, and exits with 0."""
    return bool(salt.version.__version_info__[0] >= 3008)


def keep_audible() -> None:
    """With logging set to `quiet`, the record would not even be made. Handlers still drop it."""
    logger = logging.getLogger(LOGGER)
    if not logger.isEnabledFor(logging.ERROR):
        logger.setLevel(logging.ERROR)
