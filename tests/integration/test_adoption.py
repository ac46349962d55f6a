"""Each way in which the extension gets onto a machine ends in a restart that works."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from lab import work
from lab.daemon import write
from lab.installs import Installation, Onedir
from lab.minion import DaemonizedMinion, SystemdMinion
from tests import manual
from tests.integration import support, watching
from tools import tree

CHECKOUT = Path(__file__).parents[2]
OWN_BEACON = {"beacons": {"memusage": [{"percent": "100%"}]}}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def project(tmp_path):
    """A copy of the checkout, as a build writes into it."""
    made = shutil.ignore_patterns("__pycache__", "*.egg-info")
    shutil.copytree(CHECKOUT / "src", tmp_path / "project/src", ignore=made)
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, tmp_path / "project")
    return tmp_path / "project"


def release(project, form):
    if form == "git":
        git = ("git", "-c", "user.name=test", "-c", "user.email=test@localhost")
        for arguments in (["init"], ["add", "."], ["commit", "-m", "All"]):
            run(*git, *arguments, cwd=project)
        return f"git+{project.as_uri()}"
    run(sys.executable, "-m", "build", "--no-isolation", f"--{form}", cwd=project)
    return next((project / "dist").iterdir())


@pytest.mark.parametrize(
    "form", ["wheel", *(pytest.param(each, marks=pytest.mark.slow) for each in ("sdist", "git"))]
)
def test_a_release_restarts_a_minion_and_serves_its_files(make_minion, project, tmp_path, form):
    fresh = Installation(tmp_path / "salt")
    pip = (
        fresh.bin / "python",
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
    )
    run(*pip, release(project, form), cwd=tmp_path)
    sources = project / "src/saltext_lifecycle/sls"
    expected = {f"minion_lifecycle/{path.relative_to(sources)}" for path in sources.rglob("*.sls")}
    shutil.rmtree(project)
    minion = make_minion(bin_dir=fresh.bin, fileserver_backend=["minion_lifecycle"]).start()

    support.restart_around_a_job(minion)

    assert expected < set(minion.local("cp.list_master"))
    assert minion.local("cp.get_file_str", "salt://minion_lifecycle/install.sls")[:4] == "#!py"


def install(minion, **arguments):
    returned = minion.master.job(minion, "state.apply", "minion_lifecycle.install", **arguments)
    assert returned["retcode"] == 0, returned["return"]
    return {each["__id__"] for each in returned["return"].values() if each["changes"]}


def assert_installs_arms_and_restarts(minion):
    old, job = minion.start().main(), work.Chore(minion).publish()
    assert len(install(minion)) == 3
    job.finish()

    assert (work.outcome(minion)["state"], work.outcome(minion)["warnings"]) == ("done", [])
    assert job.result() == "finished"
    support.assert_replaced(minion, old)
    watching.reported(minion, "healthy")
    assert set(minion.master.call(minion, "beacons.list", return_yaml=False)) == {
        "memusage",
        "key_health",
    }
    assert not install(minion)


@pytest.fixture(scope="module")
def serving_master(own_master):
    return own_master(**yaml.safe_load(manual.examples("# master", "README.md")[0]))


@pytest.mark.parametrize("kind", [pytest.param(Installation, marks=pytest.mark.every_salt), Onedir])
def test_the_shipped_state_installs_arms_and_restarts(serving_master, make_minion, tmp_path, kind):
    salt = kind(tmp_path / "a folder's name")
    minion = make_minion(DaemonizedMinion, to=serving_master, bin_dir=salt.bin, **OWN_BEACON)

    assert_installs_arms_and_restarts(minion)

    assert (salt.extensions / "saltext_lifecycle/__main__.py").exists()


@pytest.mark.long
def test_a_highstate_that_cleans_minion_d_as_salt_formula_does_restarts_once(
    serving_master, make_minion
):
    minion = make_minion(to=serving_master).start()
    write(serving_master.states / "formula/f_defaults.conf", "loop_interval: 1")
    folder = {"name": str(minion.conf_dir / "minion.d"), "source": "salt://formula"}
    clean = [{key: value} for key, value in {**folder, "clean": True, "exclude_pat": "_*"}.items()]
    states = {
        "include": ["minion_lifecycle.install"],
        "salt-minion": {"file.recurse": clean},
        "current": {"minion_lifecycle.current": [{"order": "last"}]},
    }
    support.apply_sls(minion, states)
    assert work.outcome(minion)["state"] == "done"
    watching.reported(minion, "healthy")

    assert not any(each["changes"] for each in support.apply_sls(minion, states)[1].values())


@pytest.mark.slow
def test_the_shipped_state_predicts_and_then_upgrades(serving_master, make_minion, tmp_path):
    salt = Installation(tmp_path / "salt")
    minion = make_minion(SystemdMinion, to=serving_master, bin_dir=salt.bin).start()
    assert len(install(minion, test=True)) == 3
    assert not list(salt.site.glob("saltext*"))
    salt.add_extension("0.0.1")
    minion.stop()
    minion.start()

    assert len(install(minion)) == 3

    serving_master.cli("salt-run", "minion_lifecycle.wait", minion.id).check_returncode()
    status = serving_master.call(minion, "minion_lifecycle.status")
    assert status["running"] == status["installed"]
    assert status["running"]["extension"] != "0.0.1"


@pytest.mark.slow
def test_the_fileserver_tree_needs_no_pip(make_master, make_minion, tmp_path):
    stock = Installation(tmp_path / "salt")
    master = make_master(bin_dir=stock.bin, **watching.PULSING)
    tree.build(master.states)
    master.start().cli("salt-run", "saltutil.sync_all").check_returncode()
    master.stop()
    minion = make_minion(SystemdMinion, to=master.start(), bin_dir=stock.bin, **OWN_BEACON)

    assert_installs_arms_and_restarts(minion)

    watching.hears(minion)
    master.cli("salt-run", "minion_lifecycle.status", "strict=True").check_returncode()
    assert not list(stock.site.glob("saltext*"))
