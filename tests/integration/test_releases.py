"""What only some releases of Salt or systemd do."""

import pytest
import salt.config
import salt.version

from lab import work
from lab.minion import SystemdMinion
from lab.ports import free_port
from lab.rebuild import SALT_LINE
from lab.waiting import until
from tests.integration import support, watching

every_salt = pytest.mark.every_salt


@every_salt
@pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])
def test_a_restart_is_reported_over_an_event_bus_on_tcp(master, make_minion, ipv6):
    if ipv6 and salt.version.__version__ == "3007.1":
        pytest.skip("stock 3007.1 cannot bind its bus with ipv6")
    bus = {"ipc_mode": "tcp", "tcp_pub_port": free_port(), "tcp_pull_port": free_port()}
    address = {"ipv6": True, "master": "::ffff:127.0.0.1"} if ipv6 else {}
    minion = make_minion(**bus, **address).start()

    support.restart_around_a_job(minion)

    assert master.call(minion, "minion_lifecycle.status")["drift"] == []


@pytest.mark.skipif(
    "symmetric_algorithm" not in salt.config.DEFAULT_MINION_OPTS, reason="this Salt has one cipher"
)
def test_the_probe_reads_publishes_under_another_cipher(make_master, make_minion, make_relay):
    cipher = {"symmetric_algorithm": "aes-256-gcm-sha384"}
    master = make_master(**watching.PULSING, **cipher).start()
    relay = make_relay(master.config["publish_port"])
    minion = make_minion(to=master, publish_port=relay.port, **watching.QUICK, **cipher)
    watching.hears(minion.start())

    relay.silence()

    until(minion.was_reconnected, "the watchdog to find the deafness")


# By its source. It refuses any other.
OPTIONS_OF_219 = "--scope|--quiet|--user|--unit=*|--description=*|--property=*"


def test_a_restart_suits_the_systemd_run_of_systemd_219(make_minion):
    minion = make_minion(SystemdMinion)
    check = f'case "$word" in --) break;; {OPTIONS_OF_219}) ;; *) exit 1;; esac'
    support.wrap_systemd_run(minion, f"for word; do {check}; done")
    minion.start().master.call(minion, "cmd.run_bg", f"tail -f {minion.log_file}")

    assert work.restart(minion)["state"] == "done"


@every_salt
def test_under_restart_on_failure_a_rejected_minion_ends_as_on_stock_salt(make_minion, stock_bin):
    """Stock 3008 exits with 0 and stays down. Before that it exits with 77 and is started again."""
    taken, unit = make_minion().start().id, {"Restart": "on-failure", "RestartSec": "1h"}
    stock = make_minion(SystemdMinion, id=taken, service=unit, bin_dir=stock_bin)
    ours = support.with_engine(make_minion(SystemdMinion, id=taken, service=unit))
    for minion in (stock, ours):
        minion.launch()

    for minion in (stock, ours):
        until(lambda m=minion: m.show("SubState") in ("dead", "auto-restart"), "the exit")

    expected = "dead" if SALT_LINE >= 3008 else "auto-restart"
    assert (stock.show("SubState"), ours.show("SubState")) == (expected, expected)
    assert ours.local("minion_lifecycle.status")["last_exit"]["code"] == 77
