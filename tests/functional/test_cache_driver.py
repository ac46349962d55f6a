"""The cache driver and the ledger behind it, through Salt's loaders, with no daemon."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
import salt._logging
import salt.cache
import salt.fileserver
import salt.loader
import salt.pillar
import salt.utils.crypt

from lab.daemon import write
from lab.rebuild import GUARD, SALT_LINE, serve_secrets
from saltext_lifecycle.errors import Refused
from saltext_lifecycle.identity import reconcile, setup_check
from tests.functional.master_files import ALL

pytestmark = pytest.mark.every_salt


def ask_pillar(site, role, midway=lambda: None):
    """The steps of a worker's `_pillar`, with `midway` at the worst moment for this Salt line."""

    class Grains(dict):
        def get(self, *args):
            if args[0] == "role" and SALT_LINE >= 3008:
                midway()
            return super().get(*args)

        def __deepcopy__(self, memo):
            return self

    pillar = salt.pillar.get_pillar(site.opts, Grains(id="a", role=role), "a").compile_pillar()
    if SALT_LINE < 3008:
        midway()
        salt.cache.factory(site.opts).store("minions/a", "data", {"grains": {}, "pillar": pillar})
    return pillar["secret"]


@pytest.fixture
def guarded(make_site):
    site = make_site("a", pillar_cache=True, **GUARD)
    serve_secrets(site.master)
    site.run("purge", "a")
    return site


def eventually_served(site, role):
    try:
        return ask_pillar(site, role)
    except Refused:
        return ask_pillar(site, role)


def test_request_that_straddles_the_purge_is_refused(guarded):
    def rebuild():
        guarded.set_key("a", "new")
        guarded.run("reconcile")

    if SALT_LINE < 3008:
        ask_pillar(guarded, "old")
    with pytest.raises(Refused):
        ask_pillar(guarded, "old", midway=rebuild)
    assert ask_pillar(guarded, "new") == "for-new"


def test_pillar_cache_still_caches_behind_our_driver(guarded):
    for _ in range(2):
        ask_pillar(guarded, "old")
    assert ask_pillar(guarded, "other") == "for-old"


def backdate(site, seconds=60):
    for path in site.master.cache_dir.rglob("*"):
        os.utime(path, (time.time() - seconds,) * 2)


@pytest.mark.parametrize("damaged", ["ledger.json", "ledger*.json"])
def test_broken_ledger_neither_leaks_nor_cuts_off_the_pillar(guarded, damaged):
    guarded.add("same")
    guarded.fill("a")
    backdate(guarded)
    guarded.fill("same")
    guarded.run("reconcile")
    for path in guarded.ledger.parent.glob(damaged):
        path.write_text("{")
    guarded.set_key("a", "new")

    assert (guarded.read_mine(), bool(guarded.read_mine("same"))) == ({}, True)
    assert eventually_served(guarded, "new") == "for-new"
    assert "errors" not in guarded.run("reconcile")
    assert json.loads(guarded.ledger.read_text())["keys"].keys() == {"a", "same"}


def test_a_ledger_that_cannot_be_saved_leaks_nothing_and_is_not_tried_at_each_call(
    make_site, systemd, monkeypatch
):
    site = make_site("a", "same", **GUARD)
    folder = site.ledger.parent
    subprocess.run(["mount", "--bind", "-o", "ro", folder, folder], check=True)
    tries, reconcile_once = [], reconcile.reconcile
    monkeypatch.setattr(
        reconcile, "reconcile", lambda *a, **k: tries.append(1) or reconcile_once(*a, **k)
    )
    try:
        site.set_key("a", "new")
        assert [site.read_mine() for _ in range(20)] == [{}] * 20
        assert (len(tries), bool(site.read_mine("same"))) == (1, True)
        assert "cannot be saved" in setup_check.warnings(site.opts)[-1]
    finally:
        subprocess.run(["umount", folder], check=True)


def test_a_shared_ledger_of_0_1_0_is_migrated_and_cleans_this_cache_too(make_site):
    site = make_site("purged-elsewhere", "changed", "same")
    old = {**json.loads(site.ledger.read_text()), "purged_at": {"purged-elsewhere": time.time()}}
    released = json.loads((Path(__file__).parents[1] / "unit/fixtures/ledger-1.json").read_text())
    shared = site.master.pki_dir / "minion_lifecycle/ledger.json"
    write(shared, json.dumps({name: old[name] for name in released}))
    shutil.rmtree(site.ledger.parent)
    backdate(site)
    site.set_key("changed", "new")

    report = site.run("reconcile")

    assert (sorted(report["purged"]), report["adopted"]) == (["changed", "purged-elsewhere"], 0)
    assert (site.count("same"), shared.exists()) == (ALL, True)


def test_with_grace_a_key_may_come_back_and_without_it_the_mine_is_put_back(make_site):
    site = make_site("a", **GUARD)
    mine = site.read_mine()
    for grace in (True, False):
        site.key_file("a").unlink()
        assert list(site.run("reconcile", grace=grace)["purged"]) == ([] if grace else ["a"])
        site.set_key("a", "old")
        assert site.read_mine() == mine


def test_a_second_master_on_one_cache_spares_the_new_machine_s_mine(make_site, redis):
    config = {**redis, "cache": "redis", "minion_lifecycle": {"cache_driver": "redis"}}
    masters = [make_site("a", **config) for _ in range(2)]
    for site in masters:
        site.set_key("a", "new")
        assert list(reconcile.reconcile(site.opts)["purged"]) == ["a"]
        assert bool(site.read_mine()) == (site is masters[1])
        site.fill("a")
