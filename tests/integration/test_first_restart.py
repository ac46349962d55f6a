"""The restart right after installing, when the running minion has not loaded the hook."""

import pytest

from lab import work
from lab.daemon import write
from lab.installs import Installation
from lab.minion import DaemonizedMinion, Minion, SystemdMinion
from lab.waiting import until
from tests.integration import support

pytestmark = pytest.mark.long


def assert_waits_then_restarts(minion, ask):
    old, job = minion.main(), work.Chore(minion).publish()
    restart_id = ask()
    support.awaited(minion, job.jid)
    support.assert_stays(minion, old)
    job.finish()
    assert work.outcome(minion, restart_id)["state"] == "done"
    assert job.result() == "finished"
    support.assert_replaced(minion, old)


@pytest.mark.parametrize(
    "kind", [pytest.param(SystemdMinion, marks=pytest.mark.every_salt), DaemonizedMinion, Minion]
)
def test_the_first_restart_after_installing_is_safe(make_minion, tmp_path, kind):
    installation = Installation(tmp_path / "salt")
    minion = support.with_engine(make_minion(kind, bin_dir=installation.bin)).start()
    assert not minion.records().exists()
    installation.add_extension()

    assert_waits_then_restarts(
        minion, lambda: minion.local("minion_lifecycle.restart")["restart_id"]
    )
    support.assert_hook_stopped_it(minion)


def break_the_hook(installation):
    resident = installation.site / "saltext_lifecycle/hook/resident.py"
    write(resident, "raise RuntimeError('a broken hook')\n")


@pytest.mark.every_salt
@pytest.mark.parametrize(
    "kind", [SystemdMinion, pytest.param(DaemonizedMinion, marks=pytest.mark.slow)]
)
def test_a_broken_hook_stops_neither_a_start_nor_a_restart(make_minion, tmp_path, kind):
    installation = Installation(tmp_path / "salt").add_extension()
    break_the_hook(installation)
    minion = support.with_engine(make_minion(kind, bin_dir=installation.bin)).start()
    until(lambda: "a broken hook" in minion.log(), "the hook's failure in the log")

    assert_waits_then_restarts(minion, lambda: work.ask_for_restart(minion))

    assert "stopping for restart" not in minion.log()
    assert kind is not SystemdMinion or not minion.failed_mark.exists()


def test_a_foreground_minion_without_the_hook_is_refused(master, make_minion, tmp_path):
    installation = Installation(tmp_path / "salt").add_extension()
    break_the_hook(installation)
    minion = make_minion(bin_dir=installation.bin).start()
    old = minion.main()
    assert "nothing could bring it back" in master.call(minion, "minion_lifecycle.restart")
    support.assert_stays(minion, old)
