"""The fleet runners and the orchestration, on real daemons."""

import re
import signal

import pytest

from lab import work
from lab.daemon import write
from lab.rebuild import SALT_LINE
from lab.waiting import until
from tests.integration.fleet_support import Fleet, finish, outcomes
from tests.integration.support import apply_sls, awaited, journal

pytestmark = pytest.mark.long

BROKEN = "grains: [unclosed\n"
CHANGE = """
config:
  file.managed:
    - name: {{ opts.conf_file }}.d/site.conf
    - makedirs: true
    - contents: "grains: {rolled: out}"
restart:
  minion_lifecycle.restarted:
    - drain_timeout: {{ 900 }}
    - onchanges: [config]
"""
# The new minion then answers as it would if the package were gone.
NO_EXTENSION = {"disable_modules": ["minion_lifecycle"]}
SLOW_STATUS = """
import os, time
def execute(opts, data, func, args, kwargs):
    while data["fun"] == "minion_lifecycle.status" and not os.path.exists({go_on!r}):
        time.sleep(0.1)
    return func(*args, **kwargs)
"""


@pytest.fixture
def make_fleet(make_master, make_minion):
    def make(*configs, **master_config):
        backends = ["roots", "minion_lifecycle"]
        master = make_master(fileserver_backend=backends, **master_config).start()
        write(master.states / "change.sls", CHANGE)
        each = [{"id": f"web{n}", **config} for n, config in enumerate(configs, 1)]
        return Fleet(master, [make_minion(to=master, **config) for config in each])

    return make


def test_a_rolling_restart_halts_at_a_broken_minion_and_a_rerun_finishes(make_fleet):
    fleet = make_fleet({}, {"multifunc_ordered": True}, {}, {}, {})
    broken = fleet.minions[2].configure(BROKEN)

    halted = fleet.text("rolling_restart", "web*")

    assert halted.returncode == 1
    rows = [line.split()[:2] for line in halted.stdout.splitlines()[1:6]]
    expected = ["done", "done", "refused", "untouched", "untouched"]
    assert rows == [list(each) for each in zip(fleet.ids, expected, strict=True)], halted
    assert f"{broken}, line" in halted.stdout
    assert "[2/5] web2: done" in halted.stderr
    assert fleet.replaced() == [True, True, False, False, False]
    assert not any(journal(minion).restarts for minion in fleet.minions[3:])

    broken.unlink()
    code, report = fleet.run("rolling_restart", "web*", "resume=True", "batch=40%")

    assert (code, outcomes(report)) == (0, ["skipped"] * 2 + ["done"] * 3)
    assert fleet.replaced() == [False, False, True, True, True]


def test_the_orchestration_stops_at_the_batch_whose_restart_fails(make_fleet):
    fleet = make_fleet({}, {}, {}, {}, {})
    # The state run succeeds on this minion. Only waiting shows that its restart did not.
    work.Chore(fleet.minions[2]).publish()
    write(
        fleet.master.states / "busy.sls", CHANGE.replace("900", "1 if opts.id == 'web3' else 900")
    )

    code, steps = fleet.orchestrate(target="web*", sls="busy", batch=2)

    assert code == 1
    assert steps == [
        ("apply batch 1 of 3", True),
        ("wait for batch 1 of 3", True),
        ("verify batch 1 of 3", True),
        ("apply batch 2 of 3", True),
        ("wait for batch 2 of 3", False),
    ]
    assert fleet.replaced() == [True, True, False, False, False]
    assert not any(any(each.conf_dir.glob("minion.d/site*")) for each in fleet.minions[3:])


def test_ctrl_c_cancels_the_waiting_restart_and_asks_for_no_more(make_fleet):
    fleet = make_fleet({}, {})
    busy = fleet.minions[0]
    chore = work.Chore(busy).publish()
    rolling = fleet.begin("rolling_restart", "*")
    awaited(busy, "cmd.shell")

    rolling.send_signal(signal.SIGINT)
    code, report = finish(rolling)
    chore.finish()

    assert (code, outcomes(report)) == (1, ["cancelled", "untouched"])
    assert chore.result() == "finished"
    assert journal(busy).pending is None
    assert fleet.replaced() == [False, False]


@pytest.mark.slow
def test_a_new_minion_without_the_extension_is_still_proved(make_fleet):
    fleet = make_fleet({})
    fleet.minions[0].configure(NO_EXTENSION)

    code, report = fleet.run("rolling_restart", "*")

    assert (code, outcomes(report), fleet.replaced()) == (0, ["done"], [True])
    assert "not available" in fleet.master.call(fleet.minions[0], "minion_lifecycle.history")
    code, waited = fleet.run("wait", "*")
    assert (code, outcomes(waited)) == (0, ["done"])
    assert waited["minions"]["web1"]["restart_id"] == report["minions"]["web1"]["restart_id"]


def test_wait_outlasts_a_pending_restart_and_finds_a_finished_one(make_fleet):
    fleet = make_fleet({}, {})
    busy = fleet.minions[0]
    chore = work.Chore(busy).publish()
    apply_sls(busy, "restart: minion_lifecycle.restarted")
    waiting = fleet.begin("wait", "*")
    until(lambda: _jobs(fleet, "minion_lifecycle.history", busy), "wait to look")
    assert waiting.poll() is None

    chore.finish()
    code, report = finish(waiting)

    assert (code, outcomes(report)) == (0, ["done", "no_restart"])
    assert fleet.replaced() == [True, False]
    assert outcomes(fleet.run("wait", "*")[1]) == ["done", "no_restart"]


@pytest.mark.every_salt
def test_status_shows_drift_silence_and_a_config_that_defeats_the_purge(make_fleet):
    # As a glob, this id would match web1.
    fleet = make_fleet({}, {"id": "web[1]"}, {"id": "zombie"}, memcache_expire_seconds=1)
    fleet.minions[1].configure({"grains": {"password": "hunter2"}})
    fleet.minions[2].stop()

    shown = fleet.text("status")

    assert shown.returncode == 1
    assert re.search(r"^web1 +\w+ +off +(300\S+) +\1 +- +- ", shown.stdout, re.M), shown
    assert re.search(r"^web\[1\] .* setting grains", shown.stdout, re.M)
    assert re.search(r"^zombie +no answer", shown.stdout, re.M)
    assert "hunter2" not in shown.stdout
    assert re.search(r"^WARNING: .*memcache_expire_seconds", shown.stdout, re.M)


@pytest.mark.every_salt
def test_status_waits_for_a_minion_that_is_still_working_on_its_answer(make_fleet, tmp_path):
    go_on = tmp_path / "go_on"
    write(tmp_path / "slow.py", SLOW_STATUS.format(go_on=str(go_on)))
    fleet = make_fleet({"executor_dirs": [str(tmp_path)], "module_executors": ["slow"]})

    def has_outwaited_answer_timeout():
        return len(_jobs(fleet, "find_job", fleet.minions[0])) > 1

    status = fleet.begin("status")
    until(lambda: has_outwaited_answer_timeout() or status.poll() is not None, "status to wait")
    go_on.touch()
    code, report = finish(status)

    assert (code, report["errors"]) == (0, [])
    assert report["minions"]["web1"]["running"]


@pytest.mark.slow
def test_only_stale_restarts_just_the_minion_that_differs_from_its_disk(make_fleet):
    fleet = make_fleet({}, {"id": "web[1]"}, {"id": "wrong"})
    fleet.minions[1].configure({"grains": {"new": 1}})
    fleet.minions[2].configure(BROKEN)

    code, trial = fleet.run("rolling_restart", "*", "only_stale=True", "test=True")
    assert (code, outcomes(trial)) == (1, ["skipped", "would_restart", "refused"])
    assert not any(journal(minion).restarts for minion in fleet.minions)

    code, report = fleet.run("rolling_restart", "web*", "only_stale=True")
    assert (code, outcomes(report)) == (0, ["skipped", "done"])
    assert fleet.replaced() == [False, True, False]


@pytest.mark.slow
@pytest.mark.parametrize("cache", [True, False])
def test_every_target_type_means_the_minions_that_salt_would_reach(make_fleet, cache):
    roles = [{"grains": {"role": role}} for role in ("db", "app")]
    fleet = make_fleet(*roles, nodegroups={"stores": "G@role:db"}, minion_data_cache=cache)
    write(fleet.master.pillar / "top.sls", {"base": {"web1": ["tier"]}})
    write(fleet.master.pillar / "tier.sls", {"tier": "gold"})
    fleet.master.call(fleet.minions[0], "saltutil.refresh_pillar", wait=True)
    targets = {
        "glob": "*1",
        "pcre": "web[^2]",
        "list": "web1",
        "grain": "role:db",
        "grain_pcre": "role:d.",
        "pillar": "tier:gold",
        "pillar_pcre": "tier:g.*",
        "pillar_exact": "tier:gold",
        "compound": "S@127.0.0.0/8 and not G@role:app",
        "nodegroup": "stores",
    }
    if not cache and SALT_LINE >= 3008:
        # That master raises on any compound target, so `salt -C` reaches no minion either.
        del targets["compound"], targets["nodegroup"]

    for kind, target in targets.items():
        assert list(fleet.run("wait", target, kind)[1]["minions"]) == ["web1"], kind
    assert list(fleet.run("wait", "127.0.0.0/8", "ipcidr")[1]["minions"]) == fleet.ids


@pytest.mark.slow
def test_refused_timed_out_and_unreached_are_told_apart(make_fleet):
    fleet = make_fleet({}, {}, {})
    held, busy, dead = fleet.minions
    held.local("minion_lifecycle.hold")
    work.Chore(busy).publish()
    dead.stop()

    limit = "timeout=25"  # Longer than answer_timeout.
    code, report = fleet.run("rolling_restart", "*", "batch=3", "canary=0", limit)

    assert (code, outcomes(report)) == (1, ["refused", "timed_out", "unreached"])
    assert work.outcome(busy)["state"] == "cancelled"


@pytest.mark.slow
def test_the_orchestration_finishes_a_fleet_and_fails_on_its_check(make_fleet):
    fleet = make_fleet({}, {}, {})
    write(fleet.master.states / "check.sls", "{{ grains.rolled }}: test.succeed_without_changes")
    write(fleet.master.states / "never.sls", "never: test.fail_without_changes")

    code, steps = fleet.orchestrate(target="web*", sls="change", verify="check", batch="100%")
    assert (code, [result for _, result in steps]) == (0, [True] * 8)
    assert fleet.replaced() == [True] * 3

    code, steps = fleet.orchestrate(target="web*", sls="change", verify="never")
    assert (code, steps[-1]) == (1, ("check batch 1 of 3", False))
    assert fleet.replaced() == [False] * 3
    assert fleet.orchestrate(target="web*", bacth=2) == (1, [("rollout", False)])


@pytest.mark.slow
def test_a_master_that_stops_ends_the_run_with_what_is_known(make_fleet):
    fleet = make_fleet({}, {})
    work.Chore(fleet.minions[0]).publish()
    rolling = fleet.begin("rolling_restart", "*")
    awaited(fleet.minions[0], "cmd.shell")

    fleet.master.crash()
    _, progress = rolling.communicate(timeout=120)

    assert rolling.returncode == 1
    for minion, outcome in zip(fleet.ids, ("unknown", "untouched"), strict=True):
        assert re.search(f"^{minion} +{outcome}", progress, re.MULTILINE), progress
    assert "The master has stopped." in progress
    assert "resume=True" in progress


def _jobs(fleet, function, minion):
    returns = (event for event in fleet.master.seen("salt/job/") if "/ret/" in event.tag)
    return [e for e in returns if e.data["id"] == minion.id and function in e.data["fun"]]
