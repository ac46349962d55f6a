"""Real rebuilds: one machine is destroyed, and another signs in under its id."""

import os
import shutil
import time

import pytest

from lab import rebuild
from lab.installs import Installation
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
from tests.integration.rebuilding import CACHING, DOCUMENTED, assert_clean, get_denied

PURGE = "salt/minion_lifecycle/purge/"
TEN_CHECKS = 10
HASTY = {**DOCUMENTED, "minion_lifecycle": {"check_interval": 1}}


@pytest.fixture(scope="module")
def hasty(own_master):
    return rebuild.serve_secrets(own_master(**HASTY))


@pytest.fixture
def fresh_master(make_master):
    return lambda **config: rebuild.serve_secrets(make_master(**config)).start()


def salt_key(minion, *arguments):
    result = minion.master.cli("salt-key", "-y", *arguments, minion.id)
    assert result.returncode == 0, result


def public_key(minion):
    """Give a machine its keys before its first start, as provisioning tools do."""
    minion.pki_dir.mkdir(parents=True)
    made = minion.master.cli("salt-key", "--gen-keys=minion", f"--gen-keys-dir={minion.pki_dir}")
    assert made.returncode == 0, made
    return (minion.pki_dir / "minion.pub").read_text()


def delete(new):
    salt_key(new, "-d")


def wheel(new):
    call = ("salt.cmd", "saltutil.wheel", "key.delete", f"match={new.id}")
    new.master.cli("salt-run", *call).check_returncode()


def reject(new):
    salt_key(new, "--include-accepted", "-r")
    new.master.key_file(new, "minions_rejected").unlink()


def include_denied(new):
    get_denied(new)
    assert mine(new.master, new.id) == ["from_old"], "a denied key must purge nothing"
    salt_key(new, "--include-denied", "-a")


def remove_file(new):
    new.master.key_file(new).unlink()


def overwrite_file(new):
    new.master.key_file(new).write_text(public_key(new))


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
@pytest.mark.every_salt
def test_new_machine_gets_nothing_of_the_old_one(build, stock, ours, change_key):
    assert_stock_is_stale(rebuilt(build, stock, change_key), change_key in (delete, wheel))
    new = rebuilt(build, ours, change_key)
    assert_clean(new)
    assert ours.event(PURGE + new.id).data["old_fingerprint"] in ours.log()


@pytest.mark.long
def test_key_replaced_while_the_master_is_down_is_purged(build, fresh_master):
    stock = fresh_master(**CACHING)
    assert_stock_is_stale(rebuilt(build, stock, while_down))
    stock.stop()
    assert_clean(rebuilt(build, fresh_master(**DOCUMENTED), while_down))


@pytest.mark.long
def test_cache_driver_alone_wins_the_race_in_open_mode(build, fresh_master):
    stock = fresh_master(**CACHING, open_mode=True)
    assert_stock_is_stale(rebuilt(build, stock, lambda new: None))
    stock.stop()
    # With no engine, nothing is purged until the new machine asks for its pillar.
    assert_clean(rebuilt(build, fresh_master(**CACHING, **GUARD, open_mode=True), lambda new: None))


@pytest.mark.long
def test_a_replaced_key_s_mine_is_withheld_at_once_and_purged_after_ten_checks(build, hasty):
    old = rebuild.start_and_fill_mine(build(hasty, "old"))
    peer = build(hasty, "peer", id=f"peer-of-{old.id}").start()
    assert hasty.call(old, "cp.push", str(old.conf_file))
    assert hasty.call(peer, "mine.get", old.id, "from_old") == {old.id: True}
    old.stop()
    pem, began = public_key(build(hasty, "new")), time.monotonic()

    old.master.key_file(old).write_text(pem)

    assert hasty.call(peer, "mine.get", old.id, "from_old") == {}
    event = hasty.event(PURGE + old.id)
    purge = event.data
    assert (purge["reason"], event.at - began >= TEN_CHECKS) == ("key changed", True)
    assert mine(hasty, old.id) == []
    assert os.path.isfile(f"{purge['pushed_files_moved_to']}{old.conf_file}")


def test_minion_whose_key_comes_back_is_repaired_without_a_restart(build, hasty):
    minion = rebuild.start_and_fill_mine(build(hasty, "kept"))
    pem = minion.master.key_file(minion).read_text()
    minion.master.key_file(minion).unlink()
    hasty.event(PURGE + minion.id)
    assert minion.id not in with_role(hasty, "kept")
    minion.master.key_file(minion).write_text(pem)
    until(lambda: mine(hasty, minion.id) == ["from_kept"], "the mine to come back")
    assert minion.id in with_role(hasty, "kept")


def test_a_key_that_soon_returns_gets_back_what_only_it_could_send(build, ours):
    old = rebuild.start_and_fill_mine(build(ours, "old"))
    ours.call(old, "mine.send", "sent_once", mine_function="test.ping")
    assert ours.call(old, "cp.push", str(old.conf_file))
    pem = old.master.key_file(old).read_text()
    old.stop()
    new = build(ours, "new")
    overwrite_file(new)
    assert_clean(rebuild.start_and_fill_mine(new))
    new.stop()

    old.master.key_file(old).write_text(pem)

    until(lambda: mine(ours, old.id) == ["from_old", "sent_once"], "the old mine")
    pushed = ours.cache_dir / "minions" / old.id / f"files{old.conf_file}"
    until(pushed.exists, "the pushed file")
    assert secret(old.start()) == "for-old"


@pytest.mark.long
def test_a_second_master_on_the_same_keys_purges_its_own_cache(build, fresh_master, make_master):
    def moved(minion, to):
        minion.stop()
        same = build(to, minion.config["grains"]["role"])
        shutil.copytree(minion.pki_dir, same.pki_dir)
        return rebuild.start_and_fill_mine(same)

    first, second = fresh_master(**DOCUMENTED), rebuild.serve_secrets(make_master(**DOCUMENTED))
    second.pki_dir.symlink_to(first.pki_dir)
    moved(rebuild.start_and_fill_mine(build(first, "old")), second.start()).stop()
    new = build(first, "new")
    overwrite_file(new)

    assert_clean(rebuild.start_and_fill_mine(new))
    assert_clean(moved(new, second))


@pytest.mark.long
def test_the_engine_line_is_enough_with_other_cache_options(build, fresh_master, redis):
    caches = {"cache": "redis", "pillar.cache_driver": "localfs", "memcache_expire_seconds": 600}
    master = fresh_master(**DOCUMENTED, **redis, **caches, open_mode=True)
    assert_clean(rebuilt(build, master, lambda new: None))
    assert run(master, "status", "answer_timeout=1")["warnings"] == []


@pytest.mark.long
def test_a_master_works_on_when_the_extension_is_removed(build, fresh_master, tmp_path):
    installation = Installation(tmp_path / "salt").add_extension()
    master = fresh_master(**DOCUMENTED, bin_dir=installation.bin)
    installation.remove_extension()
    minion = rebuild.start_and_fill_mine(build(master, "before"))
    assert secret(minion) == "for-before"
    minion.stop()

    master.stop()
    master.start()
    assert secret(minion.start()) == "for-before"


@pytest.mark.long
def test_a_damaged_ledger_leaks_nothing_and_status_tells_of_it(build, fresh_master):
    def damage_and_overwrite(new):
        new.master.stop()
        for path in (new.master.cache_dir / "minion_lifecycle").glob("ledger*.json"):
            path.write_text("{")
        assert "is damaged" in run(new.master, "status")["warnings"][0]
        overwrite_file(new)
        new.master.start()

    new = rebuilt(build, fresh_master(**DOCUMENTED), damage_and_overwrite)

    assert (secrets_received(new), mine(new.master, new.id)) == ({"for-new"}, ["from_new"])
    assert "has been built again" in run(new.master, "status")["warnings"][0]


@pytest.mark.long
def test_reactor_alone_purges_and_repairs_and_ignores_false_events(build, fresh_master):
    master = fresh_master(**CACHING, **REACTOR)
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


def test_engine_says_so_when_the_config_defeats_the_purge(fresh_master):
    master = fresh_master(**ENGINE, reactor=REACTOR["reactor"])
    until(lambda: "config defeats the purge" in master.log(), "the warning")
    assert "Add minion_lifecycle to fileserver_backend" in master.log()


@pytest.mark.slow
def test_fifty_rebuilds_on_a_busy_master_leak_and_lose_nothing(build, fresh_master):
    master = fresh_master(**DOCUMENTED, open_mode=True)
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
