"""The files that make up a minion's config, as the daemon finds them."""

import contextlib
import glob
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import salt.utils.dictupdate
import salt.utils.yaml
import yaml

from saltext_lifecycle.stock.names import SALTS_OWN_CONFIG

# The start of a YAML error, up to where it could quote anything of the file's but punctuation.
_PARSERS_OWN_WORDS = re.compile(r"(?:[A-Za-z ,-]|'[][{},:]'|'?<[a-z ]+>'?)*")


class ConfigFiles:
    def __init__(self, conf_file: str, minion_id: str = "") -> None:
        self.conf_file = conf_file
        self.patterns = [glob.escape(conf_file)]
        self.contents: dict[str, bytes] = {}  # In the order in which they override each other.
        self.unreadable: dict[str, str] = {}
        self.loops: list[str] = []
        if os.path.lexists(conf_file):
            self._read(conf_file)
        name = os.path.basename(conf_file)
        usual = "proxy.d/*.conf" if name == "proxy" else "minion.d/*.conf"
        default = self.value(conf_file, "default_include", usual)
        # Salt merges the files within each of these layers, and each replaces the one before.
        self._layers = [[conf_file]]
        layers = [default, self.value(conf_file, "include")]
        if name == "proxy" and isinstance(default, str):
            folder, pattern = os.path.split(default)
            layers.insert(1, os.path.join(folder, minion_id, pattern))  # Each proxy has its own.
        for patterns in layers:
            self._layers.append([])
            self._include(patterns, [conf_file])

    def _read(self, path: str) -> None:
        try:
            self.contents[path] = Path(path).read_bytes()
        except OSError as error:
            self.unreadable[path] = str(error.strerror)

    def _include(self, patterns: Any, chain: list[str]) -> None:
        for pattern in patterns if isinstance(patterns, list) else [patterns]:
            if not pattern or not isinstance(pattern, str):
                continue
            pattern = os.path.join(os.path.dirname(chain[-1]), os.path.expanduser(pattern))
            self.patterns.append(pattern)
            for path in map(os.path.normpath, sorted(glob.glob(pattern))):
                if path in chain[1:]:
                    self.loops.append(chain[-1])
                elif os.path.basename(path) != SALTS_OWN_CONFIG:
                    self._read(path)
                    self._layers[-1].append(path)
                    self._include(self.value(path, "include"), [*chain, path])

    def value(self, path: str, name: str, default: Any = None) -> Any:
        """One file's value for a setting. Parsing is slow, so it is tried only where it may pay."""
        content = self.contents.get(path, b"")
        outside_comments = rb"(?:^|[\r\n])[^#\r\n]*" + name.encode()
        if name.encode() in content and re.search(outside_comments, content):
            with contextlib.suppress(Exception):  # `faults` reports it, without quoting it.
                return salt.utils.yaml.safe_load(content.decode()).get(name, default)
        return default

    def values(self, name: str) -> list[Any]:
        return [value for path in self.contents if (value := self.value(path, name)) is not None]

    def effective(self, name: str) -> Any:
        """A setting's value from the files that parse, or None."""
        for layer in reversed(self._layers):
            merged: dict[str, Any] = {}
            for path in layer:
                if (value := self.value(path, name)) is not None:
                    salt.utils.dictupdate.update(merged, {name: value}, merge_lists=True)
            if merged:
                return merged[name]
        return None

    def texts(self, except_for: Collection[str]) -> set[str]:
        """Each line of each value in the files that parse, but for the values of those settings."""
        found: set[str] = set()
        for content in self.contents.values():
            with contextlib.suppress(Exception):
                for name, value in salt.utils.yaml.safe_load(content.decode()).items():
                    found.update(() if name in except_for else _lines_in(value))
        return found - {""}

    def place_of(self, name: str) -> str:
        """The file and line that gives a setting its value, or '' if none does."""
        for path, content in reversed(self.contents.items()):
            with contextlib.suppress(yaml.YAMLError):
                root = yaml.compose(content, yaml.SafeLoader) if name.encode() in content else None
                for key, _ in root.value if isinstance(root, yaml.MappingNode) else []:
                    if key.value == name:
                        return f"{path}, line {key.start_mark.line + 1}"
        return ""

    def faults(self) -> Iterator[str]:
        """Why Salt could not load the files. Never quotes them, as they may hold secrets."""
        for path, reason in self.unreadable.items():
            yield f"{path}: {reason}."
        for path in self.loops:
            yield f"{path}: its `include` leads back to itself."
        for path, content in self.contents.items():
            if fault := _syntax_fault(content):
                yield f"{path}, {fault}."


def _lines_in(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [line for item in items for line in _lines_in(item)]
    return [line.strip() for line in str(value).splitlines()]


def _unquoted(text: str | None) -> str:
    match = _PARSERS_OWN_WORDS.match(text or "")
    return match[0].strip(" ,") if match else ""


def _syntax_fault(content: bytes) -> str:
    try:
        parsed = salt.utils.yaml.safe_load(content.decode())
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        return f"line {line}: this is not UTF-8 text"
    except yaml.MarkedYAMLError as error:
        mark, opened = error.problem_mark, error.context_mark
        line = mark.line + 1 if mark else 1
        began = opened.line + 1 if opened else line
        where = f"line {line}" if began == line else f"line {began} to {line}"
        if re.search("tag|alias|anchor|cannot start any token", f"{error.context} {error.problem}"):
            return f"{where}: a value starts with a character such as ! * & or %. Put it in quotes"
        context = _unquoted(error.context)
        return f"{where}: {_unquoted(error.problem)}" + (f" ({context})" if context else "")
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        return f"line {line}: {error.reason}"
    except Exception as error:  # A tag such as !!int fails as its constructor pleases.
        return f"line unknown: a value cannot be read ({type(error).__name__})"
    if parsed and not isinstance(parsed, dict):
        return "line 1: the file must hold `setting: value` lines, with a space after the colon"
    return ""
