"""`minion_lifecycle.current` restarts only for a real difference."""

import pytest

from lab import work
from lab.daemon import write
from lab.waiting import until
from tests.integration import support
from tests.integration.support import apply_sls, assert_replaced

pytestmark = pytest.mark.long


CURRENT = {"current": {"minion_lifecycle.current": []}}


def test_only_effective_settings_count_and_their_values_stay_secret(master, make_minion):
    minion = make_minion()
    minion.configure("db.password: hunter2\ngrains: {a: 1, b: 2}\n")
    old = minion.start().main()

    minion.configure("# Same meaning.\r\ngrains:\r\n  b:   2\r\n  a: 1\r\n", "moved.conf")
    minion.configure("db.password: 'hunter2'\nloop_interval: 1\n")
    master.call(minion, "schedule.add", "added", function="test.true", hours=1)
    assert apply_sls(minion, CURRENT)[1]["current"]["changes"] == {}

    minion.configure({"db.password": "swordfish", "schedule": {"x": {"function": "test.true"}}})
    predicted = apply_sls(minion, CURRENT, test=True)[1]["current"]
    assert predicted["result"] is None
    returned, results = apply_sls(minion, CURRENT)
    differences = results["current"]["changes"]["differences"]
    assert differences == ["setting db.password", "setting schedule"]
    assert work.outcome(minion)["state"] == "done"
    assert_replaced(minion, old)
    assert apply_sls(minion, CURRENT)[1]["current"]["changes"] == {}
    told = repr([returned, master.seen("salt/minion_lifecycle/"), support.journal(minion)])
    assert "hunter2" not in told and "swordfish" not in told


def test_it_tries_again_after_a_refusal(master, make_minion):
    minion = make_minion().start()
    minion.configure("grains: {role: web}")
    minion.local("minion_lifecycle.hold")
    assert minion.cli("salt-call", "state.single", "minion_lifecycle.current", "x").returncode
    minion.local("minion_lifecycle.release")

    assert not minion.cli("salt-call", "state.single", "minion_lifecycle.current", "x").returncode

    until(lambda: "done" in [each["state"] for each in work.outcomes(minion)], "the restart")
    assert master.call(minion, "grains.get", "role") == "web"


def test_in_startup_states_it_restarts_once(master, make_minion):
    minion = make_minion()
    minion.configure({"startup_states": "sls", "sls_list": [minion.id]}, "startup.conf")
    config = [{"name": str(minion.conf_dir / "minion.d/site.conf")}, {"contents": "grains: {a: 1}"}]
    write(master.states / f"{minion.id}.sls", {"config": {"file.managed": config}, **CURRENT})

    minion.start()

    def runs():
        events = master.seen("salt/job/")
        return [e for e in events if e.tag.endswith(f"/ret/{minion.id}") and "sls" in e.data["fun"]]

    until(lambda: len(runs()) == 2 and work.outcomes(minion), "a run in each minion")
    assert not any(each["changes"] for each in runs()[1].data["return"].values())
    assert [restart.state for restart in support.journal(minion).restarts] == ["done"]
