"""The runners `replace`, `purge` and `diagnose`, on real masters and minions."""

import time

import pytest
import salt.version

from lab import rebuild
from lab.daemon import write
from lab.rebuild import mine, run, with_role
from tests.integration.rebuilding import assert_clean, get_denied

pytestmark = pytest.mark.long


@pytest.mark.every_salt
def test_replace_accepts_only_the_key_with_that_fingerprint(build, ours):
    old = rebuild.start_and_fill_mine(build(ours, "old"))
    old.stop()
    new = build(ours, "new")
    get_denied(new)
    wrong = ours.cli("salt-run", "minion_lifecycle.replace", new.id, "ab:" * 31 + "ab")
    assert wrong.returncode == 1
    assert "Nothing was changed" in wrong.stdout
    assert "Traceback" not in wrong.stdout
    assert mine(ours, new.id) == ["from_old"]

    printed = ours.cli_json("salt-key", "-f", new.id)["minions_denied"][new.id]
    assert "mine" in run(ours, "replace", new.id, printed)["removed"]
    assert_clean(rebuild.start_and_fill_mine(new))
    again = run(ours, "replace", new.id, ours.call(new, "key.finger"))
    assert again == {"id": new.id, "key_was": "accepted", "removed": []}


def test_purge_takes_the_id_as_typed_and_repairs_a_live_minion(build, stock):
    minion = rebuild.start_and_fill_mine(build(stock, "agent", id="007"))
    report = run(stock, "purge", "007", "timeout=30")
    assert (report["id"], report["repaired"]) == ("007", ["007"])
    assert "mine" in report["removed"]
    assert with_role(stock, "agent") == [minion.id]


def test_diagnose_finds_the_twin_and_the_exclude_that_crashes(build, stock):
    first = build(stock, "twin")
    write(stock.states / "top.sls", {"base": {first.id: ["site"]}})
    site = {
        "exclude": [{"sls": "legacy"}],
        "config": {"test.nop": [{"name": "/etc/app.conf"}, {"password": "hunter2"}]},
        "package": {"test.nop": [{"require_in": ["/etc/app.conf"]}]},
    }
    write(stock.states / "site.sls", site)
    first.start()
    crashes = "has no attribute 'startswith'" in str(stock.call(first, "state.apply"))
    assert crashes == (salt.version.__version_info__ < (3008, 7))
    second = build(stock, "twin")
    for name in ("minion.pem", "minion.pub"):
        write(second.pki_dir / name, (first.pki_dir / name).read_text())
    second.start()

    since = time.monotonic()
    report = run(stock, "diagnose", first.id)
    assert "hunter2" not in repr(stock.seen("salt/", since))
    assert {each["pid"] for each in report["machines"]} == {first.main().pid, second.main().pid}
    assert (
        report["highstate_faults"]
        == [
            {
                "sls": "site",
                "state": "package",
                "requisite": "require_in",
                "target": "/etc/app.conf",
                "exclude": [{"sls": "legacy"}],
                "fix": "Write the target as `- test: config`.",
            }
        ]
        * crashes
    )
    second.stop()
    site["package"] = {"test.nop": [{"require_in": [{"test": "config"}]}]}
    write(stock.states / "site.sls", site)
    assert stock.job(first, "state.apply")["retcode"] == 0
