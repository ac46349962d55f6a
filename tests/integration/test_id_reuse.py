"""Real rebuilds: one machine is destroyed, and another signs in under its id."""

import itertools
import os
import re
import shutil
import time

import pytest
import salt.version

from lab import rebuild
from lab.daemon import write
from lab.installs import Installation
from lab.master import Master
from lab.rebuild import (
    ENGINE,
    GUARD,
    REACTOR,
    SALT_LINE,
    mine,
    run,
    secret,
    secrets_received,
    with_role,
)
from lab.waiting import throughout, until

pytestmark = pytest.mark.every_salt

PURGE = "salt/minion_lifecycle/purge/"
CACHING = {"pillar_cache": True, "file_recv": True}
DOCUMENTED = {**CACHING, **ENGINE}
TEN_CHECKS = 10
HASTY = {**DOCUMENTED, "minion_lifecycle": {"check_interval": 1}}
_numbers = itertools.count()


def _shared(lab_root, name, config):
    # A worker may come back to this file, and then sets its fixtures up again.
    root = lab_root / f"{name}{os.getpid()}x{next(_numbers)}"
    master = rebuild.serve_secrets(Master(root, **config)).start()
    yield master
    master.stop()


@pytest.fixture(scope="module")
def stock(lab_root):
    yield from _shared(lab_root, "stock", CACHING)


@pytest.fixture(scope="module")
def ours(lab_root):
    yield from _shared(lab_root, "ours", DOCUMENTED)


@pytest.fixture(scope="module")
def hasty(lab_root):
    yield from _shared(lab_root, "hasty", HASTY)


@pytest.fixture
def build(make_minion):
    """Machines under an id that is this test's own."""
    minion_id = f"web{next(_numbers)}"

    def make(master, role, **config):
        return make_minion(
            rebuild.Machine, to=master, **{**rebuild.machine_config(minion_id, role), **config}
        )

    return make


@pytest.fixture
def own_master(make_master):
    return lambda **config: rebuild.serve_secrets(make_master(**config)).start()


def key_file(minion, folder="minions"):
    return minion.master.pki_dir / folder / minion.id


def salt_key(minion, *arguments):
    result = minion.master.cli("salt-key", "-y", *arguments, minion.id)
    assert result.returncode == 0, result


def public_key(minion):
    """Give a machine its keys before its first start, as provisioning tools do."""
    minion.pki_dir.mkdir(parents=True)
    made = minion.master.cli("salt-key", "--gen-keys=minion", f"--gen-keys-dir={minion.pki_dir}")
    assert made.returncode == 0, made
    return (minion.pki_dir / "minion.pub").read_text()


def get_denied(minion):
    minion.launch()
    until(lambda: key_file(minion, "minions_denied").exists(), "the denied key")
    until(lambda: key_file(minion, "minions_denied").read_text(), "the denied key's text")
    minion.stop()


def delete(new):
    salt_key(new, "-d")


def wheel(new):
    call = ("salt.cmd", "saltutil.wheel", "key.delete", f"match={new.id}")
    new.master.cli("salt-run", *call).check_returncode()


def reject(new):
    salt_key(new, "--include-accepted", "-r")
    key_file(new, "minions_rejected").unlink()


def include_denied(new):
    get_denied(new)
    assert mine(new.master, new.id) == ["from_old"], "a denied key must purge nothing"
    salt_key(new, "--include-denied", "-a")


def remove_file(new):
    key_file(new).unlink()


def overwrite_file(new):
    key_file(new).write_text(public_key(new))


def while_down(new):
    new.master.stop()
    overwrite_file(new)
    new.master.start()


def rebuilt(build, master, change_key):
    old = rebuild.start_and_fill_mine(build(master, "old"))
    assert secret(old) == "for-old"
    old.stop()
    new = build(master, "new")
    change_key(new)
    return rebuild.start_and_fill_mine(new)


def assert_stock_is_stale(new, deleted=False):
    if not deleted or SALT_LINE < 3008:
        assert secrets_received(new) == {"for-old"}
    if not deleted or SALT_LINE >= 3008:
        assert "from_old" in mine(new.master, new.id)
    new.stop()


def assert_clean(new, always=True):
    master = new.master
    assert not always or secrets_received(new) == {"for-new"}
    assert secret(new) == "for-new"
    assert mine(master, new.id) == ["from_new"]
    assert new.id in with_role(master, "new")
    assert re.search(f"Purged minion id '{new.id}' .*old key [0-9a-f:]{{95}}, new", master.log())


@pytest.mark.parametrize(
    "change_key",
    [
        *(delete, overwrite_file),
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in (wheel, reject, include_denied, remove_file)
        ),
    ],
)
def test_new_machine_gets_nothing_of_the_old_one(build, stock, ours, change_key):
    assert_stock_is_stale(rebuilt(build, stock, change_key), change_key in (delete, wheel))
    new = rebuilt(build, ours, change_key)
    assert_clean(new)
    assert ours.event(PURGE + new.id).data["old_fingerprint"] in ours.log()


@pytest.mark.long
def test_key_replaced_while_the_master_is_down_is_purged(build, own_master):
    stock = own_master(**CACHING)
    assert_stock_is_stale(rebuilt(build, stock, while_down))
    stock.stop()
    assert_clean(rebuilt(build, own_master(**DOCUMENTED), while_down))


@pytest.mark.long
def test_cache_driver_alone_wins_the_race_in_open_mode(build, own_master):
    stock = own_master(**CACHING, open_mode=True)
    assert_stock_is_stale(rebuilt(build, stock, lambda new: None))
    stock.stop()
    # With no engine, nothing is purged until the new machine asks for its pillar.
    assert_clean(rebuilt(build, own_master(**CACHING, **GUARD, open_mode=True), lambda new: None))


def test_a_replaced_key_s_mine_is_withheld_at_once_and_purged_after_ten_checks(build, hasty):
    old = rebuild.start_and_fill_mine(build(hasty, "old"))
    peer = build(hasty, "peer", id=f"peer-of-{old.id}").start()
    assert hasty.call(old, "cp.push", str(old.conf_file))
    assert hasty.call(peer, "mine.get", old.id, "from_old") == {old.id: True}
    old.stop()
    pem, began = public_key(build(hasty, "new")), time.monotonic()

    key_file(old).write_text(pem)

    assert hasty.call(peer, "mine.get", old.id, "from_old") == {}
    event = hasty.event(PURGE + old.id)
    purge = event.data
    assert (purge["reason"], event.at - began >= TEN_CHECKS) == ("key changed", True)
    assert mine(hasty, old.id) == []
    assert os.path.isfile(f"{purge['pushed_files_moved_to']}{old.conf_file}")


def test_minion_whose_key_comes_back_is_repaired_without_a_restart(build, hasty):
    minion = rebuild.start_and_fill_mine(build(hasty, "kept"))
    pem = key_file(minion).read_text()
    key_file(minion).unlink()
    hasty.event(PURGE + minion.id)
    assert minion.id not in with_role(hasty, "kept")
    key_file(minion).write_text(pem)
    until(lambda: mine(hasty, minion.id) == ["from_kept"], "the mine to come back")
    assert minion.id in with_role(hasty, "kept")


def test_a_key_that_soon_returns_gets_back_what_only_it_could_send(build, ours):
    old = rebuild.start_and_fill_mine(build(ours, "old"))
    ours.call(old, "mine.send", "sent_once", mine_function="test.ping")
    assert ours.call(old, "cp.push", str(old.conf_file))
    pem = key_file(old).read_text()
    old.stop()
    new = build(ours, "new")
    overwrite_file(new)
    assert_clean(rebuild.start_and_fill_mine(new))
    new.stop()

    key_file(old).write_text(pem)

    until(lambda: mine(ours, old.id) == ["from_old", "sent_once"], "the old mine")
    pushed = ours.cache_dir / "minions" / old.id / f"files{old.conf_file}"
    until(pushed.exists, "the pushed file")
    assert secret(old.start()) == "for-old"


@pytest.mark.long
def test_a_second_master_on_the_same_keys_purges_its_own_cache(build, own_master, make_master):
    def moved(minion, to):
        minion.stop()
        same = build(to, minion.config["grains"]["role"])
        shutil.copytree(minion.pki_dir, same.pki_dir)
        return rebuild.start_and_fill_mine(same)

    first, second = own_master(**DOCUMENTED), rebuild.serve_secrets(make_master(**DOCUMENTED))
    second.pki_dir.symlink_to(first.pki_dir)
    moved(rebuild.start_and_fill_mine(build(first, "old")), second.start()).stop()
    new = build(first, "new")
    overwrite_file(new)

    assert_clean(rebuild.start_and_fill_mine(new))
    assert_clean(moved(new, second))


@pytest.mark.long
def test_the_engine_line_is_enough_with_other_cache_options(build, own_master, redis):
    caches = {"cache": "redis", "pillar.cache_driver": "localfs", "memcache_expire_seconds": 600}
    master = own_master(**DOCUMENTED, **redis, **caches, open_mode=True)
    assert_clean(rebuilt(build, master, lambda new: None))
    assert run(master, "status", "answer_timeout=1")["warnings"] == []


@pytest.mark.long
def test_a_master_works_on_when_the_extension_is_removed(build, own_master, tmp_path):
    installation = Installation(tmp_path / "salt").add_extension()
    master = own_master(**DOCUMENTED, bin_dir=installation.bin)
    installation.remove_extension()
    minion = rebuild.start_and_fill_mine(build(master, "before"))
    assert secret(minion) == "for-before"
    minion.stop()

    master.stop()
    master.start()
    assert secret(minion.start()) == "for-before"


def test_a_damaged_ledger_leaks_nothing_and_status_tells_of_it(build, own_master):
    def damage_and_overwrite(new):
        new.master.stop()
        for path in (new.master.cache_dir / "minion_lifecycle").glob("ledger*.json"):
            path.write_text("{")
        assert "is damaged" in run(new.master, "status")["warnings"][0]
        overwrite_file(new)
        new.master.start()

    new = rebuilt(build, own_master(**DOCUMENTED), damage_and_overwrite)

    assert (secrets_received(new), mine(new.master, new.id)) == ({"for-new"}, ["from_new"])
    assert "has been built again" in run(new.master, "status")["warnings"][0]


def test_reactor_alone_purges_and_repairs_and_ignores_false_events(build, own_master):
    master = own_master(**CACHING, **REACTOR)
    beacons = {"key_health": []}
    old = rebuild.start_and_fill_mine(build(master, "old", beacons=beacons))
    until(lambda: [e for e in master.seen("salt/run/") if e.tag.endswith("/ret")], "the adoption")
    since = time.monotonic()
    for data in ({"id": "*", "state": "rejected"}, {"id": ["{{ 1/0 }}"]}, {}):
        master.call(old, "event.fire_master", data, f"salt/beacon/{old.id}/key_health/rejected")
    throughout(lambda: not master.seen("salt/run/", since), "no runner for a false event", 1)
    assert not master.seen(PURGE)
    old.stop()

    new = build(master, "new", beacons=beacons)
    overwrite_file(new)
    rebuild.start_and_fill_mine(new)
    master.event(PURGE + new.id)
    # Without the cache driver the old pillar arrives first, and the repair replaces it.
    until(lambda: "for-new" in secrets_received(new), "the repair of the pillar")
    until(lambda: mine(master, new.id) == ["from_new"], "the repair of the mine")
    assert_clean(new, always=False)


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


def test_engine_says_so_when_the_config_defeats_the_purge(own_master):
    master = own_master(**ENGINE, reactor=REACTOR["reactor"])
    until(lambda: "config defeats the purge" in master.log(), "the warning")
    assert "Add minion_lifecycle to fileserver_backend" in master.log()


@pytest.mark.slow
def test_fifty_rebuilds_on_a_busy_master_leak_and_lose_nothing(build, own_master):
    master = own_master(**DOCUMENTED, open_mode=True)
    busy = {f"job{n}": {"function": "pillar.items", "seconds": 1} for n in range(2)}
    build(master, "busy", id="busy", schedule=busy).start()
    leaked = lost = 0
    for number in range(51):
        role = f"r{number}"
        minion = build(master, role)
        since = time.monotonic()
        rebuild.start_and_fill_mine(minion)
        leaked += secrets_received(minion) != {f"for-{role}"}
        lost += (with_role(master, role), mine(master, minion.id)) != (
            [minion.id],
            [f"from_{role}"],
        )
        assert number == 0 or master.event(PURGE + minion.id, since)
        minion.stop()
    assert (leaked, lost) == (0, 0)
