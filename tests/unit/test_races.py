"""Orders of events that real daemons meet too seldom for a test. Salt's objects are stand-ins."""

import concurrent.futures
import json
import subprocess
import threading
from types import SimpleNamespace

import pytest

from lab.waiting import until
from saltext_lifecycle.health import findings
from saltext_lifecycle.health.verdict import Action, Policy
from saltext_lifecycle.health.watchdog import Watchdog
from saltext_lifecycle.processes import ProcessId
from saltext_lifecycle.stock.bus import Bus
from saltext_lifecycle.stock.main_process import MainProcess


def test_a_flush_fails_when_salt_replaces_the_channel_and_never_answers(monkeypatch):
    def redial(*_, **__):
        minion.req_channel = object()
        return concurrent.futures.Future()

    opts = {"id": "web1", "return_retry_timer": 1, "return_retry_timer_max": 1}
    minion = SimpleNamespace(opts=opts, tok=b"", req_channel=SimpleNamespace(send=redial))
    process, answers = MainProcess(None), []
    monkeypatch.setattr(process, "on_loop", lambda action: action())

    threading.Thread(
        target=lambda: answers.append(process._round_trip(minion)), daemon=True
    ).start()

    assert until(lambda: answers, "the flush to end", 10) == [False]


@pytest.mark.parametrize("was_whole", [True, False])
def test_a_probe_that_met_a_half_written_key_pair_is_not_believed(tmp_path, monkeypatch, was_whole):
    no_bus = Bus(str(tmp_path / "pub"), str(tmp_path / "pull"), "", False)
    profile = SimpleNamespace(folder=tmp_path, connection={"pki_dir": str(tmp_path)}, bus=no_bus)
    minion = SimpleNamespace(main=ProcessId.current(), profile=profile, hook="")
    watchdog = Watchdog(minion, Policy(30, 600, 10), ["salt"])
    said = json.dumps({"master": "salt", "state": "local_key_changed", "detail": ""})
    monkeypatch.setattr(
        watchdog, "_run_ours", lambda *_, **options: subprocess.Popen(["echo", said], **options)
    )
    (tmp_path / "minion.pem").write_text("private")
    (tmp_path / "minion.pub").write_text("public" if was_whole else "")

    watchdog._act(Action("ask", "salt"))
    (tmp_path / "minion.pub").write_text("public")
    until(lambda: watchdog._collect("salt") or not watchdog._probes, "the probe's answer")

    state = findings.read(tmp_path).masters["salt"].state
    assert (state == "local_key_changed") == was_whole
