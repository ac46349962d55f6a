import contextlib
import itertools
import os
import shutil
from pathlib import Path

import pytest

from lab import rebuild
from lab.master import Master
from lab.minion import Minion, SystemdMinion
from lab.relay import Relay
from tests.integration.rebuilding import CACHING, DOCUMENTED
from tests.needs import lacks

_numbers = itertools.count()


def _new_root(lab_root, prefix):
    # The name is also a minion id and a unit name, so no two workers may share it.
    return lab_root / f"{prefix}{os.getpid()}x{next(_numbers):03}"


@pytest.fixture(scope="session")
def master(lab_root):
    """A stock master that accepts every key. Tests share it, so none may stop or change it."""
    master = Master(_new_root(lab_root, "master")).start()
    yield master
    master.stop()


@pytest.fixture(scope="module")
def own_master(lab_root):
    """Starts a master for the tests of one file."""
    with contextlib.ExitStack() as stack:

        def start(**config):
            master = Master(_new_root(lab_root, "master"), **config)
            stack.callback(master.stop)
            return master.start()

        yield start


@pytest.fixture(scope="module")
def stock(own_master):
    """A master that caches pillars, without the engine."""
    return rebuild.serve_secrets(own_master(**CACHING))


@pytest.fixture(scope="module")
def ours(own_master):
    """The same as `stock`, with the engine."""
    return rebuild.serve_secrets(own_master(**DOCUMENTED))


@pytest.fixture
def daemons():
    """Whatever is put here is stopped after the test, and its log shown if the test failed."""
    made = []
    yield made
    for daemon in reversed(made):
        daemon.stop()
        print(f"--- {daemon.root.name}\n{daemon.log()[-4000:]}")
        for name in ("restarts.json", "health.json", "helper.log"):
            for path in daemon.pki_dir.glob(f"minion_lifecycle/*/{name}"):
                with contextlib.suppress(OSError):
                    print(f"--- {name}\n{path.read_text(errors='replace')[-2000:]}")


@pytest.fixture
def make_master(lab_root, daemons):
    def make(**config):
        daemons.append(Master(_new_root(lab_root, "master"), **config))
        return daemons[-1]

    return make


@pytest.fixture
def make_minion(request, lab_root, daemons):
    def make(kind=Minion, to=None, **config):
        if issubclass(kind, SystemdMinion) or getattr(kind, "needs_sandbox", False):
            request.getfixturevalue("systemd")
        for program in getattr(kind, "programs", ()):
            if not shutil.which(program):
                lacks(f"this needs {program}")
        to = to or request.getfixturevalue("master")
        daemons.append(kind(_new_root(lab_root, "m"), to, **config))
        return daemons[-1]

    return make


@pytest.fixture
def build(make_minion):
    """Machines under an id that is this test's own."""
    minion_id = f"web{next(_numbers)}"

    def make(master, role, /, **config):
        return make_minion(
            rebuild.Machine, to=master, **{**rebuild.machine_config(minion_id, role), **config}
        )

    return make


@pytest.fixture
def make_relay(request):
    def make(port):
        relay = Relay(port)
        request.addfinalizer(relay.close)
        return relay

    return make


@pytest.fixture
def public_bin(systemd):
    """Salt and this extension, installed where any user can run them."""
    return Path(os.environ.get("LAB_PUBLIC_BIN") or lacks("`nox -s long` sets LAB_PUBLIC_BIN"))


@pytest.fixture
def old_bins():
    """The oldest Salt 3006 and 3007, with this extension."""
    found = os.environ.get("LAB_OLD_BINS") or lacks("`nox -s long` sets LAB_OLD_BINS")
    return [Path(each) for each in found.split(os.pathsep)]


@pytest.fixture
def wheels():
    """A folder of wheels, since the private systemd has no network."""
    return os.environ.get("LAB_WHEELS") or pytest.skip("`nox -s slow` builds the wheels for this")
