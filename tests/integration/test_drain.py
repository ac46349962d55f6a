"""A restart waits for running work, and for its returns."""

import json
import threading
import time

import pytest

from lab import work
from lab.daemon import write
from lab.minion import HAS_SESSIONS, SystemdMinion
from lab.waiting import until
from saltext_lifecycle.stock import compatibility, internals
from tests.integration import support
from tests.integration.support import assert_replaced, assert_stays

holds_jobs = pytest.mark.skipif(
    internals.JOB_QUEUE in compatibility.lost(), reason="this Salt has no queue for held jobs"
)


# The relay holds back each 16 KiB, so this return takes 4 s, which is within Salt's own time limit.
SLOW = 0.15
LARGE_OUTPUT = "head -c 400000 /dev/zero | tr '\\0' x"


def assert_master_had_it_at_the_stop(minion, arrived):
    """The relay would deliver it even after the stop, but seconds later."""
    until(lambda: "stopping for restart" in minion.log(), "the stop")
    until(arrived, "the return", 0.5)


@pytest.mark.every_salt
def test_the_asking_job_s_return_crosses_a_slow_link_first(master, make_minion, make_relay):
    relay = make_relay(master.config["ret_port"])
    minion = make_minion(master_port=relay.port).start()
    relay.delay = SLOW
    functions, arguments = ["minion_lifecycle.restart", "cmd.shell"], [[], [LARGE_OUTPUT]]

    jid = master.client.cmd_async([minion.id], functions, arguments, tgt_type="list")

    assert_master_had_it_at_the_stop(minion, lambda: master.has_returned(minion, jid))
    relay.delay = 0
    assert work.outcome(minion)["state"] == "done"


@pytest.mark.every_salt
def test_a_return_that_comes_while_the_minion_redials_is_not_lost(master, make_minion, make_relay):
    relays = [make_relay(master.config[port]) for port in ("ret_port", "publish_port")]
    ports = {"master_port": relays[0].port, "publish_port": relays[1].port}
    minion = make_minion(**ports, master_tries=-1).start()
    old, chore = minion.main(), work.Chore(minion).publish()
    restart_id = work.ask_for_restart(minion)
    support.awaited(minion, chore.jid)

    for relay in relays:
        relay.cut()
    chore.finish()
    support.assert_stays(minion, old, 2)
    for relay in relays:
        relay.is_cut = False

    assert chore.result() == "finished"
    assert work.outcome(minion, restart_id)["state"] == "done"


@pytest.mark.every_salt
@pytest.mark.skipif(not HAS_SESSIONS, reason="the oldest releases do not redial")
def test_a_redial_while_the_drain_asks_the_master_loses_no_return(master, make_minion, make_relay):
    """Salt 3008 cancels the request that is on its way when it redials."""
    relays = [make_relay(master.config[port]) for port in ("ret_port", "publish_port")]
    ports = {"master_port": relays[0].port, "publish_port": relays[1].port}
    minion = make_minion(**ports, master_tries=-1).start()
    first, second = work.Chore(minion).publish(), work.Chore(minion).publish()
    restart_id = work.ask_for_restart(minion)
    support.awaited(minion, second.jid)

    # A slow return makes the drain ask whether the master has it, in three round trips.
    relays[0].delay = 0.4
    first.finish()
    assert first.result() == "finished"
    time.sleep(1)
    relays[0].silence()
    relays[0].delay = 0
    second.finish()
    time.sleep(0.5)
    relays[1].cut()
    relays[1].is_cut = False

    assert second.result() == "finished"
    assert work.outcome(minion, restart_id)["state"] == "done"


@pytest.mark.every_salt
def test_a_scheduled_job_is_waited_for_and_its_return_delivered(master, make_minion, make_relay):
    relay = make_relay(master.config["ret_port"])
    minion = make_minion(master_port=relay.port)
    chore = work.Chore(minion)
    # Such a job hands its return to the main process and ends without waiting.
    # One that is larger than a socket's buffer freezes stock 3007.1.
    command = f"{chore.command}; {LARGE_OUTPUT} | head -c 120000"
    entry = {"function": "cmd.shell", "args": [command], "days": 1, "run_on_start": True}
    minion.configure({"schedule": {"nightly": entry}})
    minion.start()
    chore.wait_until_started()
    restart_id = work.ask_for_restart(minion)
    support.awaited(minion, "cmd.shell")
    minion.configure({})
    (minion.conf_dir / "minion.d/_schedule.conf").unlink()

    relay.delay = SLOW * 3
    chore.finish()

    assert_master_had_it_at_the_stop(
        minion, lambda: any(e.data.get("schedule") == "nightly" for e in master.seen("salt/job/"))
    )
    relay.delay = 0
    assert work.outcome(minion, restart_id)["state"] == "done"


def test_a_salt_call_state_run_is_waited_for(make_minion):
    minion = make_minion().start()
    old, chore = minion.main(), work.Chore(minion)
    salt_call = [minion.bin / "salt-call", "-c", minion.conf_dir, "--local"]
    run = minion.spawn([*salt_call, "state.single", "cmd.run", json.dumps(chore.command)])
    chore.wait_until_started()

    restart_id = work.ask_for_restart(minion)
    support.awaited(minion, "state.single")
    assert_stays(minion, old)
    chore.finish()

    assert run.wait(60) == 0
    assert work.outcome(minion, restart_id)["state"] == "done"


@holds_jobs
@pytest.mark.every_salt
def test_a_stream_of_jobs_and_polls_neither_starves_it_nor_loses_a_return(master, make_minion):
    minion = make_minion(SystemdMinion).start()
    begun = minion.root / "begun"
    begun.mkdir()
    published, stop = {}, threading.Event()

    def stream():
        # Each job outlives the gap to the next, so the minion is never idle by itself.
        while not stop.wait(0.8):
            # On a slow machine, a backlog would otherwise grow for ever.
            if sum(not master.has_returned(minion, jid) for jid, _ in published.values()) >= 6:
                continue
            name = str(len(published))
            command = f"echo run >> {begun}/{name}; sleep 2; echo {name}"
            published[name] = master.publish(minion, "cmd.shell", command), time.time()
            master.publish(minion, "saltutil.find_job", published[name][0])

    blocker = work.Chore(minion).publish()
    restart_id = work.ask_for_restart(minion)
    thread = threading.Thread(target=stream)
    thread.start()
    try:
        until(lambda: len(list(begun.iterdir())) >= 3, "the stream to flow")
        blocker.finish()
        assert work.outcome(minion, restart_id)["state"] == "done"
    finally:
        stop.set()
        thread.join()

    # A job published while no minion runs is not received. Each earlier one must run, once.
    stopped_at = support.journal(minion).last.entered["stopping"]
    for name, (jid, published_at) in published.items():
        if published_at < stopped_at - 2 or (begun / name).exists():
            assert master.returned(minion, jid)["return"] == name
            assert (begun / name).read_text() == "run\n"


@holds_jobs
def test_jobs_held_at_the_gate_run_if_the_restart_is_cancelled(master, make_minion):
    minion = make_minion().start()
    old, first, second = minion.main(), work.Chore(minion).publish(), work.Chore(minion)
    work.ask_for_restart(minion)
    support.awaited(minion, first.jid)
    second.publish()
    first.finish()
    gate = minion.records() / "gate"
    until((gate / "closed").exists, "the gate to close")
    held = master.publish(minion, "test.echo", "held")
    until(lambda: list(gate.glob("*.ticket")), "a job to be held")

    assert master.call(minion, "minion_lifecycle.cancel")["cancelled"]

    assert master.returned(minion, held)["return"] == "held"
    second.finish()
    assert second.result() == "finished"
    assert work.outcome(minion)["state"] == "cancelled"
    assert_stays(minion, old)


def test_at_drain_timeout_it_aborts_and_names_the_job(make_minion):
    minion = make_minion().start()
    old, chore = minion.main(), work.Chore(minion).publish()

    outcome = work.restart(minion, drain_timeout=1)

    assert outcome["tag"].endswith("/aborted")
    assert f"cmd.shell (jid {chore.jid}" in outcome["message"]
    chore.finish()
    assert chore.result() == "finished"
    assert minion.main() == old


def test_on_timeout_force_ends_the_job_and_says_so(make_minion):
    minion = make_minion().start()
    old, chore = minion.main(), work.Chore(minion).publish()

    outcome = work.restart(minion, drain_timeout=0, on_timeout="force")

    assert outcome["state"] == "done"
    assert chore.jid in outcome["warnings"][0]
    assert_replaced(minion, old)
    assert not any(chore.command in title for title in minion.titles())


def test_a_returner_still_gets_the_return(master, make_minion):
    minion = make_minion()
    code = f"import time\ndef returner(ret):\n  time.sleep(1)\n  open('{minion.root}/got', 'w')"
    write(minion.root / "returners/tardy.py", code)
    minion.configure({"returner_dirs": [str(minion.root / "returners")]})
    minion.start()

    master.client.cmd_async([minion.id], "minion_lifecycle.restart", tgt_type="list", ret="tardy")

    assert work.outcome(minion)["state"] == "done"
    assert (minion.root / "got").exists()
