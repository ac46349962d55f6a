"""Ask a master whether it answers, or what it thinks of this minion's key.

Neither changes anything on the minion. A sign-in can change the master's keys, and a ping cannot.
"""

import contextlib
import dataclasses
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import salt.channel.client
import salt.config
import salt.crypt
import salt.loader
import salt.minion
import salt.payload
from salt.exceptions import SaltClientError, SaltException, SaltReqTimeoutError

from saltext_lifecycle import privileges
from saltext_lifecycle.errors import Refused
from saltext_lifecycle.stock import compatibility, fingerprints, internals, key_files
from saltext_lifecycle.stock.answers import INVALID, REACHABLE, Answer
from saltext_lifecycle.stock.key_files import MASTER_KEY
from saltext_lifecycle.stock.network import accepts_connections, greets_as_zeromq, publish_port

_FINGER_MISMATCH = 42
_CORRECT_IT = "Correct the setting."
_CHECK_NETWORK = "Check the master and the network."
_UNKNOWN_CAUSE = "The cause is not known. See the logs of the master and the minion."
_REFUSALS = {
    "bad load": (
        "it refuses to read the sign-in",
        "A master does so when its minimum_auth_version is above what this Salt speaks. "
        "Its log gives the cause.",
    ),
    "bad enc algo": ("it does not support this encryption_algorithm", _CORRECT_IT),
    "bad sig algo": ("it does not support this signing_algorithm", _CORRECT_IT),
}


class _Auth(salt.crypt.AsyncAuth):  # type: ignore[misc]
    """Salt's own checks of a master's reply, without its retries, pauses and saved keys."""

    def __new__(cls, *_: Any) -> "_Auth":
        return object.__new__(cls)

    def __init__(self, opts: dict[str, Any], scratch: str) -> None:
        self.__singleton_init__({**opts, "rejected_retry": True})
        self.get_keys()  # Later, Salt would blame the master for a missing key.
        # Salt saves the first master key that it meets. An absolute name sends that elsewhere.
        self.mpub = os.path.join(scratch, MASTER_KEY)
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(os.path.join(opts["pki_dir"], MASTER_KEY), self.mpub)

    def authenticate(self, *_: Any) -> None:
        """3006 calls this while it initialises."""

    def get_keys(self) -> Any:
        # Salt would make a new pair, and the key may have gone since the files were checked.
        if not os.path.exists(self.rsa_path):
            raise Refused(f"{self.rsa_path} is missing")
        return super().get_keys()


def masters_of(opts: Mapping[str, Any]) -> list[Any]:
    opts = dict(opts)
    if opts["master_type"] == "func":
        salt.minion.eval_master_func(opts)
    return list(opts["master"]) if isinstance(opts["master"], list) else [opts["master"]]


def resolved(opts: Mapping[str, Any], master: Any) -> dict[str, Any]:
    result = {**opts, "master": master, "retry_dns": 0}
    result.update(salt.minion.prep_ip_port(result))
    result.update(salt.minion.resolve_dns(result, fallback=False))
    return result


def address_fault(opts: Mapping[str, Any], master: Any) -> Answer | None:
    """Told from the text alone."""
    with contextlib.suppress(SystemExit, Exception):  # Salt fails in many ways on a bad address.
        if master.strip() and salt.minion.prep_ip_port({**opts, "master": master})["master"]:
            return None
    return Answer(str(master) or "''", INVALID, "this is not an address and a port", _CORRECT_IT)


def _exchange(
    opts: Mapping[str, Any], master: Any, request: Callable[[dict[str, Any], str], Answer]
) -> Answer:
    def unreachable(why: str) -> Answer:
        return Answer(str(master), "unreachable", why, _CHECK_NETWORK)

    if fault := address_fault(opts, master):
        return fault
    try:
        opts = resolved(opts, master)
    except SaltClientError:
        return unreachable("its name does not resolve, or its port is shut")
    except (SystemExit, SaltException, ValueError, TypeError, OverflowError):
        return Answer(str(master), INVALID, "this is not an address and a port", _CORRECT_IT)
    if not accepts_connections(opts["master_ip"], opts["master_port"]):
        return unreachable(f"port {opts['master_port']} is shut")
    transports = ["zeromq", "tcp"] if opts["transport"] == "detect" else [opts["transport"]]
    for transport in transports:
        with contextlib.suppress(SaltReqTimeoutError, SaltClientError, OSError):
            return request({**opts, "transport": transport}, str(master))
    return unreachable(f"it does not answer over {' or '.join(transports)}")


def _send(opts: dict[str, Any], request: dict[str, Any]) -> Any:
    with salt.channel.client.ReqChannel.factory(opts, crypt="clear") as channel:
        return channel.send(request, timeout=float(opts["auth_timeout"] or 5), tries=2)


def ping(opts: Mapping[str, Any], master: Any) -> Answer:
    def request(opts: dict[str, Any], master: str) -> Answer:
        _send(opts, {"cmd": "ping"})
        return Answer(master, REACHABLE, "it answers")

    return _exchange(opts, master, request)


def _scratch_place(opts: Mapping[str, Any]) -> str | None:
    """A hardened machine may have no temporary folder, but Salt must be able to write to these."""
    writable = [opts[name] for name in ("sock_dir", "cachedir") if os.access(opts[name], os.W_OK)]
    return next((each for each in writable if not privileges.is_anothers(each)), None)


def ask(opts: Mapping[str, Any], master: Any) -> Answer:
    """The master sees an ordinary sign-in, so a key that it does not know becomes pending."""
    if key_files.has_no_pair(opts):
        if (answer := ping(opts, master)).state != REACHABLE:
            return answer
        return dataclasses.replace(answer, detail="it answers, and this minion has no key yet")
    if fault := key_files.fault(opts):
        return Answer(str(master), "local_key_changed", *fault)
    if internals.SIGN_IN in compatibility.lost():
        return ping(opts, master)
    if opts.get("autosign_grains"):
        opts = {**opts, "grains": salt.loader.grains(opts)}
    try:
        with tempfile.TemporaryDirectory(dir=_scratch_place(opts)) as scratch:
            return _exchange(opts, master, lambda opts, master: _sign_in(opts, scratch, master))
    except Refused as error:
        return Answer(str(master), "local_key_changed", str(error), key_files.RESTORE)


def ask_on_new_route(opts: Mapping[str, Any], master: Any) -> Answer:
    """A request over another transport can wedge the workers of an old ZeroMQ master for good."""
    if opts["transport"] not in ("zeromq", "detect"):
        with contextlib.suppress(
            SystemExit, Exception
        ):  # `ask` says what is wrong with an address.
            address = resolved(opts, master)
            if greets_as_zeromq(address["master_ip"], address["master_port"]):
                why = f"it does not answer over {opts['transport']}, but over zeromq"
                return Answer(str(master), INVALID, why, _CORRECT_IT)
    return ask(opts, master)


def ask_all(
    opts: Mapping[str, Any], how: Callable[[Mapping[str, Any], Any], Answer] = ask
) -> list[Answer]:
    try:
        masters = masters_of(opts)
    except (SystemExit, ValueError, AttributeError):
        return [Answer(str(opts["master"]), INVALID, "this function gives no master", _CORRECT_IT)]
    none_listed = Answer("[]", INVALID, "none is listed", _CORRECT_IT)
    return [how(opts, master) for master in masters] or [none_listed]


def _if_genuine(offered_pem: str, remedy: str) -> str:
    if not offered_pem:
        return f"If the master's key was changed on purpose, {remedy}"
    return (
        "Compare the offered fingerprint with `salt-key -F` on the master. Salt 3008.0 to 3008.6 "
        f"print the same key as {' or '.join(fingerprints.of_whole_file(offered_pem))}. "
        f"If it matches, {remedy}"
    )


def _sign_in(opts: dict[str, Any], scratch: str, master: str) -> Answer:
    auth = _Auth(opts, scratch)
    trusted = fingerprints.of_file(auth.mpub)
    request = auth.minion_sign_in_payload()
    reply = _send(opts, request)
    signed = reply.get("load") if isinstance(reply, dict) else None
    if not isinstance(signed, bytes):
        said = str(signed.get("ret") if isinstance(signed, dict) else reply)
        refusal = _REFUSALS.get(said, (f"it answers {said!r:.60}", _UNKNOWN_CAUSE))
        return Answer(master, "sign_in_failed", *refusal)
    content = salt.payload.loads(signed)
    offered_pem = content.get("pub_key", "")
    offered = fingerprints.shown(fingerprints.of(offered_pem)) or ""

    def answer(state: str, detail: str, remedy: str = "", port: int = 0) -> Answer:
        return Answer(master, state, detail, remedy, trusted, offered, port)

    try:
        credentials = auth.handle_signin_response(request, reply)
    except SystemExit as stop:
        if stop.code != _FINGER_MISMATCH:
            raise
        remedy = _if_genuine(offered_pem, "correct master_finger and restart the minion.")
        return answer("master_key_changed", "its key does not match master_finger", remedy)
    except (ValueError, TypeError, KeyError, SaltException) as error:
        # Only a master that accepts the minion shows its key. Otherwise its signature tells.
        differs = offered != trusted if offered else str(error) == "Invalid signature"
        if not (trusted and differs):
            return answer("sign_in_failed", "this minion does not accept its reply", _UNKNOWN_CAUSE)
        remedy = f"remove {MASTER_KEY} from the minion's pki_dir, correct any master_finger, and "
        remedy = _if_genuine(offered_pem, f"{remedy}restart the minion.")
        detail = "its key is not the one that this minion trusts"
        return answer("master_key_changed", detail, remedy)
    if credentials == "full":
        return answer("sign_in_failed", "it has reached max_minions", "Raise that on the master.")
    if not isinstance(credentials, dict):
        if content.get("ret"):
            remedy = "Accept the key on the master (salt-key -a)."
            return answer("pending", "it has not accepted this minion's key yet", remedy)
        remedy = "Delete the id's key on the master (salt-key -d), or restore this minion's key."
        return answer("rejected", "it rejects this key, or holds another for this id", remedy)
    port = publish_port(opts, credentials)
    if not accepts_connections(opts["master_ip"], port):
        return answer("unreachable", f"its publish port {port} is shut", _CHECK_NETWORK)
    return answer("healthy", "it accepts this minion's key", port=port)


def send_event(opts: Mapping[str, Any], master: Any, tag: str, data: dict[str, Any]) -> None:
    """Send an event with no minion running. Ask first: this would wait or exit if refused."""
    opts = {**resolved(opts, master), "auth_events": False}
    token = salt.crypt.SAuth(opts).gen_token(b"salt")
    with salt.channel.client.ReqChannel.factory(opts) as channel:
        load = {"cmd": "_minion_event", "id": opts["id"], "tok": token, "tag": tag, "data": data}
        channel.send(load, timeout=10, tries=1)


def minimal_opts(connection: dict[str, Any]) -> dict[str, Any]:
    """Options that reach a master without the config files, which may be broken."""
    return {**salt.config.DEFAULT_MINION_OPTS, **connection, "__role": "minion"}
