"""When Salt changes an internal, what rests on it goes off, and the operator is told."""

import pytest

from lab import work
from lab.installs import Installation
from lab.minion import SystemdMinion
from lab.rebuild import ENGINE, run
from lab.waiting import until
from saltext_lifecycle.stock import compatibility, internals
from tests.integration import support, watching

# For each internal: a change that Salt could make, and go on working.
RENAMES = {
    internals.DAEMON: ("MinionKeepAlive", "MinionChild"),
    internals.STARTUP_OPTIONS: ("get_logging_options_dict", "logging_options"),
    internals.CONNECTIONS: (r"\bjid_queue\b", "seen_jids"),
    internals.JOB_NAMES: (r"ProcessPayload\(", "Job("),
    internals.JOB_FILES: ('"proc"', '"running"'),
    internals.JOB_QUEUE: ("job_queue_dir", "queue_folder"),
    internals.RETURN_EVENTS: ("__master_req_channel_payload", "__for_master"),
    internals.EVENT_BUS: ('"fire_master"', '"for_master"'),
    internals.PROCESS_TITLE: ('"MinionProcessManager"', '"EngineProcessManager"'),
    internals.SETTING_TYPES: ("_validate_opts", "_check_types"),
    internals.SIGN_IN: ("minion_sign_in_payload", "sign_in_request"),
    internals.EXIT_MESSAGE: ("will now exit", "is stopping"),
    internals.SLOW_WORK: (r"\bcompile_pillar\b", "make_pillar"),
    internals.PUBLISH_HANDLER: ("_target_load", "_is_targeted"),
    internals.SUBSCRIBER: ("_decode_messages", "_decode"),
    internals.STATE_RESULTS: (r"\bcall_chunk\b", "run_chunk"),
}


@pytest.fixture(scope="module")
def master(own_master):
    return own_master(**watching.PULSING)


@pytest.fixture
def salt(tmp_path):
    return Installation(tmp_path / "salt").add_extension()


def test_each_internal_has_a_test():
    assert set(RENAMES) == set(compatibility._TRIALS)


@pytest.mark.long
@pytest.mark.parametrize("name", RENAMES)
def test_a_minion_without_it_works_is_left_alone_and_says_so(master, make_minion, salt, name):
    salt.edit_salt(*RENAMES[name])
    minion = make_minion(SystemdMinion, bin_dir=salt.bin, **watching.QUICK)
    spring = watching.with_a_trap(minion, "time.sleep(6)")
    main = minion.start().main()

    status = master.call(minion, "minion_lifecycle.status")

    assert list(status["compatibility"]) == [name]
    assert status["hook"] is (name not in internals.NEEDED_BY_HOOK)
    if name == internals.SLOW_WORK:
        spring()  # It could be a slow pillar now, for all that the watchdog can tell.
    watching.assert_left_alone(minion, main)
    assert "Traceback" not in minion.log()
    chore = work.Chore(minion).publish()
    restart_id = work.ask_for_restart(minion)
    support.assert_stays(minion, main)
    chore.finish()
    assert work.outcome(minion, restart_id)["state"] == "done"
    assert chore.result() == "finished"


def test_an_upgrade_onto_such_a_salt_is_warned_of_first(master, make_minion, salt):
    minion = make_minion(bin_dir=salt.bin).start()
    salt.edit_salt(*RENAMES[internals.EXIT_MESSAGE])

    (warning,) = master.call(minion, "minion_lifecycle.preflight")["warnings"]

    assert warning.endswith("log message of a rejection. The rejected-key exit is off.")
    assert work.restart(minion)["warnings"] == [warning]
    until(lambda: warning in minion.log(), "the new hook to say so")
    table = master.cli("salt-run", "minion_lifecycle.status", minion.id).stdout
    assert "SALT LACKS" in table and internals.EXIT_MESSAGE in table


@pytest.mark.long
def test_a_master_that_cannot_be_asked_is_not_changed_blindly(master, make_minion, salt):
    minion = make_minion(bin_dir=salt.edit_salt(*RENAMES[internals.SIGN_IN]).bin).start()
    minion.configure({"master": "127.0.0.2"})
    assert "accepts the new master" in master.call(minion, "minion_lifecycle.restart")


@pytest.mark.long
@pytest.mark.parametrize(
    ("rename", "warning"),
    [
        (("pillar_compile", "pillar_next"), "cache bank pillar_next and in the pillar that the"),
        ((r"\bstart_engines\b", "run_engines"), "cannot put its cache driver in front"),
        ((r"\bAESFuncs\b", "MinionRequests"), "could not try the purge"),
    ],
    ids=["new-bank", "engine-start", "handlers"],
)
def test_a_master_says_what_its_salt_has_changed(make_master, salt, rename, warning):
    master = make_master(bin_dir=salt.edit_salt(*rename).bin, **ENGINE).start()

    until(lambda: warning in master.log(), "the engine's check")

    assert any(warning in each for each in run(master, "status")["warnings"])
