"""Publishing to many minions and hearing them, with Salt's client and the master's event bus."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import salt.client
import salt.payload
import salt.utils.args
import salt.utils.minions
from salt.exceptions import SaltException

from saltext_lifecycle.errors import LifecycleError
from saltext_lifecycle.stock.bus import Bus, Listener
from saltext_lifecycle.stock.profile import bus_host

_OUTCOME_TAG = "salt/minion_lifecycle/"


class MasterLost(LifecycleError):
    """Jobs cannot be published, or their returns cannot be heard."""


class Call(NamedTuple):
    function: str
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = {}


class Return(NamedTuple):
    minion: str
    jid: str
    values: dict[str, Any]  # By function.


class Hint(NamedTuple):
    """An event that says a restart has ended. Any minion can send one about any other."""

    minion: str
    summary: dict[str, Any]


class Client:
    def __init__(self, opts: Mapping[str, Any], local: Any, listener: Listener) -> None:
        self._opts, self._local, self._listener = opts, local, listener
        self._functions: dict[str, list[str]] = {}

    def now(self) -> float:
        return time.monotonic()

    def expected(self, target: Any, tgt_type: str) -> set[str]:
        """The ids that the master takes a target to mean."""
        return _match(self._opts, target, tgt_type)

    def publish(self, target: Any, calls: Sequence[Call], tgt_type: str = "list") -> str:
        """Run the calls as one job. Returns its id, or '' if the master expects no minion."""
        functions = [call.function for call in calls]
        args = [salt.utils.args.condition_input(call.args, dict(call.kwargs)) for call in calls]
        job = (functions, args) if len(calls) > 1 else (functions[0], args[0])
        try:
            # `run_job` would print its complaints into the output.
            published = self._local.pub(target, *job, tgt_type)
        except SaltException as error:
            raise MasterLost(f"Cannot publish a job: {error or 'the master is down'}") from error
        if not published:
            raise MasterLost("Cannot publish a job: the master did not let this user.")
        if jid := str(published["jid"] or ""):
            self._functions[jid] = functions
        return jid

    def receive(self, seconds: float) -> Iterator[Return | Hint]:
        """What comes in that time. Salt's own listener loses events at each timeout on 3007."""
        deadline = self.now() + seconds
        for tag, packed in self._listener.events(seconds):
            if message := self._parse(tag, packed):
                yield message
            if self.now() >= deadline:
                return
        if self._listener.has_ended:
            raise MasterLost("The master has stopped.")

    def returns(self, seconds: float) -> Iterator[Return]:
        return (each for each in self.receive(seconds) if isinstance(each, Return))

    def _parse(self, tag: str, packed: bytes) -> Return | Hint | None:
        parts = tag.split("/", 4)
        if len(parts) < 5:
            return None
        if tag.startswith(_OUTCOME_TAG) and parts[3] == "restart":
            summary = _unpack(packed).get("data")
            return Hint(parts[2], summary) if isinstance(summary, dict) else None
        if parts[1] != "job" or parts[3] != "ret" or parts[2] not in self._functions:
            return None
        event, functions = _unpack(packed), self._functions[parts[2]]
        if event.get("id") != parts[4] or "return" not in event:
            return None
        values = event["return"]
        if len(functions) == 1:
            values = {functions[0]: values}
        elif isinstance(values, list):  # The minion has `multifunc_ordered`.
            values = dict(zip(functions, values, strict=False))
        return Return(parts[4], parts[2], values if isinstance(values, dict) else {})


def _unpack(packed: bytes) -> dict[str, Any]:
    with contextlib.suppress(SaltException):
        if isinstance(event := salt.payload.loads(packed, encoding="utf-8"), dict):
            return event
    return {}


def _match(opts: Mapping[str, Any], target: Any, tgt_type: str) -> set[str]:
    checker = salt.utils.minions.CkMinions(opts)
    if tgt_type == "range":
        target, tgt_type = f"R@{target}", "compound"
    matched = set(checker.check_minions(target, tgt_type)["minions"])
    # 3008 adds the resources that minions manage, and those are not processes.
    return matched & set(checker._pki_minions())


@contextlib.contextmanager
def connect(opts: Mapping[str, Any]) -> Iterator[Client]:
    if opts["ipc_mode"] == "tcp":
        bus = Bus(str(opts["tcp_master_pub_port"]), "", bus_host(opts), False)
    else:
        bus = Bus(os.path.join(opts["sock_dir"], "master_event_pub.ipc"), "", "", False)
    try:
        listener = bus.listen()
    except OSError as error:
        raise MasterLost(f"Cannot reach the master ({error.strerror}). Is it running?") from error
    with listener, salt.client.LocalClient(mopts=opts) as local:
        yield Client(opts, local, listener)
