"""Two real masters in one cluster, each with a cache of its own."""

import inspect

import pytest
import salt.cache.localfs
import salt.config

from lab import rebuild, work
from lab.daemon import write
from lab.ports import free_port
from lab.rebuild import mine, run, secrets_received
from lab.waiting import throughout, until
from tests.integration.rebuilding import DOCUMENTED

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(
        "cluster_cache_routing" not in salt.config.DEFAULT_MASTER_OPTS,
        reason="this Salt's clusters do not replicate their caches",
    ),
]
ADDRESSES = ("127.0.0.1", "127.0.0.2")
# Added to a copy of Salt's localfs driver, it notes each write to the mine.
NOTING = """
_store = store

def store(bank, key, data, cachedir):
    if bank == "mine":
        with open(f"{cachedir}/stores", "a") as notes:
            print(list(data), file=notes)
    return _store(bank, key, data, cachedir)
"""


@pytest.fixture
def cluster(make_master):
    ports = {name: free_port() for name in ("ret_port", "publish_port", "cluster_pool_port")}
    shared = {"cluster_id": "lab", "cluster_secret": "lab", "cluster_isolated_filesystem": True}
    masters = []
    for address, peer in (ADDRESSES, ADDRESSES[::-1]):
        own = {"id": address, "interface": address, "cluster_peers": [peer]}
        master = rebuild.serve_secrets(make_master(**DOCUMENTED, **ports, **shared, **own))
        (master.root / "cluster").mkdir()
        write(master.root / "drivers/noting.py", inspect.getsource(salt.cache.localfs) + NOTING)
        driver = {"cache": "noting", "cache_dirs": [str(master.root / "drivers")]}
        master.configure({"cluster_pki_dir": str(master.root / "cluster"), **driver})
        masters.append(master.start())
    return masters


def stores_of_the_mark(master):
    return (master.cache_dir / "stores").read_text().count("the_mark")


def test_writes_cross_once_and_a_reused_id_is_purged_on_both(cluster, build):
    first, second = cluster
    old = rebuild.start_and_fill_mine(build(first, "old"))
    until(lambda: mine(second, old.id) == ["from_old"], "the mine to reach the peer")
    assert first.call(old, "mine.send", "the_mark", mine_function="test.ping")
    until(lambda: "the_mark" in mine(second, old.id), "the write to reach the peer")
    throughout(lambda: [*map(stores_of_the_mark, cluster)] == [1, 1], "one write on each", 2)
    assert work.restart(old)["state"] == "done"
    old.stop()

    first.cli("salt-key", "-y", "-d", old.id).check_returncode()
    new = rebuild.start_and_fill_mine(build(second, "new", master=ADDRESSES[1]))

    assert secrets_received(new) == {"for-new"}
    for master in cluster:
        until(lambda m=master: mine(m, new.id) == ["from_new"], "only the new mine")
        assert run(master, "status", new.id)["minions"][new.id]["health"] == "healthy"
