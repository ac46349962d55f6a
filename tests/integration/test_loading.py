"""The hook loads beside the minion's start, and whatever needs it waits for it."""

import subprocess
import sys

import pytest

from lab.installs import Installation


@pytest.fixture(scope="module")
def slow_to_load(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("salt")).add_extension()
    with (installation.site / "saltext_lifecycle/restart/gate.py").open("a") as gate:
        gate.write("import time; time.sleep(4)\n")
    return installation.bin


def test_a_job_that_comes_while_the_hook_loads_returns(master, make_minion, slow_to_load):
    minion = make_minion(bin_dir=slow_to_load, mine_enabled=False).start()
    assert master.call(minion, "test.ping") is True


def test_an_exit_announced_while_the_hook_loads_is_carried_out(make_minion, slow_to_load):
    minion = make_minion(bin_dir=slow_to_load, master_finger="aa:bb")
    minion.launch()
    assert minion.process.wait(25) == 42
    assert "exiting with code 42" in minion.log()


def test_the_hook_imports_nothing_ahead_of_salt_and_only_its_own_modules_beside_it():
    code = """
import sys, salt.cli.daemons
import saltext_lifecycle.hook.entry
print(*{"salt.minion", "saltext_lifecycle.stock.instance"} & set(sys.modules))
import salt.minion
before = set(sys.modules)
import saltext_lifecycle.hook.resident
print(*(name for name in set(sys.modules) - before if not name.startswith("saltext_lifecycle")))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
