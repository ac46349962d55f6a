"""A minion's connections to its masters, as seen by a thread inside its main process."""

import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any, TypeVar

from saltext_lifecycle.stock.network import publish_port, uses_a_master

T = TypeVar("T")

# Where an AsyncAuth keeps the future of its sign-in: before 3008.7, and since.
SIGN_IN_UNDER_WAY = ("_authenticate_future", "_sign_in_task")


def has_several_masters(opts: Mapping[str, Any]) -> bool:
    return uses_a_master(opts) and isinstance(opts["master"], list) and len(opts["master"]) > 1


def uses_one_at_a_time(opts: Mapping[str, Any]) -> bool:
    return opts["master_type"] in ("failover", "distributed")


def _spellings(opts: Mapping[str, Any]) -> tuple[str, ...]:
    """How a config may name the master that these options lead to."""
    host, port = opts["master"], opts["master_port"]
    return str(host), f"[{host}]", f"{host}:{port}", f"[{host}]:{port}"


def publishing_master() -> str:
    """For a matcher. Its own `__opts__` are shared by all masters, and miss a failover."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "_target_load":
        frame = frame.f_back
    return _spellings(frame.f_locals["self"].opts)[-1] if frame else ""


class Connections:
    def __init__(self, daemon: Any, minions: Callable[[], list[Any]]) -> None:
        self._daemon, self._minions = daemon, minions
        # For each master: the sign-in that it last refused, and whether it rejected the key.
        self._refusals: dict[str, tuple[Any, bool]] = {}

    def _configured(self) -> list[str]:
        config = self._daemon.config
        listed = config["master"] if isinstance(config["master"], list) else [config["master"]]
        return [str(master) for master in listed] if uses_a_master(config) else []

    def by_master(self) -> dict[str, Any]:
        """Each master as the config names it, and the object that has tuned in to it, if any."""
        connected = [minion for minion in self._minions() if minion.connected]
        found = {name: minion for minion in connected for name in _spellings(minion.opts)}
        return {master: found.get(master) for master in self._configured()}

    def _in_use(self) -> dict[str, Any]:
        return {master: minion for master, minion in self.by_master().items() if minion}

    def attached(self) -> dict[str, bool]:
        return {master: minion is not None for master, minion in self.by_master().items()}

    def can_send(self) -> set[str]:
        """While Salt reconnects to a master, it drops the events that it is given."""
        return {master for master, minion in self._in_use().items() if minion.req_channel}

    def signing_in(self) -> list[str]:
        """The masters that Salt itself is trying to sign in to. One more try changes nothing."""
        in_use = self._in_use()
        has_standbys = in_use and uses_one_at_a_time(self._daemon.config)
        return [
            master
            for master in (in_use if has_standbys else self._configured())
            if master not in in_use
            or master in self._retrying()
            or not in_use[master].pub_channel.auth.authenticated
        ]

    def has_signed_in(self) -> bool:
        """True from the sign-in on, while the minion may still wait for its pillar."""
        crypt = sys.modules.get("salt.crypt")
        return bool(crypt and crypt.AsyncAuth.creds_map)

    def read_so_far(self) -> dict[str, tuple[int, int]]:
        """For each master: a hash of its AES key, and the number of the last publish decrypted."""
        auths = {master: minion.pub_channel.auth for master, minion in self._in_use().items()}
        return {
            master: (hash(auth.creds["aes"]), auth.crypticle.serial)
            for master, auth in auths.items()
        }

    def subscription(self, master: str) -> tuple[int, str]:
        """The master's publish port and the AES key that the minion has, or 0 and ''."""
        if not (minion := self.by_master().get(master)):
            return 0, ""
        credentials = minion.pub_channel.auth.creds
        key = credentials["aes"]
        return publish_port(minion.opts, credentials), key if type(key) is str else key.decode()

    def by_configured_master(self, by_spelling: dict[str, T]) -> dict[str, T]:
        """Rekey what was noted under `publishing_master()`."""
        noted = {master: _spellings(each.opts)[-1] for master, each in self._in_use().items()}
        return {master: by_spelling[name] for master, name in noted.items() if name in by_spelling}

    def set_rejected_retry(self, value: bool) -> None:
        """As if the config said so. Each connection copies the config when it is made."""
        for opts in (self._daemon.config, *(minion.opts for minion in self._minions())):
            opts["rejected_retry"] = value

    def note_refusal(self, auth: Any, is_rejection: bool) -> None:
        """Each channel may have an AsyncAuth of its own, which we meet only when it logs this."""
        for sign_in in filter(None, (getattr(auth, name, None) for name in SIGN_IN_UNDER_WAY)):
            for master in set(self._configured()).intersection(_spellings(auth.opts)):
                self._refusals[master] = sign_in, is_rejection

    def _retrying(self) -> dict[str, bool]:
        refusals = list(self._refusals.items())
        return {master: rejects for master, (sign_in, rejects) in refusals if not sign_in.done()}

    def rejected_by(self) -> list[str]:
        """The masters whose last answer to Salt's own sign-in was a rejection."""
        return [master for master, is_rejection in self._retrying().items() if is_rejection]

    def is_rejected_by_all(self) -> bool:
        return set(self.rejected_by()) == set(self._configured())
