"""The runner and the fileserver through Salt's loaders, with no daemon."""

import os
import shutil
import time
from pathlib import Path

import pytest
import salt._logging
import salt.cache
import salt.fileserver
import salt.loader
import salt.pillar
import salt.utils.crypt
import salt.version

from lab.holdings import Holdings, pem
from lab.rebuild import ENGINE, GUARD, REACTOR, SALT_LINE
from saltext_lifecycle.identity import pushed, setup_check
from saltext_lifecycle.stock import minion_data
from tests.functional.master_files import ALL

pytestmark = pytest.mark.every_salt

# Before 3008 one of them is the pillar_cache file, which goes as soon as the key does.
KEPT = ALL - (SALT_LINE < 3008)
only_3008 = pytest.mark.skipif(SALT_LINE < 3008, reason="needs Salt 3008")


def test_only_a_vanished_or_changed_key_purges_and_only_once(make_site):
    site = make_site("gone", "changed", "respaced", "half", "challenged")
    site.key_file("gone").unlink()
    site.set_key("changed", "new")
    site.key_file("respaced").write_text(pem("respacedold").replace("\n", "\r\n") + "\n")
    site.key_file("half").write_text(pem("other")[:100])
    site.set_key("challenged", "new", "minions_denied")
    site.set_key("challenged", "newer", "minions_pre")
    before = site.ledger.read_bytes()
    planned = site.run("reconcile", test=True)["purged"]
    assert (site.count("gone"), site.ledger.read_bytes()) == (ALL, before)
    assert site.run("reconcile")["purged"] == planned
    assert planned["changed"]["new_fingerprint"] == salt.utils.crypt.pem_finger(
        site.key_file("changed")
    )
    assert [site.count(name) for name in ("gone", "changed")] == [0, 0]
    assert [site.count(name) for name in ("respaced", "challenged")] == [ALL] * 2
    assert site.count("half") == KEPT
    assert site.key_file("challenged", "minions_denied").exists()
    assert site.run("reconcile")["purged"] == {}


def test_missing_key_folder_is_an_error_and_purges_nothing(make_site):
    site = make_site("a", "b")
    shutil.rmtree(site.master.pki_dir / "minions")
    report = site.run("reconcile")
    assert report["retcode"] == 1
    assert "Cannot read the accepted keys" in report["errors"][0]
    assert site.count("a") == ALL


def test_preserved_data_stays_for_the_same_key_and_goes_for_another(make_site):
    site = make_site("same", "other", "changed", preserve_minion_cache=True)
    for name in ("same", "other"):
        site.key_file(name).unlink()
    site.set_key("changed", "new")
    assert list(site.run("reconcile")["purged"]) == ["changed"]
    site.set_key("same", "old")
    site.set_key("other", "new")
    assert list(site.run("reconcile")["purged"]) == ["other"]
    assert site.count("same") == KEPT


def test_data_left_before_the_first_run_goes_when_the_id_is_reused(make_site):
    site = make_site()
    shutil.rmtree(site.ledger.parent)
    site.fill("left")
    assert site.run("reconcile")["purged"] == {}
    assert site.run("diagnose", "left")["stale"]
    site.set_key("left", "new")
    site.run("reconcile")
    assert site.count("left") == 0


def test_crash_midway_repeats_the_purge_even_if_the_old_key_returns(make_site):
    site = make_site("a")
    site.set_key("a", "new")
    if not (child := os.fork()):
        minion_data.Item.remove = lambda item: item.name == "mine" and os._exit(9)
        site.run("reconcile")
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    site.set_key("a", "old")
    assert "did not finish" in site.run("diagnose", "a")["findings"][0]
    assert site.run("reconcile")["awaiting_repair"] == ["a"]
    assert (site.count("a"), bool(site.read_mine())) == (1, True), "only its own mine is put back"


def test_id_is_literal_text(make_site):
    names = ["*", "a", "a,b", "a:prod", "b", "two words", "é{{x}}"]
    site = make_site(*names)
    for index, name in enumerate(names):
        assert site.run("purge", name)["removed"]
        assert [site.count(each) for each in names[index:]] == [0] + [ALL] * len(names[index + 1 :])
    for bad in ("", "..", "../minions", "a/b", "x" * 256, None, ["a"], 1.5):
        assert "is not a minion id" in site.run("purge", bad)["errors"][0]


@only_3008
def test_every_pillarenv_is_purged(make_site):
    site = make_site("a", "ab")
    keys = ["a:prod", "a:feature", "a:feature/x", "ab:prod"]
    for key in keys:
        site.cache.store("pillar", key, {"secret": 1})
    site.run("purge", "a")
    assert [key for key in keys if site.cache.contains("pillar", key)] == ["ab:prod"]


@only_3008
def test_keys_in_another_driver_are_followed(make_site):
    site = make_site(**{"keys.cache_driver": "mmap_key"})
    keys = salt.cache.Cache(site.opts, driver="mmap_key")
    for seed, held in (("old", ALL), ("new", 0)):
        site.fill("a")
        keys.store("keys", "a", {"state": "accepted", "pub": pem(seed)})
        assert site.run("reconcile")["keys"] == 1
        assert site.count("a") == held


def test_late_purge_sets_aside_only_the_old_machines_files(make_site):
    site = make_site("a")
    old = site.push("a", "etc/old")
    site.set_key("a", "new")
    new = site.push("a", "etc/new")
    os.utime(new, (time.time() + 1,) * 2)
    aside = Path(site.run("reconcile")["purged"]["a"]["pushed_files_moved_to"])
    assert (old.exists(), new.exists(), (aside / "etc/old").read_text()) == (False, True, "etc/old")
    assert aside.stat().st_mode & 0o077 == site.ledger.stat().st_mode & 0o077 == 0
    for _ in range(pushed.KEEP_SETS_PER_ID + 1):
        site.push("a", "again")
        site.run("purge", "a")
    assert len(site.run("diagnose", "a")["files_set_aside"]) == pushed.KEEP_SETS_PER_ID


def test_session_goes_only_when_no_machine_can_be_using_it(make_site):
    site = make_site("gone", "changed")
    sessions = site.master.cache_dir / "sessions"
    for name in ("gone", "changed"):
        (sessions / name).write_text("key")
    site.key_file("gone").unlink()
    site.set_key("changed", "new")
    site.run("reconcile")
    assert (sessions / "changed").exists()
    assert (sessions / "gone").exists() == (
        SALT_LINE == 3006 or salt.version.__version__ == "3007.1"
    )


def test_replace_takes_a_pending_key_and_test_changes_nothing(make_site):
    site = make_site("a", preserve_minion_cache=True)
    site.key_file("a").unlink()
    site.set_key("a", "new", "minions_pre")
    finger = salt.utils.crypt.pem_finger(site.key_file("a", "minions_pre"), sum_type="sha512")
    assert "is not a fingerprint" in site.run("replace", "a", finger[:20])["errors"][0]
    planned = site.run("replace", "a", finger, test=True)
    assert (site.count("a"), site.key_file("a").exists()) == (ALL, False)
    assert {**site.run("replace", "a", finger.upper()), "test": True} == planned
    assert (site.count("a"), site.key_file("a").read_text()) == (0, pem("anew"))
    assert not site.key_file("a", "minions_pre").exists()


@pytest.mark.parametrize("cache", ["redis", "minion_lifecycle"])
def test_redis_is_purged_directly_and_behind_our_driver(make_site, redis, cache):
    site = make_site("a", "*", **redis, cache=cache, minion_lifecycle={"cache_driver": "redis"})
    bank = "grains" if SALT_LINE >= 3008 else "minions"
    listed = set(salt.cache.factory(site.opts).list(bank))  # The oldest drivers list no id.
    site.key_file("*").unlink()
    site.run("reconcile")
    assert (site.count("*"), site.count("a")) == (0, ALL)
    assert not (site.master.cache_dir / bank).exists()
    assert set(salt.cache.factory(site.opts).list(bank)) == listed - {"*"}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({**ENGINE}, None),
        ({**REACTOR, **GUARD, "pillar_cache": True}, None),
        ({}, "Nothing purges"),
        ({**ENGINE, "pillar_cache": True, "memcache_expire_seconds": 5}, None),
        ({**REACTOR, "pillar_cache": True}, "pillar_cache is on, and the engine is not"),
        ({**REACTOR, "memcache_expire_seconds": 5}, "memcache_expire_seconds"),
        ({**ENGINE, "minion_lifecycle": {"check_intervall": 5}}, "Did you mean check_interval"),
        ({"reactor": REACTOR["reactor"]}, "fileserver_backend"),
    ],
)
def test_config_that_defeats_the_purge_is_named(tmp_path, config, expected):
    found = setup_check.warnings(Holdings(tmp_path, **config).opts)
    assert [expected in warning for warning in found] == ([True] if expected else [])


def test_fileserver_serves_the_shipped_files_and_nothing_else(tmp_path):
    server = salt.fileserver.Fileserver(Holdings(tmp_path, **REACTOR).opts)
    name = "minion_lifecycle/reactor/key_health.sls"
    assert name in server.file_list({"saltenv": "base"})
    assert server.serve_file({"path": name, "saltenv": "base", "loc": 0})["data"][:4] == b"#!py"
    for other in ("minion_lifecycle/../store.py", "minion_lifecycle/reactor", "store.py"):
        assert not server.find_file(other, "base")["path"]
