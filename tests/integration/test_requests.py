"""Merging, the loop brake, holds, the record, and bad input."""

import stat
import subprocess

import psutil
import pytest

from lab import work
from lab.minion import DaemonizedMinion, Minion, SystemdMinion
from lab.waiting import until
from tests.integration import support
from tests.integration.support import assert_replaced, assert_stays

pytestmark = pytest.mark.long

slow = pytest.mark.slow


def test_the_salt_command_restarts_a_minion(master, make_minion):
    minion = make_minion().start()
    reason = "it's {{ 1 + 1 }} $(id) `x` %s; ü"
    answer = master.cli_json("salt", minion.id, "minion_lifecycle.restart", f"reason={reason}")
    outcome = work.outcome(minion, answer[minion.id]["restart_id"])

    assert outcome["reasons"] == [reason]
    assert list(outcome["timings"]) == ["requested", "draining", "stopping", "starting", "total"]
    status = master.call(minion, "minion_lifecycle.status")
    assert (status["last"]["state"], status["pending"], status["drift"]) == ("done", None, [])
    assert status["running"] == status["installed"]
    assert minion.local("minion_lifecycle.history") == [status["last"]]
    for path in (minion.records(), *minion.records().iterdir()):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


@pytest.mark.parametrize("kind", [SystemdMinion, DaemonizedMinion])
def test_an_awkward_id_and_path_stay_text(master, make_minion, kind):
    awkward = "a b;$(touch x) %n `y` {{ z }} '*"
    minion = make_minion(kind, id=f"{awkward}{kind.__name__}", pki_dir=awkward)
    old = minion.start().main()

    report = master.cli_json(
        "salt-run", "minion_lifecycle.rolling_restart", "a b;*" + kind.__name__
    )

    assert report["minions"][minion.id]["outcome"] == "done"
    assert (minion.root / awkward / "minion_lifecycle").is_dir()
    assert_replaced(minion, old)


def test_requests_made_while_one_is_pending_merge(master, make_minion):
    minion = make_minion().start()
    chore = work.Chore(minion).publish()
    jids = [master.publish(minion, "minion_lifecycle.restart", reason=n) for n in range(4)]
    ids = {master.returned(minion, jid)["return"]["restart_id"] for jid in jids}
    ids.add(minion.local("minion_lifecycle.restart")["restart_id"])
    chore.finish()

    outcome = work.outcome(minion)

    assert ids == {outcome["restart_id"]}
    assert (outcome["requests"], sorted(outcome["reasons"])) == (5, ["0", "1", "2", "3"])


def test_a_later_request_can_hurry_a_pending_one(make_minion):
    minion = make_minion().start()
    work.Chore(minion).publish()
    first = work.ask_for_restart(minion, splay="30d")
    assert work.restart(minion, drain_timeout=0, on_timeout="force")["restart_id"] == first


def test_the_time_of_a_request_that_joins_starts_when_it_asks(make_minion):
    minion = make_minion().start()
    old, chore = minion.main(), work.Chore(minion).publish()
    work.ask_for_restart(minion)
    support.awaited(minion, chore.jid)
    assert_stays(minion, old, 7)

    restart_id = work.ask_for_restart(minion, drain_timeout=6, on_timeout="force")

    assert_stays(minion, old, 3)
    chore.finish()
    assert chore.result() == "finished"
    assert work.outcome(minion, restart_id)["state"] == "done"


def test_the_sixth_quick_restart_is_a_loop(master, make_minion):
    minion = make_minion(DaemonizedMinion).start()
    assert [work.restart(minion)["state"] for _ in range(5)] == ["done"] * 5
    assert "That is a loop" in master.call(minion, "minion_lifecycle.restart")
    assert work.restart(minion, force=True)["state"] == "done"


def test_splay_delays_and_cancel_drops(make_minion):
    minion = make_minion().start()
    old, restart_id = minion.main(), work.ask_for_restart(minion, splay="30d")
    assert minion.local("minion_lifecycle.status")["pending"]["state"] == "requested"

    assert minion.local("minion_lifecycle.cancel")["cancelled"] == restart_id

    assert work.outcome(minion)["tag"].endswith("/cancelled")
    until(lambda: len(minion.processes()) == 2, "the helper to leave")
    assert minion.local("minion_lifecycle.cancel")["cancelled"] is None
    assert minion.main() == old


def test_a_hold_blocks_until_released_or_expired(master, make_minion):
    minion = make_minion().start()
    pending = work.ask_for_restart(minion, splay="30d")
    assert minion.local("minion_lifecycle.hold", "2h", "reason=backup")["cancelled"] == pending
    assert "(backup)" in master.call(minion, "minion_lifecycle.restart", force=True)
    assert minion.local("minion_lifecycle.release")["released"] is True

    def is_allowed():
        return master.job(minion, "minion_lifecycle.restart", test=True)["retcode"] == 0

    assert is_allowed()
    master.call(minion, "minion_lifecycle.hold", 1)
    until(is_allowed, "the hold to expire")
    assert not any("stopping" in each.entered for each in support.journal(minion).restarts)


def test_a_minion_started_on_a_bad_setting_can_restart_once_the_file_is_fixed(make_minion):
    minion = make_minion()
    minion.configure({"minion_lifecycle": {"drain_timout": 5}})
    minion.start().configure({"minion_lifecycle": {"drain_timeout": 5}})
    assert work.restart(minion)["state"] == "done"


def test_bad_input_is_named_and_leaves_the_minion_running(master, make_minion):
    minion = make_minion().start()
    old = minion.main()
    for arguments, cause in [
        ({"splay": -1}, "splay must be a number of seconds"),
        ({"on_timeout": "kill"}, "on_timeout must be one of abort, force"),
        ({"test": "maybe"}, "test must be true or false"),
        ({"reason": "x" * 501}, "limit of 500"),
        ({"drain_timout": 5}, "drain_timout"),
    ]:
        returned = master.job(minion, "minion_lifecycle.restart", **arguments)
        assert returned["retcode"] != 0
        assert cause in returned["return"]

    damaged = minion.records() / "restarts.json"
    damaged.write_text('{"format": 1, "restarts": [{"id"')
    assert f"Cannot read {damaged}" in master.call(minion, "minion_lifecycle.restart")
    assert damaged.read_text() == '{"format": 1, "restarts": [{"id"'
    assert_stays(minion, old)


def test_a_full_disk_is_named_and_leaves_the_minion_running(master, make_minion, systemd):
    minion = make_minion()
    folder = minion.records()
    folder.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k,mode=700", "small", folder], check=True)
    try:
        old = minion.start().main()
        subprocess.run(["dd", "if=/dev/zero", f"of={folder}/filler"], capture_output=True)

        assert "No space left on device" in master.call(minion, "minion_lifecycle.restart")

        assert_stays(minion, old)
        until(lambda: len(minion.processes()) == 2, "the helper to leave")
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_with_no_minion_running_there_is_nothing_to_restart(make_minion):
    run = make_minion().cli("salt-call", "--local", "minion_lifecycle.restart")
    assert run.returncode != 0
    assert "No minion runs on" in run.stderr


def test_a_pending_restart_does_not_undo_a_deliberate_stop(make_minion):
    minion = make_minion(DaemonizedMinion).start()
    old, chore = minion.main(), work.Chore(minion).publish()
    work.ask_for_restart(minion)

    def waits_for_the_chore_alone():
        jobs = support.journal(minion).pending.waiting_for
        return len(jobs) == 1 and chore.jid in jobs[0]

    # Until the helper has seen the asking job end, a stop may come from that job's package script.
    until(waits_for_the_chore_alone, "the helper to see the job that asked end")

    old.terminate()
    chore.finish()

    until(lambda: not minion.processes(), "every process to end")
    assert "is left to stop" in support.journal(minion).last.message


@pytest.mark.parametrize("kind", [SystemdMinion, pytest.param(DaemonizedMinion, marks=slow)])
def test_a_minion_that_is_killed_while_its_restart_waits_is_started_again(make_minion, kind):
    minion = make_minion(kind).start()
    old, restart_id = minion.main(), work.ask_for_restart(minion, splay="30d")
    old.kill()
    outcome = work.outcome(minion, restart_id)
    assert (outcome["state"], "died before" in outcome["warnings"][0]) == ("done", True)
    assert_replaced(minion, old)


def test_a_killed_helper_leaves_no_eternal_pending(make_minion):
    minion = make_minion().start()
    work.ask_for_restart(minion, splay="30d")
    psutil.Process(support.journal(minion).pending.helper.pid).kill()

    assert "helper process died" in minion.local("minion_lifecycle.status")["last"]["message"]
    assert work.restart(minion)["state"] == "done"


@pytest.mark.parametrize("kind", [SystemdMinion, DaemonizedMinion, Minion])
def test_a_helper_killed_during_the_stop_does_not_leave_the_minion_down(make_minion, kind):
    minion = support.with_engine(make_minion(kind, minion_lifecycle={"stop_timeout": 3})).start()
    old = minion.main()
    until((minion.root / "engine-started").exists, "the engine")
    (minion.root / "engine-is-stubborn").touch()
    work.ask_for_restart(minion)
    until((minion.root / "engine-terminated").exists, "the stop to begin")

    psutil.Process(support.journal(minion).pending.helper.pid).kill()

    assert work.outcome(minion)["state"] == "done"
    assert_replaced(minion, old)


@slow
def test_a_hundred_restarts_in_a_row_lose_nothing(master, make_minion):
    minion = make_minion(SystemdMinion).start()
    for _ in range(100):
        chore = work.Chore(minion).publish()
        sleeper = master.publish(minion, "test.sleep", 0.5)
        restart_id = work.ask_for_restart(minion, force=True)
        chore.finish()

        def is_over(restart_id=restart_id):
            assert len(support.mains(minion)) <= 1
            return any(each["restart_id"] == restart_id for each in work.outcomes(minion))

        until(is_over, "the restart")
        assert chore.result() == "finished"
        assert master.returned(minion, sleeper)["return"] is True

    assert [(each["state"], each["warnings"]) for each in work.outcomes(minion)] == [
        ("done", [])
    ] * 100
    until(lambda: len(minion.processes()) == 2, "all but the minion to leave")
    assert not minion.failed_mark.exists()
    units = ["systemctl", "list-units", "--all", "--no-legend", "minion-lifecycle-*"]
    until(lambda: not subprocess.check_output(units), "our scopes to go")
    assert len(support.journal(minion).restarts) == 50
    assert not list(minion.records().rglob(".*"))
    assert not list((minion.records() / "gate").iterdir())
