"""`minion_lifecycle.restarted` in real state runs."""

import pytest

from lab import work
from lab.daemon import write
from tests.integration import support
from tests.integration.support import apply_sls, assert_replaced, assert_stays

RESTART = "minion_lifecycle.restarted"


def sls(minion, requisite, contents="grains: {role: web}"):
    path = str(minion.conf_dir / "minion.d/site.conf")
    config, restart = [{"name": path}, {"contents": contents}], []
    if requisite.endswith("_in"):
        config.append({requisite: [{"minion_lifecycle": "restart"}]})
    else:
        restart.append({requisite: [{"file": "config"}]})
    return {"config": {"file.managed": config}, "restart": {RESTART: restart}}


@pytest.mark.parametrize(
    "requisite",
    [
        "onchanges",
        pytest.param("watch", marks=pytest.mark.long),
        "listen",
        pytest.param("onchanges_in", marks=pytest.mark.slow),
        pytest.param("watch_in", marks=pytest.mark.slow),
        pytest.param("listen_in", marks=pytest.mark.long),
    ],
)
def test_it_restarts_only_on_changes(master, make_minion, requisite):
    minion = make_minion().start()
    old = minion.main()

    returned, _ = apply_sls(minion, sls(minion, requisite))
    assert returned["retcode"] == 0
    assert work.outcome(minion)["reasons"] == ["state restart"]
    assert_replaced(minion, old)
    assert master.call(minion, "grains.get", "role") == "web"

    returned, results = apply_sls(minion, sls(minion, requisite))
    assert returned["retcode"] == 0
    assert not any(result["changes"] for result in results.values())
    assert [restart.requests for restart in support.journal(minion).restarts] == [1]


def test_later_states_still_run_and_the_whole_return_arrives(master, make_minion):
    minion = make_minion().start()
    old, chore = minion.main(), work.Chore(minion)
    # drain_timeout counts from the end of this run, so it never cuts the run itself short.
    states = {
        "restart": {RESTART: [{"drain_timeout": 0.5}, {"on_timeout": "force"}]},
        "later": {"cmd.run": [{"name": chore.command}]},
        "again": {RESTART: []},
    }
    write(master.states / f"{minion.id}.sls", states)
    jid = master.publish(minion, "state.apply", minion.id)
    chore.wait_until_started()
    assert_stays(minion, old, 2)
    chore.finish()

    results = master.returned(minion, jid)["return"].values()
    assert [(each["__id__"], each["result"]) for each in results] == [(x, True) for x in states]
    outcome = work.outcome(minion)
    assert (outcome["state"], outcome["requests"], outcome["warnings"]) == ("done", 2, [])


def test_test_mode_predicts_with_the_preflight(make_minion):
    minion = make_minion().start()
    _, results = apply_sls(minion, sls(minion, "onchanges"), test=True)
    assert results["restart"]["result"] is None
    assert "would restart through foreground" in results["restart"]["comment"]

    minion.configure("user: nobody-by-this-name", "other.conf")
    _, results = apply_sls(minion, sls(minion, "watch"), test=True)
    assert results["restart"]["result"] is False
    assert support.journal(minion).restarts == []


@pytest.mark.every_salt
def test_a_refusal_fails_the_state_and_warns_in_the_next_run(master, make_minion):
    minion = make_minion().start()
    old, broken = minion.main(), sls(minion, "onchanges", "grains: [unclosed")

    returned, results = apply_sls(minion, broken)
    assert returned["retcode"] != 0
    assert "site.conf, line 1" in results["restart"]["comment"]

    shown = master.cli("salt", minion.id, "state.apply", minion.id)
    assert shown.returncode == 0
    assert "Warnings: The last restart" in " ".join(shown.stdout.split())
    assert set(apply_sls(minion, broken)[1]) == {"config", "restart"}
    assert minion.main() == old


def test_a_misspelt_or_wrong_argument_fails_the_state(make_minion):
    minion = make_minion().start()
    watch = {"watch": ["change"]}
    states = {
        "change": {"test.succeed_with_changes": []},
        "misspelt": {RESTART: [{"drain_timout": 5}]},
        "misspelt-watch": {RESTART: [{"drain_timout": 5}, watch]},
        "wrong": {RESTART: [{"on_timeout": "kill"}, watch]},
    }
    _, results = apply_sls(minion, states)
    assert [name for name, each in results.items() if each["result"]] == ["change"]
    assert "drain_timout" in results["misspelt-watch"]["comment"]
    assert {each.state for each in support.journal(minion).restarts} == {"refused"}


@pytest.mark.parametrize("local", [["--local"], []], ids=["local", "through-the-master"])
def test_it_works_in_a_salt_call(make_minion, local):
    minion = make_minion().start()
    old = minion.main()
    run = minion.cli("salt-call", *local, "state.single", RESTART, "by-hand")
    assert run.returncode == 0, run.stdout
    assert work.outcome(minion)["state"] == "done"
    assert_replaced(minion, old)
