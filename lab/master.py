"""A real master, and a record of every event on its bus."""

import functools
import os
import signal
import threading
import time
from pathlib import Path
from typing import NamedTuple

import salt.channel.client
import salt.client
import salt.config
import salt.payload
import salt.utils.jid

from lab.daemon import BIN, Daemon
from lab.ports import free_port, is_listening
from lab.waiting import until
from saltext_lifecycle.stock.bus import Bus


class Event(NamedTuple):
    tag: str
    data: dict
    at: float


class Master(Daemon):
    def __init__(self, root, bin_dir=BIN, **config):
        self.states, self.pillar = root / "states", root / "pillar"
        self.states.mkdir(parents=True)
        self.pillar.mkdir()
        defaults = {
            "interface": "127.0.0.1",
            "ret_port": free_port(),
            "publish_port": free_port(),
            "auto_accept": True,
            "worker_threads": 3,
            # Given, they save each of 3008's workers from working out its own, twice.
            "grains": {"kernel": "Linux", "os": "Debian", "os_family": "Debian"},
            "fileserver_list_cache_time": 0,
            "file_roots": {"base": [str(self.states)]},
            "pillar_roots": {"base": [str(self.pillar)]},
        }
        super().__init__("master", root, {**defaults, **config}, bin_dir)
        self.events = []
        self._process = None

    def start(self):
        self.opts = salt.config.master_config(str(self.conf_file))
        self._process = self.spawn(self.command)
        for port in ("ret_port", "publish_port"):
            is_up = functools.partial(is_listening, self.opts[port], self.opts["interface"])
            until(is_up, f"the master's {port}", 120)
        self._stopping, listening = threading.Event(), threading.Event()
        self._recorder = threading.Thread(target=self._record, args=[listening], daemon=True)
        self._recorder.start()
        until(listening.is_set, "the master's event bus")
        self._await_workers()
        self.client = salt.client.LocalClient(mopts=self.opts)
        return self

    def _await_workers(self):
        """The ports are open some seconds before anything answers on them."""
        uri = f"tcp://{self.opts['interface']}:{self.opts['ret_port']}"
        factory = salt.channel.client.ReqChannel.factory
        with factory(self.opts, crypt="clear", master_uri=uri) as channel:
            channel.send({"cmd": "ping"}, timeout=60, tries=2)

    def stop(self):
        if self._process:
            self._stopping.set()
            self._recorder.join()
            self.client.destroy()
            self.kill()
            self._process.wait()
            self._process = None

    def crash(self):
        """Kill the daemon's processes, and leave commands that use its config running."""
        os.killpg(self._process.pid, signal.SIGKILL)

    def _record(self, listening):
        # Salt's own client reconnects at each timeout on 3007, and loses events by it.
        path = Path(self.opts["sock_dir"], "master_event_pub.ipc")
        until(path.exists, "the master's event bus")
        with Bus(str(path), "", "", False).listen() as bus:
            listening.set()
            while not (self._stopping.is_set() or bus.has_ended):
                for tag, data in bus.events(0.1):
                    data = salt.payload.loads(data, encoding="utf-8")
                    self.events.append(Event(tag, data, time.monotonic()))

    def seen(self, tag, since=0):
        """The events so far whose tag starts so."""
        return [event for event in self.events if event.at >= since and event.tag.startswith(tag)]

    def event(self, tag, since=0, seconds=60):
        return until(lambda: self.seen(tag, since), f"the event {tag}", seconds)[0]

    def key_file(self, minion, folder="minions"):
        return self.pki_dir / folder / minion.id

    def await_key(self, minion, folder):
        """The key's file in that folder, once the master has written it."""
        key = self.key_file(minion, folder)
        until(lambda: key.exists() and key.read_text(), f"the key in {folder}")
        return key

    def accept(self, minion, folder="minions_pre"):
        """Accept the key of a minion that keeps signing in.

        On 3008 `salt-key -a` removes the key and then writes it. A sign-in between the two
        makes it pending again, even after salt-key has ended. A rename has no such gap.
        """
        self.await_key(minion, folder).rename(self.key_file(minion))

    def publish(self, minion, function, /, *args, **kwargs):
        """Start a job and return its id."""
        return self.client.cmd_async([minion.id], function, args, tgt_type="list", kwarg=kwargs)

    def has_returned(self, minion, jid):
        return bool(self.seen(f"salt/job/{jid}/ret/{minion.id}"))

    def has_stored(self, minion, jid):
        """The job cache outlives a crash of the master, and our record of its events does not."""
        folder = salt.utils.jid.jid_dir(jid, str(self.cache_dir / "jobs"), self.opts["hash_type"])
        return Path(folder, minion.id, "return.p").exists()

    def returned(self, minion, jid, seconds=60):
        """A job's whole return, with `return` and `retcode`."""
        return self.event(f"salt/job/{jid}/ret/{minion.id}", seconds=seconds).data

    def job(self, minion, function, /, *args, **kwargs):
        return self.returned(minion, self.publish(minion, function, *args, **kwargs))

    def call(self, minion, function, /, *args, **kwargs):
        return self.job(minion, function, *args, **kwargs)["return"]

    def started(self, minion, since=0, seconds=60):
        return self.event(f"salt/minion/{minion.id}/start", since, seconds)
