"""Each fault strikes, yields while it lasts, and then undoes what only an operator could."""

import contextlib
import errno
import os
import shutil
import subprocess
from pathlib import Path

import psutil

from lab import work
from lab.daemon import write
from lab.ports import taken_bus_ports
from lab.waiting import until

STEPS = ("requested", "draining", "stopping", "starting")
FAULTS = {}
RECORDS = ("restarts.json", "running.json", "health.json", "last-good-config.json", "gate/closed")


def fault(*steps):
    def register(strike):
        FAULTS[manager := contextlib.contextmanager(strike)] = steps
        return manager

    return register


def _kill(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        process.kill()


@fault(*STEPS)
def helper_killed(round_):
    _kill(round_.helper)
    yield


@fault(*STEPS)
def watchdog_killed(round_):
    round_.thaw()
    _kill(until(round_.minion.watchdogs, "a watchdog")[0])
    yield


def _kill_minion(round_):
    minion, victim = round_.minion, round_.old
    if round_.struck_while in ("requested", "draining"):
        round_.excuse_returns()
        # Whoever starts a minion in the foreground decides what follows its death.
        round_.may_end_down = round_.lane.shape == "foreground"
    elif round_.struck_while != "stopping":
        # A minion that is already there may have been verified, and is then on its own.
        round_.may_end_down = minion.main() not in (None, victim)
        victim = until(lambda: minion.main() != round_.old and minion.main(), "the new minion")
    _kill(victim)
    return victim


@fault(*STEPS)
def minion_killed(round_):
    _kill_minion(round_)
    yield


@fault(*STEPS)
def master_killed(round_):
    round_.excuse_event()
    round_.master.stop()
    yield
    round_.master.start()


def _take_pid(pid):
    """An innocent process under that pid, unless some other process is quicker."""
    script = f"echo {pid - 1} > /proc/sys/kernel/ns_last_pid; sleep 600 >&- 2>&- & echo $!"
    taken = subprocess.check_output(["unshare", "--mount-proc", "sh", "-c", script])
    return psutil.Process(int(taken))


@fault(*STEPS)
def pid_reused(round_):
    victim = _kill_minion(round_) if round_.dice.random() < 0.5 else round_.helper
    _kill(victim)
    until(lambda: not victim.is_running(), "the pid to be free")
    round_.innocents.append(_take_pid(victim.pid))
    yield


@fault("draining")
def twenty_requests(round_):
    round_.thaw()
    master, minion = round_.master, round_.minion
    jids = [master.publish(minion, "minion_lifecycle.restart", force=True) for _ in range(20)]
    answers = [master.returned(minion, jid, 180)["return"] for jid in jids]
    assert [answer["restart_id"] for answer in answers] == [round_.restart_id] * 20, answers
    yield


@fault("idle", *STEPS)
def folder_full(round_):
    filler = round_.lane.records.parent / "filler"
    with filler.open("wb", buffering=0) as file:
        try:
            while file.write(bytes(1 << 20)):
                pass
        except OSError as error:
            assert error.errno == errno.ENOSPC
    yield
    filler.unlink()


@fault("idle", *STEPS)
def folder_read_only(round_):
    folder = round_.lane.records
    subprocess.run(["mount", "--bind", "-o", "ro", folder, folder], check=True)
    yield
    subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def _damaged(round_, content_for):
    folder = round_.lane.records
    names = round_.dice.sample(RECORDS, round_.dice.randint(1, len(RECORDS)))
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content_for(folder / name, name))
    if "restarts.json" in names:
        round_.excuse_record()
    yield
    # As the refusal tells the operator to.
    if not round_.is_record_readable():
        (folder / "restarts.json").unlink()


def _content(path):
    with contextlib.suppress(FileNotFoundError):
        return Path(path).read_bytes()
    return b""


@fault("idle", *STEPS)
def records_truncated(round_):
    def cut_short(path, _):
        content = _content(path)
        return content[: int(len(content) * round_.dice.random())]

    with _damaged(round_, cut_short):
        yield


@fault("idle", *STEPS)
def records_foreign(round_):
    def foreign(_, name):
        anothers = _content(round_.lane.bystander.records() / name)
        return round_.dice.choice([anothers, anothers, b'{"format": 99}', b"\x7fELF\xff\0"])

    with _damaged(round_, foreign):
        yield


@fault(*STEPS)
def link_slow(round_):
    for relay in round_.lane.relays:
        relay.delay = round_.dice.uniform(0.1, 0.4)
    yield
    for relay in round_.lane.relays:
        relay.delay = 0


@fault(*STEPS)
def link_cut(round_):
    round_.excuse_event()
    for relay in round_.lane.relays:
        relay.cut()
    yield
    for relay in round_.lane.relays:
        relay.is_cut = False


@contextlib.contextmanager
def _key_withdrawn(round_, to):
    accepted = round_.master.key_file(round_.minion)
    moved, copy = round_.master.key_file(round_.minion, to), round_.master.pki_dir / "copy"
    shutil.copy(accepted, copy)
    round_.excuse_event()
    if round_.struck_while in ("requested", "draining"):
        round_.excuse_returns()  # A master takes none from a key that it does not accept.
    accepted.rename(moved)
    yield
    # In one step: a worker of a 3008 master that reads half a key never answers again.
    copy.replace(accepted)
    moved.unlink(missing_ok=True)


@fault(*STEPS)
def key_unaccepted(round_):
    with _key_withdrawn(round_, "minions_pre"):
        yield


@fault(*STEPS)
def key_rejected(round_):
    with _key_withdrawn(round_, "minions_rejected"):
        yield


@fault(*STEPS)
def own_key_replaced(round_):
    pki_dir, names = round_.minion.pki_dir, ("minion.pem", "minion.pub")
    round_.excuse_event()
    for name in names:
        os.link(pki_dir / name, pki_dir / f"{name}.own")
        shutil.copy(round_.lane.bystander.pki_dir / name, pki_dir / "draft")
        os.replace(pki_dir / "draft", pki_dir / name)
    yield
    for name in names:
        os.replace(pki_dir / f"{name}.own", pki_dir / name)


def _ends_as(round_, state):
    until(lambda: round_.restart().is_over, "the restart to be over", 180, pause=0.2)
    assert round_.restart().state == state, round_.restart().message


@fault("idle")
def pillar_slow(round_):
    top = write(round_.master.pillar / "top.sls", "{% do salt['test.sleep'](12) %}")
    config = {"minion_lifecycle": {"start_timeout": 8}, "luck": round_.dice.random()}
    # Salt itself must wait for the pillar, which the lane's short timeout would prevent.
    config["request_channel_timeout"] = 60
    impatient = round_.minion.configure(config, "impatient.conf")
    yield
    _ends_as(round_, "done")
    top.unlink()
    impatient.unlink()


@fault("idle")
def bus_ports_taken(round_):
    with taken_bus_ports() as config:
        round_.minion.configure(config, "ports.conf")
        yield
        _ends_as(round_, "rolled_back")


@fault("draining")
def joined_with_force(round_):
    round_.thaw()
    work.ask_for_restart(round_.minion, force=True, drain_timeout=60, on_timeout="force")
    yield
