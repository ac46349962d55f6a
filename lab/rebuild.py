"""Machines that take turns under one id, each with a secret of its own."""

import time
from pathlib import Path

import salt.cache
import salt.exceptions
import salt.utils.minions
import salt.version

from lab.daemon import write
from lab.minion import Minion
from lab.waiting import until

SALT_LINE = salt.version.__saltstack_version__.major
ENGINE = {"engines": ["minion_lifecycle"]}
GUARD = {"cache": "minion_lifecycle"}
REACTOR = {
    "fileserver_backend": ["roots", "minion_lifecycle"],
    "reactor": [{"salt/beacon/*/key_health/*": ["salt://minion_lifecycle/reactor/key_health.sls"]}],
}

# Added to a copy of the mine module, which a minion loads as soon as it has a pillar.
_WITNESS = """
def __virtual__():
    with open(__opts__["root_dir"] + "/secrets", "a") as file:
        print(__opts__.get("pillar", {}).get("secret", ""), file=file)
    return True
"""


def serve_secrets(master):
    write(master.pillar / "top.sls", {"base": {"*": ["secret"]}})
    write(master.pillar / "secret.sls", "secret: for-{{ grains.get('role') }}\n")
    return master


def machine_config(minion_id, role):
    return {
        "id": minion_id,
        "grains": {"role": role},
        "mine_functions": {f"from_{role}": {"mine_function": "test.ping"}},
        "random_reauth_delay": 1,
    }


class Machine(Minion):
    """Notes every secret it is handed, since a later refresh would hide a leak."""

    def launch(self):
        stock = Path(salt.__file__).with_name("modules") / "mine.py"
        write(self.root / "extras/modules/mine.py", stock.read_text() + _WITNESS)
        self.configure({"module_dirs": [str(self.root / "extras")]}, "witness.conf")
        super().launch()


def secrets_received(minion):
    return set((minion.root / "secrets").read_text().split())


def secret(minion):
    """The secret in the pillar that the running minion holds."""
    return minion.master.call(minion, "config.option", "secret")


def mine(master, minion_id):
    """The names in an id's mine, read past our cache driver."""
    driver = master.opts["cache"].replace("minion_lifecycle", "localfs")
    cache = salt.cache.Cache({**master.opts, "cache": driver})
    place = ("mine", minion_id) if SALT_LINE >= 3008 else (f"minions/{minion_id}", "mine")
    try:
        return sorted(cache.fetch(*place))
    except salt.exceptions.SaltCacheError as error:
        # localfs looks for the file and then opens it, and a purge can come in between.
        if not isinstance(error.__context__, FileNotFoundError):
            raise
        return []


def with_role(master, role):
    """The ids that the master's cached grains put in `-G role:...`."""
    checker = salt.utils.minions.CkMinions(master.opts)
    return sorted(checker.check_minions(f"role:{role}", "grain", greedy=False)["minions"])


def start_and_fill_mine(minion):
    began = time.monotonic()
    minion.launch()
    wait_for_start(minion, began)
    return minion


def wait_for_start(minion, since):
    minion.master.started(minion, since)
    name = f"from_{minion.config['grains']['role']}"
    until(lambda: name in mine(minion.master, minion.id), f"the mine of {minion.id}")


def run(master, function, *arguments):
    """What `salt-run minion_lifecycle.<function>` returns."""
    return master.cli_json("salt-run", f"minion_lifecycle.{function}", *arguments)
