"""The manual's examples, on real minions."""

import pytest
import yaml

from lab import work
from tests import manual
from tests.integration import support

pytestmark = pytest.mark.long


def named(text):
    return text.splitlines()[1].partition(":")[0]


@pytest.mark.parametrize("example", manual.examples("# minion"), ids=named)
def test_a_minion_runs_on_a_config_example(master, make_minion, example):
    minion = make_minion()
    minion.configure(example)
    minion.start()
    if "beacon" in example:
        master.event(f"salt/beacon/{minion.id}/key_health/healthy")
    status = master.call(minion, "minion_lifecycle.status")
    assert (status["health"], status["problems"], status["drift"]) == ("healthy", [], [])


@pytest.mark.parametrize("example", manual.examples("# SLS"), ids=named)
def test_an_sls_example_applies(make_minion, example):
    minion = make_minion().start()
    # A test must not install packages on its host. The pip recipe has a real run of its own.
    installs = "install" in example
    sls = example.replace("/etc/salt", str(minion.conf_dir))

    returned, results = support.apply_sls(minion, sls, mock=installs)

    assert (returned["retcode"], results.keys()) == (0, yaml.safe_load(sls).keys())
    if not installs:
        assert work.outcome(minion)["state"] == "done"
        assert minion.master.call(minion, "grains.get", "role") == "web"
        assert not any(each["changes"] for each in support.apply_sls(minion, sls)[1].values())


def test_the_cloud_init_recipe_lets_a_rebuilt_machine_in(make_master, make_minion):
    (example,) = manual.examples("#cloud-config")
    config = {**yaml.safe_load(example)["salt_minion"]["conf"], "master": "127.0.0.1"}
    master = make_master().start()
    make_minion(to=master, id=config["id"]).start().stop()
    rebuilt = make_minion(to=master, **config)
    rebuilt.launch()
    master.await_key(rebuilt, "minions_denied")
    master.events.clear()

    ran = master.cli(
        "salt-run", "minion_lifecycle.replace", rebuilt.id, rebuilt.local("key.finger")
    )

    assert ran.returncode == 0, ran.stdout
    assert master.started(rebuilt)
