"""A site with the extension is no worse off than a stock one that meets the same fault."""

import os

import pytest

from lab import twins
from tests import idle_faults

long, slow = pytest.mark.long, pytest.mark.slow


@pytest.fixture
def pair(lab_root, stock_bin, request):
    name = f"{os.getpid()}x{abs(hash(request.node.name)) % 10000}"
    with twins.Twin(lab_root / f"o{name}") as ours:
        with twins.Twin(lab_root / f"s{name}", stock_bin) as stock:
            yield ours, stock
        print(ours.minion.log()[-4000:], ours.master.log()[-4000:])


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(idle_faults.key_deleted, marks=long),
        pytest.param(idle_faults.key_file_wrong, marks=long),
        pytest.param(idle_faults.key_file_empty, marks=long),
        pytest.param(idle_faults.flood_of_jobs, marks=slow),
        # CI's short soak meets these two.
        pytest.param(idle_faults.key_folder_empty, marks=slow),
        pytest.param(idle_faults.no_descriptors, marks=slow),
    ],
)
def test_it_ends_as_the_stock_site_does(pair, fault):
    ours, stock = twins.meet(fault, pair)
    assert ours == stock
    assert ours["it takes jobs"] and ours["it is the same process"] and ours["every job ran"]
    assert not pair[0].minion.was_reconnected() or fault is not idle_faults.flood_of_jobs
