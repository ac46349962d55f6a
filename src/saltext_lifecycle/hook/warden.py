"""Keeps one watchdog running while the beacon is configured, and passes its events on."""

import contextlib
import json
import logging
import threading
import time
from typing import Any

from saltext_lifecycle import store, system
from saltext_lifecycle.errors import BadInput, StoreError
from saltext_lifecycle.health import beacon_config
from saltext_lifecycle.processes import ProcessId, end, our_command
from saltext_lifecycle.settings import Settings
from saltext_lifecycle.stock import internals, launcher
from saltext_lifecycle.stock.instance import Instance
from saltext_lifecycle.stock.main_process import MainProcess

log = logging.getLogger(__name__)

# A watchdog that keeps dying is not started more often than this.
_RESPAWN_AFTER = 5.0
# Salt does not call a beacon from a config file once pillar has any beacons.
_BEACON_OVERDUE = 5.0


class Warden:
    def __init__(
        self,
        process: MainProcess,
        minion: Instance,
        opts: dict[str, Any],
        env: dict[str, str],
        umask: int,
    ) -> None:
        self._process, self._minion, self._opts, self._environment = process, minion, opts, env
        self._umask = umask
        self._lock = threading.RLock()
        self._config: list[Any] | None = None
        self._watchdog: ProcessId | None = None
        self._spawned_at = -_RESPAWN_AFTER
        self._retired = False
        self._remembered = minion.profile.folder / "armed"
        self._offered: list[dict[str, Any]] = []
        self._offered_at = 0.0
        self._recipients: list[str] | None = None  # None leaves the sending to the beacon.
        # Saved, or a minion stopped before the watchdog's next look would send them again.
        self._sent_file, self.sent = minion.profile.folder / "sent", 0

    def recall(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            self.sent = int(self._sent_file.read_text())

    def tend(self) -> None:
        with self._lock:
            config = self._wanted_config()
            if config != self._config:
                self._dismiss()
                self._config, self._spawned_at = config, -_RESPAWN_AFTER
                self._remember(config)
            if self._watchdog and not self._watchdog.alive():
                log.warning("minion_lifecycle: the watchdog died and is replaced")
                self._dismiss()
            is_due = time.monotonic() - self._spawned_at >= _RESPAWN_AFTER
            if config and is_due and not (self._watchdog or self._retired):
                self._spawn(config[0])

    def retire(self) -> None:
        with self._lock:
            self._retired = True
            self._dismiss()

    def _wanted_config(self) -> list[Any]:
        config = beacon_config.find(self._process.beacon_sections())
        if config or self._process.is_tuned_in():
            return config
        # A minion that is not let in gets no pillar, and that is when the watchdog is needed.
        with contextlib.suppress(OSError, ValueError):
            return list(json.loads(self._remembered.read_bytes()))
        return []

    def _remember(self, config: list[Any]) -> None:
        with contextlib.suppress(OSError, StoreError):
            if config:
                store.write_bytes(self._remembered, json.dumps(config, default=str).encode())
            else:
                self._remembered.unlink()

    def _dismiss(self) -> None:
        if self._watchdog and end([self._watchdog], 2):
            system.reap(self._watchdog.pid)
            self._watchdog = None

    def _spawn(self, config: Any) -> None:
        try:
            settings = Settings.read(self._opts).override(beacon_config.parse(config))
        except BadInput as error:
            log.error("minion_lifecycle: %s The watchdog only observes until that is fixed.", error)
            settings = Settings(observe_only=True)
        policy = {name: getattr(settings, name) for name in beacon_config.OVERRIDES}
        policy |= self._process.reconnect_policy()
        lost = set(self._minion.profile.lost)
        policy["rejected_retry"] = (
            bool(self._opts["rejected_retry"]) or internals.EXIT_MESSAGE in lost
        )
        policy["finds_freezes"] = internals.SLOW_WORK not in lost
        policy["finds_deafness"] = not lost & {internals.PUBLISH_HANDLER, internals.SUBSCRIBER}
        python, _ = launcher.split(self._minion.command)
        masters = self._process.masters.attached()
        arguments = [self._minion.profile.records, json.dumps(policy), f"{self._umask:o}", *masters]
        command = our_command(python, "watchdog", *arguments)
        self._spawned_at = time.monotonic()
        try:
            self._watchdog = ProcessId.of(system.spawn(command, self._environment))
        except OSError as error:
            log.error("minion_lifecycle: cannot start the watchdog: %s", error)

    def offer(self, events: list[dict[str, Any]], masters: list[str]) -> None:
        """The watchdog repeats its events until `sent` covers them."""
        with self._lock:
            fresh = [event for event in events if event["sequence"] > self.sent]
            if not (fresh and self._offered):
                self._offered_at = time.monotonic()
            self._offered = fresh
            # Salt sends a beacon's events to every master, and one that rejects us must get none.
            attached = [name for name, is_in in self._process.masters.attached().items() if is_in]
            is_overdue = time.monotonic() - self._offered_at > _BEACON_OVERDUE
            is_ours_to_send = masters != attached or is_overdue
            self._recipients = masters if is_ours_to_send else None
        if fresh and is_ours_to_send:
            # Taken there, or events would count as sent by a loop that never turns again.
            self._process.on_loop(lambda: self._send_to(masters))

    def _send_to(self, masters: list[str]) -> None:
        if events := self.take_events(masters):
            self._process.send_beacon_events(masters, beacon_config.NAME, events)

    def take_events(self, recipients: list[str] | None = None) -> list[dict[str, Any]]:
        """Called on the event loop, so it never waits."""
        connected = self._process.masters.can_send()
        can_send = connected if recipients is None else connected.intersection(recipients)
        if not can_send or not self._lock.acquire(blocking=False):
            return []
        events: list[dict[str, Any]] = []
        if recipients == self._recipients:
            events, self._offered = self._offered, []
        self.sent = max([self.sent, *(event["sequence"] for event in events)])
        if events:
            with contextlib.suppress(OSError):
                self._sent_file.touch(0o600)
                self._sent_file.write_text(str(self.sent))
        self._lock.release()
        return [{**event, "tag": event["state"]} for event in events]
