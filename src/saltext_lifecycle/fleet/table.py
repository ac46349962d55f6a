"""A fleet report as text for a terminal."""

from collections.abc import Mapping
from typing import Any

from saltext_lifecycle.stock.console import printable

# One long id or list must not push every other row off the screen.
_WIDEST_PADDING = 48


def _restart_row(row: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "OUTCOME": _words(row["outcome"]),
        "SALT": row["version"],
        "SECONDS": row["seconds"],
        "NOTE": row["message"],
    }


def _status_row(row: Mapping[str, Any]) -> dict[str, Any]:
    last = f"{_words(row['last_restart'])} {row['last_restart_at']}".strip()
    return {
        "HEALTH": _words(row["health"]),
        "WATCHDOG": row["watchdog"],
        "RUNNING": row["running"],
        "INSTALLED": row["installed"],
        "LAST RESTART": f"{row['pending']} now" if row["pending"] else last,
        "DRIFT": ", ".join(row["drift"]),
        "SALT LACKS": ", ".join(row["compatibility"]),
        "NOTE": " ".join(row["problems"]),
    }


def _words(name: str) -> str:
    return name.replace("_", " ")


def _table(minions: Mapping[str, Mapping[str, Any]]) -> list[str]:
    rows = [
        {"MINION": minion, **(_restart_row(row) if "outcome" in row else _status_row(row))}
        for minion, row in minions.items()
    ]
    cells = [list(rows[0])] + [
        ["-" if cell in (None, "") else printable(cell) for cell in row.values()] for row in rows
    ]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def render(report: Mapping[str, Any]) -> str:
    lines = []
    if minions := report.get("minions"):
        counts = ", ".join(f"{count} {_words(name)}" for name, count in report["summary"].items())
        lines += [*_table(minions), "", printable(counts)]
    lines += map(printable, report.get("errors", ()))
    for warning in report.get("warnings", ()):
        lines += ["", f"WARNING: {printable(warning)}"]
    return "\n".join(lines)
