"""What the tests of id reuse and of its runners share."""

import re

from lab.rebuild import ENGINE, mine, secret, secrets_received, with_role

CACHING = {"pillar_cache": True, "file_recv": True}
DOCUMENTED = {**CACHING, **ENGINE}


def get_denied(minion):
    minion.launch()
    minion.master.await_key(minion, "minions_denied")
    minion.stop()


def assert_clean(new, always=True):
    master = new.master
    assert not always or secrets_received(new) == {"for-new"}
    assert secret(new) == "for-new"
    assert mine(master, new.id) == ["from_new"]
    assert new.id in with_role(master, "new")
    assert re.search(f"Purged minion id '{new.id}' .*old key [0-9a-f:]{{95}}, new", master.log())
