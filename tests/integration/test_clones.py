"""A machine copied from another's disk."""

import shutil

import pytest

from lab.daemon import write
from lab.waiting import until

pytestmark = pytest.mark.long

USERS = ("datastore", "notes/mine.txt")


def started(make_minion, role, copy_of=None, **config):
    minion = make_minion(grains_cache=True, grains={"role": role}, **config)
    if copy_of:
        shutil.copytree(copy_of.cache_dir, minion.cache_dir)
    return minion.start()


def owner(minion):
    return minion.cache_dir / "minion_lifecycle_owner.json"


@pytest.mark.every_salt
def test_clone_reports_its_own_grains_and_keeps_the_users_files(make_minion, master):
    parent = started(make_minion, "parent")
    until(lambda: '"key": ""' not in owner(parent).read_text(), "the key to be recorded")
    parent.stop()
    for name in (*USERS, "files/base/secret.sls"):
        write(parent.cache_dir / name, "kept")

    # salt-call does not load the hook, so this is what stock Salt makes of the copy.
    stock = make_minion(grains_cache=True, grains={"role": "clone"})
    shutil.copytree(parent.cache_dir, stock.cache_dir)
    assert stock.local("grains.get", "role") == "parent"

    clone = started(make_minion, "clone", copy_of=parent)
    assert master.call(clone, "grains.item", "id", "role") == {"id": clone.id, "role": "clone"}
    assert not (clone.cache_dir / "files/base/secret.sls").exists()
    assert all((clone.cache_dir / name).read_text() == "kept" for name in USERS)

    parent.start()
    assert (parent.cache_dir / "files/base/secret.sls").exists()


def test_new_key_under_the_same_id_drops_the_caches(make_minion, master):
    minion = started(make_minion, "first")
    minion.stop()
    fetched = write(minion.cache_dir / "files/base/secret.sls", "old")
    shutil.rmtree(minion.pki_dir)
    master.key_file(minion).unlink()
    minion.start()
    assert not fetched.exists()


def test_purge_cache_and_seal_remove_only_what_they_should(make_minion, master):
    minion = started(make_minion, "golden")
    fetched = write(minion.cache_dir / "files/base/a.sls", "x")
    queued = write(minion.cache_dir / "queues/other/job", "x")
    assert (
        str(minion.cache_dir / "files")
        in master.call(minion, "minion_lifecycle.purge_cache", test=True)["removed"]
    )
    assert fetched.exists()
    master.call(minion, "minion_lifecycle.purge_cache")
    assert (fetched.exists(), queued.exists()) == (False, True)

    master.call(minion, "minion_lifecycle.hold", "1h")
    assert "the minion is running" in master.call(minion, "minion_lifecycle.seal", confirm=True)
    minion.stop()
    unconfirmed = minion.cli("salt-call", "--local", "minion_lifecycle.seal")
    assert unconfirmed.returncode != 0
    assert (minion.pki_dir / "minion.pem").exists()

    id_file = write(minion.root / "etc/salt/minion_id", minion.id)
    report = minion.local("minion_lifecycle.seal", "confirm=True")
    assert "every clone will claim it" in report["warning"]
    assert [path.name for path in minion.pki_dir.rglob("*") if path.is_file()] == [
        "minion_master.pub"
    ]
    assert not any(path.exists() for path in (id_file, queued, minion.cache_dir / "grains.cache.p"))
    assert minion.conf_file.exists()
