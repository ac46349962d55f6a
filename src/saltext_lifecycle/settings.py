"""The settings under the `minion_lifecycle` config key, and the checks that arguments share."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from saltext_lifecycle.errors import BadInput

CONFIG_KEY = "minion_lifecycle"
MAX_TEXT = 500
MAX_SECONDS = 30 * 86400
# For this many checks after a change to a master's keys, we do nothing that stock Salt would not.
KEY_GRACE_CHECKS = 10
MANAGERS = (
    *("systemd", "windows", "launchd", "rc", "supervisord", "runit", "s6", "openrc", "sysv"),
    *("command", "daemon", "foreground"),
)

Check = Callable[[str, Any], Any]

_DURATION = re.compile(r"(\d+(?:\.\d+)?) *([smhd]?)")
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_FLAGS = {"true": True, "yes": True, "on": True, "1": True}
_FLAGS |= {"false": False, "no": False, "off": False, "0": False}


def _wrong(name: str, expected: str, value: Any) -> BadInput:
    return BadInput(f"{name} must be {expected}, not {value!r:.60}.")


def seconds(name: str, value: Any) -> float:
    """A duration such as 90, '90', '15m' or '2h'."""
    match = _DURATION.fullmatch(str(value).strip())
    if not match:
        raise _wrong(name, "a number of seconds, or a duration such as 15m or 2h", value)
    result = float(match[1]) * _UNIT_SECONDS[match[2]]
    if result > MAX_SECONDS:
        raise _wrong(name, "at most 30 days", value)
    return result


def positive_seconds(name: str, value: Any) -> float:
    if not (result := seconds(name, value)):
        raise _wrong(name, "more than 0", value)
    return result


def interval(name: str, value: Any) -> float:
    if (result := seconds(name, value)) < 1:
        raise _wrong(name, "at least 1 second", value)
    return result


def count(name: str, value: Any) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", str(value).strip()):
        raise _wrong(name, "a whole number", value)
    return int(value)


def flag(name: str, value: Any) -> bool:
    try:
        return _FLAGS[str(value).strip().lower()]
    except KeyError:
        raise _wrong(name, "true or false", value) from None


def text(name: str, value: Any) -> str:
    """One printable line. Salt reads `reason=1234` as a number, so numbers are text too."""
    if value is None:
        return ""
    if isinstance(value, dict | list | bytes):
        raise _wrong(name, "text (put it in quotes)", value)
    if len(str(value)) > MAX_TEXT:
        raise BadInput(f"{name} is longer than the limit of {MAX_TEXT} characters.")
    result = " ".join(str(value).splitlines())
    if re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", result):
        raise _wrong(name, "text without control characters", value)
    return result


def one_of(*choices: str) -> Check:
    def check(name: str, value: Any) -> str:
        if value not in choices:
            raise _wrong(name, "one of " + ", ".join(choices), value)
        return str(value)

    return check


def reject_unknown(kind: str, given: Collection[Any], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            import difflib  # Only mistakes pay for it.

            close = difflib.get_close_matches(str(name), known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"Known: {', '.join(known)}."
            raise BadInput(f"Unknown {kind} {name!r:.60}. {hint}")


def _setting(default: Any, check: Check) -> Any:
    return dataclasses.field(default=default, metadata={"check": check})


@dataclasses.dataclass(frozen=True)
class Settings:
    drain_timeout: float = _setting(900.0, seconds)
    on_timeout: str = _setting("abort", one_of("abort", "force"))
    splay: float = _setting(0.0, seconds)
    stop_timeout: float = _setting(30.0, positive_seconds)
    start_timeout: float = _setting(120.0, positive_seconds)
    rollback: bool = _setting(True, flag)
    manager: str = _setting("", one_of(*MANAGERS))
    service: str = _setting("", text)
    check_interval: float = _setting(60.0, interval)
    key_interval: float = _setting(600.0, interval)
    exit_grace: float = _setting(120.0, seconds)
    observe_only: bool = _setting(False, flag)
    cache_driver: str = _setting("localfs", text)

    @classmethod
    def read(cls, opts: Mapping[str, Any]) -> "Settings":
        section = opts.get(CONFIG_KEY)
        if section is None:
            return cls()
        if not isinstance(section, Mapping):
            raise _wrong(CONFIG_KEY, "a mapping of settings", section)
        reject_unknown(f"{CONFIG_KEY} setting", section, _CHECKS)
        return cls().override(section, f"{CONFIG_KEY}:")

    @classmethod
    def read_or_default(cls, opts: Mapping[str, Any]) -> "Settings":
        """For work that must go on despite a mistake in the settings, which `status` reports."""
        with contextlib.suppress(BadInput):
            return cls.read(opts)
        return cls()

    @property
    def key_grace(self) -> float:
        return KEY_GRACE_CHECKS * self.check_interval

    def override(self, values: Mapping[str, Any], prefix: str = "") -> "Settings":
        """These settings with each given value in place. None means not given."""
        given = {name: value for name, value in values.items() if value is not None}
        checked = {name: _CHECKS[name](prefix + name, value) for name, value in given.items()}
        return dataclasses.replace(self, **checked)


_CHECKS: dict[str, Check] = {
    field.name: field.metadata["check"] for field in dataclasses.fields(Settings)
}
