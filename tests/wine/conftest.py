import os

import pytest

from lab.wine.minion import PREFIX_VARIABLE, WindowsMinion
from tests.integration.conftest import daemons, make_minion, make_relay, own_master
from tests.needs import lacks

__all__ = ["daemons", "make_minion", "make_relay", "own_master"]


@pytest.fixture(scope="session", autouse=True)
def one_core_for_each_worker():
    """Each system call is a message to Wine's server, and can take twice as long across cores."""
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})


@pytest.fixture(scope="module")
def master(own_master):
    return own_master(
        engines=["minion_lifecycle"],
        fileserver_backend=["roots", "minion_lifecycle"],
        minion_lifecycle={"check_interval": 1},
        rotate_aes_key=False,
    )


@pytest.fixture
def make_windows(make_minion):
    if PREFIX_VARIABLE not in os.environ:
        lacks("`nox -s wine` builds Salt for Windows")
    return lambda **config: make_minion(WindowsMinion, **config)
