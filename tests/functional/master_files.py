"""A master's keys and cache, and our runner on them."""

import salt.cache

from lab.holdings import Holdings
from lab.rebuild import SALT_LINE

# How many things a master holds for one id.
ALL = 3


class Site(Holdings):
    def run(self, function, *args, **kwargs):
        if function != "replace":
            kwargs.setdefault("timeout", 0)
        return self.runners[f"minion_lifecycle.{function}"](*args, **kwargs)

    def push(self, minion_id, name):
        path = self.master.cache_dir / "minions" / minion_id / "files" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
        return path

    def read_mine(self, minion_id="a"):
        """Through the driver that the config names, as a worker would."""
        place = ("mine", minion_id) if SALT_LINE >= 3008 else (f"minions/{minion_id}", "mine")
        return salt.cache.factory(self.opts).fetch(*place)

    @property
    def ledger(self):
        return self.master.cache_dir / "minion_lifecycle/ledger.json"
