"""Two real masters in one cluster, each with a cache of its own."""

import time

import pytest
import salt.config

from lab import rebuild, work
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


@pytest.fixture
def cluster(make_master):
    ports = {name: free_port() for name in ("ret_port", "publish_port", "cluster_pool_port")}
    shared = {"cluster_id": "lab", "cluster_secret": "lab", "cluster_isolated_filesystem": True}
    masters = []
    for address, peer in (ADDRESSES, ADDRESSES[::-1]):
        own = {"id": address, "interface": address, "cluster_peers": [peer]}
        master = rebuild.serve_secrets(make_master(**DOCUMENTED, **ports, **shared, **own))
        (master.root / "cluster").mkdir()
        master.configure({"cluster_pki_dir": str(master.root / "cluster")})
        masters.append(master.start())
    return masters


def test_writes_cross_once_and_a_reused_id_is_purged_on_both(cluster, build):
    first, second = cluster
    old = rebuild.start_and_fill_mine(build(first, "old"))
    until(lambda: mine(second, old.id) == ["from_old"], "the mine to reach the peer")
    copy = second.cache_dir / "mine" / f"{old.id}.p"
    assert work.restart(old)["state"] == "done"
    old.stop()
    written = until(lambda: time.time() - (at := copy.stat().st_mtime) > 2 and at, "a last write")
    throughout(lambda: copy.stat().st_mtime == written, "no write going round", 3)

    first.cli("salt-key", "-y", "-d", old.id).check_returncode()
    new = rebuild.start_and_fill_mine(build(second, "new", master=ADDRESSES[1]))

    assert secrets_received(new) == {"for-new"}
    for master in cluster:
        until(lambda m=master: mine(m, new.id) == ["from_new"], "only the new mine")
        assert run(master, "status", new.id)["minions"][new.id]["health"] == "healthy"
