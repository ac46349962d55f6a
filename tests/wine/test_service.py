import shutil
from pathlib import Path

from lab import work
from lab.daemon import write
from lab.waiting import until
from tests.integration import support, watching
from tests.integration.support import apply_sls, is_running

# A Python takes seconds to start here, so this is slower than the pace of the Linux tests.
WATCHED = {
    **watching.QUICK,
    "minion_lifecycle": {"check_interval": 4},
    "auth_timeout": 10,
}


def assert_restarted(minion, old, outcome, state="done"):
    assert outcome["state"] == state, outcome
    assert outcome["manager"] == "Windows service salt-minion"
    assert not is_running(old)
    assert minion.master.call(minion, "test.ping") is True


def test_a_restart_waits_for_a_job_and_leaves_no_drift(master, make_windows):
    minion = make_windows().start()
    old, chore = minion.main(), work.Chore(minion).publish()
    restart_id = work.ask_for_restart(minion)
    support.awaited(minion, chore.jid)
    chore.finish()

    outcome = work.outcome(minion, restart_id)

    assert_restarted(minion, old, outcome)
    assert (chore.result(), outcome["warnings"]) == ("finished", [])
    status = master.call(minion, "minion_lifecycle.status")
    assert (status["hook"], status["drift"], status["problems"]) == (True, [], [])
    assert status["compatibility"] == {}


def change_config(minion, contents):
    name = minion.path_to(minion.conf_dir / "minion.d/site.conf")
    states = {
        "config": {"file.managed": [{"name": name}, {"contents": contents}]},
        "restart": {"minion_lifecycle.restarted": [{"onchanges": ["config"]}]},
    }
    returned, results = apply_sls(minion, states)
    assert returned["retcode"] == 0, results
    return work.outcome(minion, results["restart"]["changes"]["restart"], 180)


def test_an_onchanges_state_restarts_onto_the_new_config(master, make_windows):
    minion = make_windows().start()
    old = minion.main()

    assert_restarted(minion, old, change_config(minion, "colour: green"))

    assert master.call(minion, "config.option", "colour") == "green"


def test_a_config_that_ends_the_minion_is_rolled_back(make_windows):
    minion = make_windows()
    path = minion.configure("colour: green\n")
    deadly = write(minion.root / "grains/deadly.py", "import os\nos._exit(3)")
    old = minion.start().main()

    outcome = change_config(minion, f"grains_dirs: ['{minion.path_to(deadly.parent)}']")

    assert_restarted(minion, old, outcome, "rolled_back")
    assert path.read_text() == "colour: green\n"


def test_the_install_state_installs_arms_and_restarts(master, make_windows):
    minion = make_windows(has_extension=False).start()
    old = minion.main()

    returned = master.job(minion, "state.apply", "minion_lifecycle.install")

    assert returned["retcode"] == 0, str(returned["return"])
    assert_restarted(minion, old, work.outcome(minion))
    watching.reported(minion, "healthy")


def test_a_rejected_minion_exits_despite_its_engine(make_windows):
    minion = support.with_engine(make_windows(**WATCHED)).start()
    watching.reported(minion, "healthy")
    until((minion.root / "engine-started").exists, "the engine")

    watching.reject(minion)

    until(lambda: "exiting with code 77" in minion.log(), "the exit to begin")
    until(lambda: all("ssm.exe" in each for each in minion.titles()), "the exit")


def test_a_frozen_minion_comes_back(make_windows):
    minion = make_windows(**WATCHED)
    spring = watching.with_a_trap(minion, "time.sleep(3600)")
    old = minion.start().main()
    watching.reported(minion, "healthy")

    spring()

    outcome = work.outcome(minion, seconds=180)
    assert outcome["reasons"] == ["watchdog: frozen"]
    assert_restarted(minion, old, outcome)


def test_a_deaf_minion_comes_back(master, make_windows, make_relay):
    relay = make_relay(master.config["publish_port"])
    minion = watching.hears(make_windows(**WATCHED, publish_port=relay.port).start())
    old = minion.main()

    relay.silence()

    outcome = work.outcome(minion, seconds=180)
    assert outcome["reasons"] == ["watchdog: deaf to master 127.0.0.1"]
    assert_restarted(minion, old, outcome)


def test_the_tests_for_a_windows_python_pass(make_windows):
    minion = make_windows()
    tests = shutil.copytree(Path(__file__).parents[1] / "windows", minion.root / "tests")
    run = minion.python("-m", "pytest", minion.path_to(tests))
    assert run.returncode == 0, run.stdout
    assert " passed" in run.stdout
