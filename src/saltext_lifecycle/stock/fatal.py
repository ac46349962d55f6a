"""Salt says only in its log that a master has turned it away, and that it will exit."""

import logging
import sys
from types import FrameType
from typing import Any, NamedTuple

LOGGER = "salt.crypt"


class Verdict(NamedTuple):
    code: int
    reason: str
    pause: tuple[int, int]  # Salt's range of seconds, which damps a storm of restarts.


REJECTED = Verdict(77, "The master has rejected or denied this minion's key.", (10, 20))
WRONG_FINGER = Verdict(42, "The master's key does not match master_finger.", (0, 0))


def announced_by(record: logging.LogRecord) -> Verdict | None:
    if record.funcName == "_finger_fail" or "Does not match the authenticating" in str(record.msg):
        return WRONG_FINGER
    return REJECTED if "will now exit" in str(record.msg) else None


def refusal_in(record: logging.LogRecord) -> tuple[Any, bool] | None:
    """For a sign-in that Salt will try again: its AsyncAuth, and whether the key was rejected."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "handle_signin_response":
        frame = frame.f_back
    return (frame.f_locals["self"], "has rejected" in str(record.msg)) if frame else None


def keep_audible() -> None:
    """With logging set to `quiet`, the record would not even be made. Handlers still drop it."""
    logger = logging.getLogger(LOGGER)
    if not logger.isEnabledFor(logging.ERROR):
        logger.setLevel(logging.ERROR)
