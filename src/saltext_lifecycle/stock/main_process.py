"""The minion's main process, as seen by a thread inside it."""

import concurrent.futures
import contextlib
import copy
import getpass
import itertools
import logging
import multiprocessing
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import salt.version

from saltext_lifecycle import stop_signals, system
from saltext_lifecycle.processes import FOREVER, end, multiprocessing_children, wait_for
from saltext_lifecycle.stock import job_process
from saltext_lifecycle.stock.connections import Connections, uses_one_at_a_time
from saltext_lifecycle.stock.names import KEEPALIVE_CHILD
from saltext_lifecycle.stock.network import accepts_connections, hang_up, longest_return_timer

# A loop that takes longer is busy with something other than a fork.
_TURN_WITHIN = 1.0


class MainProcess:
    def __init__(self, daemon: Any) -> None:
        self._daemon = daemon
        self._channels: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._channel_numbers = itertools.count()
        self.masters = Connections(daemon, lambda: self._minions)

    @classmethod
    def around_caller(cls) -> "MainProcess | None":
        """The minion daemon that is calling us. Salt keeps no other reference to it."""
        daemons = sys.modules.get("salt.cli.daemons")
        if not daemons or multiprocessing.current_process().name not in _MAIN_NAMES:
            return None
        frame: FrameType | None = sys._getframe()
        while frame:
            if frame.f_code.co_name == "start" and isinstance(
                caller := frame.f_locals.get("self"), (daemons.Minion, daemons.ProxyMinion)
            ):
                return cls(caller)
            frame = frame.f_back
        return None

    def is_established(self) -> bool:
        """Past the "already running" check and the drop to `user:`."""
        return hasattr(self._daemon, "minion") and (
            not system.is_root() or self._daemon.config["user"] in ("root", getpass.getuser())
        )

    @property
    def _minions(self) -> list[Any]:
        """One object for each master, added when it has tuned in."""
        return list(self._daemon.minion.minions) if hasattr(self._daemon, "minion") else []

    def is_tuned_in(self) -> bool:
        return bool(self._minions)

    def is_stopping(self) -> bool:
        """Somebody has told the minion to stop."""
        return stop_signals.has_come() or not threading.main_thread().is_alive()

    def on_loop(self, callback: Callable[[], object]) -> None:
        loop = self._daemon.minion.io_loop
        # Tornado's loop before 3008, asyncio's since.
        (getattr(loop, "add_callback", None) or loop.call_soon_threadsafe)(callback)

    def hold_loop(self, until: Callable[[], bool], seconds: float) -> None:
        """Keep Salt from starting jobs. While it forks one, SIGTERM would kill it outright."""
        is_held = threading.Event()

        def hold() -> None:
            is_held.set()
            wait_for(until, seconds)

        self.on_loop(hold)
        is_held.wait(_TURN_WITHIN)

    def connections(self) -> dict[str, int]:
        """For each master that is connected, a number that changes whenever Salt redials it."""
        numbers = {}
        for minion in self._minions:
            if minion.connected and (channel := minion.req_channel):
                number = self._channels.setdefault(channel, next(self._channel_numbers))
                numbers[str(minion.opts["master"])] = number
        return numbers

    def flush_requests(self) -> dict[str, int]:
        """Wait for what was queued so far. Returns the connections that have delivered all of it.

        Requests leave one at a time and in order, so the answer to ours vouches for the earlier.
        """
        before = self.connections()
        # A master that rejects the key would never answer, and takes no return either.
        skipped = [self.masters.by_master()[master] for master in self.masters.rejected_by()]
        willing = [each for each in self._minions if each.connected and each not in skipped]
        flushed = [str(each.opts["master"]) for each in willing if self._flush(each)]
        unchanged = before.items() & self.connections().items()
        return {master: number for master, number in unchanged if master in flushed}

    def _flush(self, minion: Any) -> bool:
        if not accepts_connections(minion.opts["master_ip"], minion.opts["master_port"]):
            return False
        # An earlier request that timed out queues again behind ours, once for each of its tries.
        # If one of ours fails, that request may have used them all up.
        answers = [self._round_trip(minion) for _ in range(minion.opts["return_retry_tries"])]
        return all(answers)

    def _round_trip(self, minion: Any) -> bool:
        # The master drops an event without a tag, after answering.
        channel, answered = minion.req_channel, self._send_event(minion, {}, tries=1)
        # A request on a channel that Salt has closed to redial may never be answered.
        wait_for(lambda: answered.done() or minion.req_channel is not channel, FOREVER)
        return answered.done() and answered.result()

    def _send_event(
        self, minion: Any, content: dict[str, Any], tries: int
    ) -> "concurrent.futures.Future[bool]":
        answered: concurrent.futures.Future[bool] = concurrent.futures.Future()

        def note_answer(request: Any) -> None:
            # Salt 3008 cancels the request that is on its way when it redials.
            answered.set_result(not request.cancelled() and not request.exception())

        def send() -> None:
            try:
                load = {"cmd": "_minion_event", "id": minion.opts["id"], "tok": minion.tok}
                timeout = longest_return_timer(minion.opts)
                request = minion.req_channel.send(load | content, timeout=timeout, tries=tries)
                if not hasattr(request, "add_done_callback"):
                    request = minion.io_loop.create_task(request)
                request.add_done_callback(note_answer)
            except Exception:
                answered.set_result(False)

        self.on_loop(send)
        return answered

    def send_beacon_events(
        self, masters: list[str], name: str, found: list[dict[str, Any]]
    ) -> None:
        """As Salt sends a beacon's events, but to these masters alone."""
        minion_id = self._daemon.config["id"]
        events = [
            {"tag": f"salt/beacon/{minion_id}/{name}/{data.pop('tag')}", "data": data}
            for data in ({**each, "id": minion_id} for each in found)
        ]
        for master, minion in self.masters.by_master().items():
            if minion and master in masters:
                self._send_event(minion, {"events": events}, tries=3)

    def last_jid(self) -> str:
        jids = [jid for jid in list(self._daemon.minion.jid_queue) if str(jid)[:1].isdigit()]
        return str(jids[-1]) if jids else ""

    def is_at_process_limit(self, running_jobs: int) -> bool:
        """Some releases then stop reading publishes until a job ends."""
        return bool(0 < self._daemon.config["process_count_max"] <= running_jobs)

    def beacon_sections(self) -> list[Any]:
        """Each place that can configure beacons, weakest first. `beacons.add` edits the first."""
        leaders = [minion for minion in self._minions if minion.beacons_leader]
        opts = leaders[0].opts if leaders else self._daemon.config
        pillar = opts.get("pillar") or {}
        return copy.deepcopy([opts.get("beacons"), pillar.get("beacons")])

    def add_beacon(self, name: str) -> None:
        """As if the config listed it beside its own. Each connection copies the config later."""
        config = self._daemon.config
        if isinstance(listed := config.get("beacons") or {}, dict):
            config["beacons"] = {name: [], **listed}

    def reconnect_policy(self) -> dict[str, Any]:
        config = self._daemon.config
        redial = (float(config["recon_default"]) + float(config["recon_max"])) / 1000
        return {
            "reconnect_time": redial + float(config["acceptance_wait_time"] or 0),
            "one_at_a_time": uses_one_at_a_time(config),
        }

    def reconnect(self, master: str, host: str, port: int) -> None:
        """Have Salt replace its connection to a master's publish port."""
        minion = self.masters.by_master().get(master)
        if minion and _cannot_reconnect(minion, port):
            return  # The watchdog restarts it when it misses another publish.
        if minion and minion.pub_channel.transport.ttype != "zeromq":
            # Since 3007, these transports can spin for ever on a socket that closes under them.
            self.on_loop(minion.pub_channel.disconnect_callback)
        else:
            # ZeroMQ redials by itself. Salt's own reconnect would end the minion if it failed.
            hang_up(host, port)

    def outwait_job_threads(self, seconds: float) -> float:
        """No gate holds back a job that is a thread, so one may have begun since the drain.

        Returns how long that took.
        """
        began = time.monotonic()
        wait_for(lambda: not any(map(job_process.is_job, threading.enumerate())), seconds)
        return time.monotonic() - began

    def wind_down(self, grace: float) -> None:
        """Do what Salt does on SIGTERM, without its two waits of five seconds."""
        for manager in self._process_managers():
            manager.stop_restarting()
        end(list(multiprocessing_children().values()), grace)
        folder, name = os.path.split(self._daemon.config["pidfile"])
        for leftover in (name, f"process_responsibility_{name}"):
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(folder, leftover))
        for output in (*logging.root.handlers, sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                output.flush()

    def _process_managers(self) -> Iterator[Any]:
        for owner in (self._daemon.minion, *self._minions):
            yield owner.process_manager


def _cannot_reconnect(minion: Any, port: int) -> bool:
    release = tuple(salt.version.__version_info__[:2])
    if minion.pub_channel.transport.ttype != "zeromq":
        return (3007, 0) <= release < (3007, 16)  # It can be left with no channel for requests.
    # It would then run `status.master` each second, which knows only the config's port, and so
    # reconnect for ever.
    return release[0] == 3007 and int(minion.opts["publish_port"]) != port


_MAIN_NAMES = ("MainProcess", KEEPALIVE_CHILD, "ProxyMinion")
