"""A frozen or deaf minion comes back, and one that only seems so is left alone."""

import signal
import time

import psutil
import pytest
import salt.version

from lab import work
from lab.clock import Clock
from lab.daemon import write
from lab.minion import DaemonizedMinion, Minion, SystemdMinion
from lab.rebuild import SALT_LINE
from lab.waiting import throughout, until
from saltext_lifecycle.stock import instance, line, network
from tests.integration import support, watching
from tests.integration.watching import PULSING, QUICK, assert_left_alone, becomes, hears, reported

OTHER_TRANSPORTS = [
    pytest.param(name, marks=pytest.mark.long) for name in ("tcp", *["ws"] * (SALT_LINE >= 3007))
]
FIND_MINION = (
    "import asyncio, gc, salt.minion; "
    "(it,) = [each for each in gc.get_objects() if type(each) is salt.minion.Minion]"
)


@pytest.fixture(scope="module")
def master(own_master):
    return own_master(**PULSING)


@pytest.fixture(scope="module", params=["zeromq", *OTHER_TRANSPORTS])
def any_master(request, own_master):
    if request.param == "zeromq":
        return request.getfixturevalue("master")
    return own_master(**PULSING, transport=request.param)


def answers(minion):
    return minion.master.returned(minion, minion.master.publish(minion, "test.ping"), 10)


@pytest.mark.parametrize(
    ("kind", "freeze", "evidence"),
    [
        (SystemdMinion, None, "stopped"),
        (Minion, "time.sleep(3600)", "trap.py"),
        (Minion, "while True: time.sleep(0.01)", "trap.py"),
        pytest.param(
            DaemonizedMinion,
            "ctypes.PyDLL(None).sleep(3600)",
            "No Python stacks",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["sigstop", "blocked-loop", "polling-loop", "held-gil"],
)
def test_a_frozen_minion_is_diagnosed_and_restarted(make_minion, kind, freeze, evidence):
    minion = make_minion(kind, **QUICK)
    spring = watching.with_a_trap(minion, freeze)
    old = minion.start().main()
    reported(minion, "healthy")

    spring() if freeze else old.send_signal(signal.SIGSTOP)

    outcome = work.outcome(minion)
    assert (outcome["state"], outcome["reasons"]) == ("done", ["watchdog: frozen"])
    assert evidence in (minion.records() / "frozen.txt").read_text()
    support.assert_replaced(minion, old)
    reported(minion, "healthy", "frozen", "healthy")


@pytest.mark.parametrize("by_signal", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.long
def test_recovery_respects_a_hold_and_the_freeze_is_reported_afterwards(make_minion, by_signal):
    minion = make_minion(**QUICK)
    spring = watching.with_a_trap(minion, "time.sleep(3600)")
    old = minion.start().main()
    reported(minion, "healthy")
    minion.local("minion_lifecycle.hold")
    old.send_signal(signal.SIGSTOP) if by_signal else spring()

    refusal = until(lambda: support.journal(minion).last, "the watchdog to ask")
    assert (refusal.state, minion.main()) == ("refused", old)
    assert minion.local("minion_lifecycle.status")["health"] == "frozen"
    # Longer than the hook waits for the beacon, before it tries to send an event itself.
    throughout(lambda: minion.main() == old, "the hold", 6)

    minion.local("minion_lifecycle.release")
    until(lambda: any(each["state"] == "done" for each in work.outcomes(minion)), "the restart")
    reported(minion, "healthy", "frozen", "healthy")


def test_observing_only_reports_a_freeze(make_minion):
    minion = make_minion(**{**QUICK, "beacons": {"key_health": [{"observe_only": True}]}}).start()
    main = minion.main()
    reported(minion, "healthy")
    main.send_signal(signal.SIGSTOP)
    becomes(minion, "frozen")
    assert_left_alone(minion, main, 3)
    main.send_signal(signal.SIGCONT)
    reported(minion, "healthy", "frozen", "healthy")


@pytest.mark.every_salt
def test_slow_pillar_and_slow_grains_are_no_freeze(master, make_minion):
    minion = make_minion(**QUICK)
    slow = f"{{% if grains.id == '{minion.id}' %}}{{% do salt['test.sleep'](6) %}}{{% endif %}}"
    write(master.pillar / "top.sls", slow)
    write(minion.root / "grains/slow.py", "import time\ndef slow():\n  time.sleep(6)\n  return {}")
    minion.configure({"grains_dirs": [str(minion.root / "grains")]})

    minion.start()

    assert not support.journal(minion).restarts
    becomes(minion, "healthy")
    assert {each["state"] for each in watching.events(minion)} <= {"healthy"}


def test_a_starved_minion_is_no_freeze(make_minion):
    minion = make_minion(**QUICK)
    spring = watching.with_a_trap(minion, "sum(range(30_000_000))")
    main = minion.start().main()
    reported(minion, "healthy")
    # A third of a second's work, on a core that a busy program all but owns.
    core = main.cpu_affinity()[:1]
    hog = psutil.Popen(["sh", "-c", "while :; do :; done"], start_new_session=False)
    try:
        hog.cpu_affinity(core)
        main.cpu_affinity(core)
        main.nice(19)
        spring()
        assert_left_alone(minion, main)
    finally:
        hog.kill()
        hog.wait()


def test_a_broken_hook_is_no_freeze(make_minion):
    minion = make_minion(**QUICK)
    # As if a Salt release had renamed an attribute that only we read.
    rename = (
        "import gc, salt.minion; "
        "(it,) = [x for x in gc.get_objects() if type(x) is salt.minion.MinionManager]; "
        "del it.jid_queue"
    )
    spring = watching.with_a_trap(minion, rename)
    main = hears(minion.start()).main()

    spring()

    until(lambda: "the hook could not answer" in minion.log(), "the hook to break")
    assert_left_alone(minion, main)
    assert answers(minion)
    assert minion.log().count("the hook could not answer") == 1


def test_a_minion_whose_matcher_of_ours_is_gone_is_not_deaf(make_minion):
    minion = make_minion(**QUICK)
    spring = watching.with_a_trap(minion, f"{FIND_MINION}; it.matchers = {{}}")
    main = hears(minion.start()).main()
    spring()
    until(lambda: not watching.finding(minion).hearing_proven, "the pulses to go unnoted")
    assert_left_alone(minion, main)


@pytest.mark.skipif(SALT_LINE < 3007, reason="3006 reads each publish as soon as it comes")
@pytest.mark.every_salt
def test_a_minion_that_is_far_behind_is_not_deaf_and_runs_every_job(master, make_minion):
    # Each job takes a while to start, as on a busy machine, but costs the tests no CPU.
    slow_down = (
        "start = it._handle_decoded_payload; "
        "it._handle_decoded_payload = lambda job: asyncio.gather(start(job), asyncio.sleep(0.5))"
    )
    minion = make_minion(**QUICK)
    spring = watching.with_a_trap(minion, f"{FIND_MINION}; {slow_down}")
    main = hears(minion.start()).main()
    spring()
    until(lambda: not (minion.root / "sprung").exists(), "the trap")

    jids = [master.publish(minion, "test.ping") for _ in range(25)]

    assert [master.returned(minion, jid, 120)["return"] for jid in jids] == [True] * 25
    assert_left_alone(minion, main, 1)


def test_a_suspend_is_no_freeze(make_minion):
    minion = hears(make_minion(**QUICK).start())
    main, tree = minion.main(), minion.processes()
    for process in tree:
        process.suspend()
    time.sleep(5)  # The suspend itself.
    for process in tree:
        process.resume()
    assert_left_alone(minion, main, 4)
    reported(minion, "healthy")


@pytest.mark.slow
def test_a_clock_step_is_no_freeze(make_minion):
    minion = make_minion(**QUICK)
    clock = Clock(minion)
    main = hears(minion.start()).main()
    for hours in (5, -5):
        clock.step_to(hours * 3600)
        assert_left_alone(minion, main)
        said = float(minion.master.call(minion, "cmd.run", "date +%s"))
        assert round((said - time.time()) / 3600) == hours
    reported(minion, "healthy")


def test_a_master_that_stopped_publishing_restarts_nobody(make_master, make_minion):
    master = make_master(**PULSING).start()
    minion = hears(make_minion(to=master, **QUICK).start())
    (publisher,) = [
        process
        for process in master.processes()
        if any(
            each.status == "LISTEN" and each.laddr.port == master.config["publish_port"]
            for each in network.connections_of(process, "tcp")
        )
    ]
    publisher.suspend()
    assert_left_alone(minion, minion.main())
    assert not watching.finding(minion).hearing_proven


def behind_a_relay(make_minion, make_relay, master):
    relay = make_relay(master.config["publish_port"])
    return make_minion(to=master, **QUICK, publish_port=relay.port).start(), relay


@pytest.mark.every_salt
def test_a_deaf_minion_reconnects_in_place(any_master, make_minion, make_relay):
    if salt.version.__version__ == "3007.1" and "transport" in any_master.config:
        pytest.skip("it is restarted instead")
    minion, relay = behind_a_relay(make_minion, make_relay, any_master)
    main = hears(minion).main()
    reported(minion, "healthy")

    relay.silence()

    reported(minion, "healthy", "deaf", "healthy")
    assert answers(hears(minion))
    assert minion.main() == main
    throughout(lambda: not support.journal(minion).restarts, "no restart", 3)


@pytest.mark.parametrize("any_master", ["tcp"], indirect=True)
@pytest.mark.long
def test_a_slow_reconnect_loses_no_event(any_master, make_minion, make_relay):
    requests, publishes = (make_relay(any_master.config[x]) for x in ("ret_port", "publish_port"))
    ports = {"master_port": requests.port, "publish_port": publishes.port}
    minion = hears(make_minion(to=any_master, **QUICK, **ports).start())
    reported(minion, "healthy")
    requests.delay = 0.3
    publishes.silence()
    reported(minion, "healthy", "deaf", "healthy")


@pytest.mark.parametrize("any_master", ["tcp"], indirect=True)
@pytest.mark.long
def test_no_reconnect_freezes_the_minion(any_master, make_minion):
    """Salt's TCP client spins if it is closed just as it redials, so one try would prove little."""
    minion = make_minion(to=any_master).start()
    running = until(lambda: instance.published(minion.records()), "the hook")
    address = ["127.0.0.1", any_master.config["publish_port"]]
    for _ in range(20):
        since = time.monotonic()
        line.ask(running, "reconnect", master="127.0.0.1", address=address)
        any_master.started(minion, since)
        assert answers(minion)


@pytest.mark.long
def test_a_minion_that_is_still_receiving_a_long_publish_is_not_deaf(
    master, make_minion, make_relay
):
    minion, relay = behind_a_relay(make_minion, make_relay, master)
    main = hears(minion).main()
    relay.narrow()
    assert master.call(minion, "test.echo", "x" * 200_000) == "x" * 200_000
    assert_left_alone(minion, main, 1)


# Publishes still reach the socket, but nothing reads them, so redialling cannot help.
DEAFEN = f"{FIND_MINION}; it.pub_channel.on_recv(None); type(it.pub_channel).on_recv = print"
# On the class, since Salt makes a new channel when it redials.
MUTE = (
    "channel = type(it.req_channel); send = channel.send; "
    "channel.send = lambda self, load, **more: "
    "asyncio.Future() if load.get('cmd') == '_minion_event' else send(self, load, **more)"
)


@pytest.mark.every_salt
def test_a_minion_that_stays_deaf_is_restarted(any_master, make_minion):
    assert_restarted_as_deaf(make_minion(to=any_master, **QUICK), DEAFEN)


@pytest.mark.slow
def test_a_deaf_minion_whose_requests_hang_is_restarted_too(master, make_minion):
    retries = {"return_retry_timer": 1, "return_retry_timer_max": 2}
    minion = make_minion(**QUICK, **retries)
    assert_restarted_as_deaf(minion, f"{DEAFEN}; {MUTE}")


def assert_restarted_as_deaf(minion, fault):
    spring = watching.with_a_trap(minion, fault)
    old = hears(minion.start()).main()

    spring()

    outcome = work.outcome(minion)
    assert (outcome["state"], outcome["reasons"]) == (
        "done",
        ["watchdog: deaf to master 127.0.0.1"],
    )
    support.assert_replaced(minion, old)


@pytest.mark.long
def test_without_the_engine_a_missed_job_is_evidence(own_master, make_minion, make_relay):
    minion, relay = behind_a_relay(make_minion, make_relay, own_master())
    relay.silence()
    jids = []

    def one_is_answered():
        jids.append(minion.master.publish(minion, "test.ping"))
        return any(minion.master.has_returned(minion, jid) for jid in jids)

    until(one_is_answered, "an answer", pause=0.5)
    assert minion.was_reconnected()
    assert not support.journal(minion).restarts
