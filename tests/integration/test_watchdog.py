"""The watchdog's own life, and what it reports without acting."""

import shutil
import signal
import time
from pathlib import Path

import psutil
import pytest

from lab import work
from lab.daemon import write
from lab.minion import DaemonizedMinion, SystemdMinion
from lab.waiting import throughout, until
from saltext_lifecycle.stock import fingerprints
from tests.integration import support, watching
from tests.integration.watching import PULSING, QUICK, assert_left_alone, becomes, reported

pytestmark = pytest.mark.long


UNARMED = {**QUICK, "beacons": {}}


@pytest.fixture(scope="module")
def master(own_master):
    return own_master(auto_accept=False, rotate_aes_key=False)


def admitted(minion):
    minion.launch()
    minion.master.accept(minion)
    minion.master.started(minion)
    becomes(minion, "healthy")
    return minion


def umask_of(process):
    return Path(f"/proc/{process.pid}/status").read_text().partition("Umask:")[2].split()[0]


def count_is(minion, count):
    until(lambda: len(minion.watchdogs()) == count, f"{count} watchdog(s)")


def test_a_minion_that_never_got_in_is_explained_and_reports_it_later(master, make_minion):
    minion = make_minion(**QUICK)
    minion.launch()
    becomes(minion, "pending")
    run = minion.cli("salt-call", "--local", "--retcode-passthrough", "minion_lifecycle.status")
    assert run.returncode == 2
    assert "has not accepted this minion's key. Accept" in " ".join(run.stdout.split())
    assert_left_alone(minion, minion.main(), 4)

    master.accept(minion)

    until(lambda: any(each["state"] == "healthy" for each in watching.events(minion)), "the event")
    first, *_, last = watching.events(minion)
    assert (first["state"], first["start"], last["start"]) == ("pending", True, False)
    status = minion.local("minion_lifecycle.status")
    assert (status["health"], status["watchdog"]) == ("healthy", "armed")
    assert "That it hears publishes is unproven" in status["summary"]
    assert last["key_fingerprint"] == master.call(minion, "key.finger")
    assert last["master_fingerprint"] == master.call(minion, "key.finger_master")


@pytest.mark.every_salt
def test_a_deleted_key_stays_deleted_until_salt_signs_in_and_restarts_nobody(master, make_minion):
    minion = admitted(make_minion(**QUICK))
    reported(minion, "healthy", ignoring=["pending"])
    master.cli("salt-key", "-y", "-d", minion.id)
    status = minion.cli("salt-call", "--local", "minion_lifecycle.status")
    throughout(lambda: not list(master.pki_dir.glob(f"minions*/{minion.id}")), "no key", 5)
    assert status.returncode == 0

    minion.send_event()
    becomes(minion, "pending")
    assert_left_alone(minion, minion.main())


@pytest.mark.parametrize("harm", ["changed", pytest.param("vanished", marks=pytest.mark.slow)])
def test_changed_key_files_are_reported_and_restart_nobody(master, make_minion, harm):
    # Salt's own first job would make a new key if it met none.
    minion = admitted(make_minion(**QUICK, mine_enabled=False))
    main, key = minion.main(), minion.pki_dir / "minion.pem"
    key.unlink()
    if harm == "changed":
        shutil.copy(master.pki_dir / "master.pem", key)
    reported(minion, "local_key_changed", ignoring=("pending", "healthy"))

    main.send_signal(signal.SIGSTOP)
    assert_left_alone(minion, main)
    assert key.exists() == (harm == "changed")


def test_a_changed_master_key_is_reported_and_never_trusted(make_master, make_minion):
    master = make_master(**PULSING).start()
    minion = make_minion(to=master, **QUICK).start()
    main, trusted = minion.main(), (minion.pki_dir / "minion_master.pub").read_bytes()
    old = reported(minion, "healthy")[0]["master_fingerprint"]
    master.stop()
    for key in list(master.pki_dir.glob("*.p[eu][mb]")):
        key.unlink()
    master.start()

    found = becomes(minion, "master_key_changed")

    new = fingerprints.of_file(master.pki_dir / "master.pub")
    assert (found.master_fingerprint, found.offered_fingerprint) == (old, new)
    summary = minion.local("minion_lifecycle.status")["summary"]
    local = master.cli_json("salt-key", "-F")["local"]
    printed = next(finger for name, finger in local.items() if name.endswith(".pub"))
    assert all(part in summary for part in (old, new, printed, "remove minion_master.pub"))
    assert_left_alone(minion, main, 4)
    assert (minion.pki_dir / "minion_master.pub").read_bytes() == trusted


def test_a_key_accepted_during_a_probe_is_not_left_pending(master, make_minion):
    minion = make_minion(**QUICK)
    minion.launch()
    becomes(minion, "pending")
    (watchdog,) = minion.watchdogs()

    def is_held_during_a_probe():
        watchdog.suspend()
        until(lambda: watchdog.status() == psutil.STATUS_STOPPED, "the watchdog to stand still")
        return watchdog.children() or watchdog.resume()

    (probe,) = until(is_held_during_a_probe, "a probe")
    until(lambda: not support.is_running(probe), "the probe's answer")
    master.accept(minion)
    master.started(minion)
    watchdog.resume()

    reported(minion, "pending", "healthy")
    throughout(lambda: watching.finding(minion).state == "healthy", "healthy", 2)


def test_an_outage_and_then_a_removed_engine_restart_nobody(make_master, make_minion):
    master = make_master(**PULSING).start()
    minion = watching.hears(make_minion(**watching.naming_the_port(master), **QUICK).start())
    main = minion.main()
    reported(minion, "healthy")
    assert not master.seen("salt/job/"), "a pulse is no job"
    assert not list(master.cache_dir.glob("jobs/*/*"))

    master.stop()
    becomes(minion, "unreachable")
    assert_left_alone(minion, main)

    write(master.conf_file, {**master.config, "engines": []})
    master.start()
    becomes(minion, "healthy")
    assert_left_alone(minion, main)
    assert not watching.finding(minion).hearing_proven
    master.call(minion, "test.ping")  # Events wait for a sign that the master knows the key.
    reported(minion, "healthy", "unreachable", "healthy")


def test_beacons_add_arms_it_and_beacons_delete_disarms_it(master, make_minion):
    minion = make_minion(**UNARMED)
    minion.launch()
    master.accept(minion)
    master.started(minion)
    assert minion.watchdogs() == []
    refused = master.call(minion, "beacons.add", "key_health", [{"observe_onyl": True}])
    assert "Did you mean observe_only" in refused["comment"]

    assert master.call(minion, "beacons.add", "key_health", [{"enabled": True}])["result"]
    reported(minion, "healthy")
    count_is(minion, 1)

    master.call(minion, "beacons.delete", "key_health")
    count_is(minion, 0)


def test_pillar_arms_it_even_for_a_start_without_pillar(master, make_minion):
    minion = make_minion(**UNARMED)
    write(master.pillar / "top.sls", "base: {'*': [{{ grains.id }}, {ignore_missing: true}]}")
    pillar = write(master.pillar / f"{minion.id}.sls", {"beacons": {"key_health": []}})
    admitted(minion).stop()
    master.cli("salt-key", "-y", "-d", minion.id)
    minion.launch()
    becomes(minion, "pending")
    master.accept(minion)
    becomes(minion, "healthy")

    pillar.unlink()
    master.call(minion, "saltutil.refresh_pillar")
    count_is(minion, 0)


def test_there_is_always_exactly_one_and_it_announces_each_start_once(make_minion):
    minion = admitted(make_minion(SystemdMinion, **QUICK))

    def starts():
        return [each for each in watching.events(minion) if each["start"]]

    until(starts, "the start event")
    (first,) = minion.watchdogs()
    first.kill()
    until(lambda: minion.watchdogs() not in ([], [first]), "a replacement")

    assert work.restart(minion)["state"] == "done"

    until(lambda: len(starts()) == 2, "the second start event")
    throughout(lambda: len(minion.watchdogs()) == 1 and len(starts()) == 2, "one", 2)
    assert minion.watchdogs()[0].uids() == minion.main().uids()


def test_a_minion_that_runs_out_of_descriptors_keeps_its_one_watchdog(make_minion):
    minion = admitted(make_minion(**QUICK))
    count_is(minion, 1)
    main, before = minion.main(), minion.watchdogs()
    limits = main.rlimit(psutil.RLIMIT_NOFILE)

    main.rlimit(psutil.RLIMIT_NOFILE, (3, limits[1]))
    time.sleep(3)  # Longer than the hook takes to look at its watchdog again.
    main.rlimit(psutil.RLIMIT_NOFILE, limits)

    throughout(lambda: minion.watchdogs() == before, "the same watchdog", 8)
    assert "the watchdog died" not in minion.log()


@pytest.mark.skipif(not psutil.LINUX, reason="it reads /proc")
def test_salt_s_brief_umask_reaches_neither_the_records_nor_the_watchdog(make_minion):
    minion = make_minion(**QUICK)
    # Salt has this one while it binds a socket. Here it lasts, so that the hook is sure to meet it.
    spring = watching.with_a_trap(minion, "os.umask(0o177)")
    main, records = admitted(minion).main(), minion.records()
    (old,), usual = minion.watchdogs(), umask_of(main)
    spring()
    until(lambda: umask_of(main) == "0177", "the trap")

    old.kill()
    records.parent.rename(minion.root / "old-records")

    becomes(minion, "healthy")
    assert {folder.stat().st_mode & 0o777 for folder in (records, records.parent)} == {0o700}
    assert umask_of(psutil.Process(watching.health(minion).watchdog.pid)) == usual


@pytest.mark.parametrize(
    "how",
    [
        pytest.param("running", marks=pytest.mark.every_salt),
        pytest.param("stuck", marks=pytest.mark.every_salt),
        pytest.param("stopped", marks=pytest.mark.slow),
        "killed",
    ],
)
def test_it_neither_outlives_nor_undoes_a_deliberate_stop(make_minion, how):
    minion = make_minion(DaemonizedMinion, **QUICK)
    spring = watching.with_a_trap(minion, "time.sleep(3600)")
    main = admitted(minion).main()
    if how == "stuck":
        spring()
        until(lambda: not (minion.root / "sprung").exists(), "the trap")
    if how == "stopped":
        main.send_signal(signal.SIGSTOP)
        until(lambda: main.status() == "stopped", "the minion to stand still")

    main.send_signal(signal.SIGKILL if how == "killed" else signal.SIGTERM)

    if how in ("stuck", "stopped"):
        assert_left_alone(minion, main)
        main.kill()
    until(lambda: not minion.processes(), "every process to end")
    assert not support.journal(minion).restarts
