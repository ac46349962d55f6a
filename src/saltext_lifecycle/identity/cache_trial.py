"""A process that reuses an id on a scratch master, and prints what is left of the former machine.

It goes by what Salt does and not by names, so it finds a cache bank that we have never heard of.
"""

import json
import logging
from pathlib import Path

from saltext_lifecycle import shipped
from saltext_lifecycle.errors import Refused
from saltext_lifecycle.stock.scratch_master import ScratchMaster

_ID, _OLD, _NEW = "reused", "the-former-machine", "the-new-machine"


def _key(body: str) -> str:
    return f"-----BEGIN PUBLIC KEY-----\n{body}\n-----END PUBLIC KEY-----\n"


def _leaks(master: ScratchMaster) -> list[str]:
    master.accept(_ID, _key("old"))
    if master.pillar(_ID, _OLD) != {"secret": _OLD}:
        raise ValueError("the scratch master did not compile its pillar")
    master.send_mine(_ID, {"old": _OLD})
    master.accept(_ID, _key("new"))
    try:
        pillar = master.pillar(_ID, _NEW)
    except Refused:  # Before 3008 the cache driver refuses the first request.
        pillar = master.pillar(_ID, _NEW)
    master.send_mine(_ID, {"new": _NEW})
    files = [path for path in master.cachedir.rglob("*") if path.is_file()]
    places = {
        path.relative_to(master.cachedir).parts[0]
        for path in files
        if _OLD.encode() in path.read_bytes()
    }
    # Our own folder keeps a purged mine for a while, in case its key comes back.
    left = [f"the cache bank {name}" for name in sorted(places - {"minion_lifecycle"})]
    return left + (["the pillar that the new machine receives"] if _OLD in repr(pillar) else [])


def main(folder: str) -> None:
    logging.disable(logging.CRITICAL)
    print(json.dumps(_leaks(ScratchMaster(Path(folder), shipped.PACKAGE / "cache"))))
