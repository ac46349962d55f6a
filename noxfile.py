"""The project's commands. `nox --list` shows them."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

import nox
from uv import find_uv_bin

sys.path.insert(0, os.path.dirname(__file__))

from lab import releases
from lab.releases import NEWEST, PYTHON_OF

nox.options.default_venv_backend = "none"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["lint", "tests"]

UV = find_uv_bin()
SYSTEM_PYTHON = "/usr/bin/python3"
BIN = "Scripts" if os.name == "nt" else "bin"


def each_of(chosen):
    return nox.parametrize("release", list(chosen), ids=list(chosen))


def python_for(session, release):
    version = PYTHON_OF[release]
    return releases.find_python(UV, version, session.cache_dir) if version else sys.executable


def install_into(session, folder, python, release, *packages):
    if not (folder / BIN).exists():
        session.run(UV, "venv", "-q", "--python", python, folder)
    session.run(
        UV, "pip", "install", "-q", "-p", folder, *releases.uv_arguments(release), *packages
    )
    return folder / BIN


def environment(session, release, python=None, extra="tests"):
    """The programs of a virtualenv with that Salt and this checkout. Sessions share it."""
    folder = Path(".nox", f"salt-{release}-{'own' if python else 'shipped'}-python").resolve()
    python = python or python_for(session, release)
    programs = install_into(session, folder, python, release, "-e", f".[{extra}]")
    session.run(programs / "python", "-m", "compileall", "-q", "src")
    return programs


def run_sandboxed(session, release, *arguments):
    programs = environment(session, release)
    path = os.pathsep.join([str(programs), os.environ["PATH"]])
    sandbox = (programs / "python", "-m", "lab.sandbox")
    session.run(*sandbox, programs / "python", "-m", *arguments, env={"PATH": path})


def pytest(session, release, markers):
    # The tests also wait for daemons, so there are more workers than a small machine has cores.
    workers = ("-n", "5", "--dist", "worksteal")
    run_sandboxed(session, release, "pytest", *workers, "-m", markers, *session.posargs)


@contextlib.contextmanager
def other_installations(session):
    """For the tests of minions that are older than their master, or are not root.

    Another user may be unable to read this checkout or the Python that runs nox.
    """
    old = [str(environment(session, release)) for release in releases.OLDEST_OF_EACH_LINE]
    session.env["LAB_OLD_BINS"] = os.pathsep.join(old)
    python = SYSTEM_PYTHON if os.path.exists(SYSTEM_PYTHON) else sys.executable
    with tempfile.TemporaryDirectory(prefix="lab") as folder:
        os.chmod(folder, 0o755)
        fresh = ("--reinstall-package", "saltext-lifecycle", ".")
        public = install_into(session, Path(folder, "public"), python, NEWEST, *fresh)
        session.env["LAB_PUBLIC_BIN"] = str(public)
        yield


def windows(session, release):
    prefix = session.cache_dir.resolve() / f"wine-{release}"
    path = os.pathsep.join([os.path.dirname(UV), os.environ["PATH"]])
    session.run(sys.executable, "-m", "lab.wine.build", prefix, release, env={"PATH": path})
    session.env["LAB_WINE_PREFIX"] = str(prefix)


@nox.session
def tests(session):
    """Unit and functional tests, and each feature on real daemons, on the newest Salt."""
    pytest(session, NEWEST, "not slow and not long")


@nox.session
def long(session):
    """The tests that would take the default command past eight minutes."""
    with other_installations(session):
        pytest(session, NEWEST, "long and not slow")


@nox.session
@each_of([release for release in PYTHON_OF if release != NEWEST])
def older(session, release):
    """The tests that depend on the Salt release."""
    pytest(session, release, "every_salt and not slow")


@nox.session
@each_of(releases.ON_WINDOWS)
def wine(session, release):
    """Salt for Windows as a service under Wine. Needs `wine` and `micromamba`."""
    windows(session, release)
    run_sandboxed(session, NEWEST, "pytest", "-n", "2", "tests/wine", *session.posargs)


@nox.session
@each_of(PYTHON_OF)
def slow(session, release):
    """The endurance runs, the rarer variants, and a real upgrade from Salt 3006."""
    # The upgrade begins on a Salt that does not run on the newest Python.
    python = session.env["LAB_WHEELS_PYTHON"] = python_for(session, releases.UPGRADE[0])
    wheels = session.env["LAB_WHEELS"] = str(session.cache_dir.resolve() / "wheels")
    pip = (environment(session, release) / "python", "-m", "pip", "--python", python)
    for version in releases.UPGRADE:
        session.run(*pip, "wheel", "-q", "-w", wheels, f"salt=={version}", ".")
    with other_installations(session):
        pytest(session, release, "slow")


@nox.session
def soak(session):
    """Restarts under faults. It takes --rounds (500), --seed (1), and pytest's own options."""
    lanes = ("-n", "7", "--dist", "loadgroup")
    run_sandboxed(session, NEWEST, "pytest", *lanes, "tests/soak", *session.posargs)


@nox.session
@each_of(PYTHON_OF)
def bench(session, release):
    """Time the extension against stock Salt. Only naming `windows` runs that one."""
    if "windows" in session.posargs:
        windows(session, release)
    run_sandboxed(session, release, "benchmarks", *session.posargs)


@nox.session
def demo(session):
    """Show the extension at work on a private master and minion, on the Python that runs nox."""
    session.run(environment(session, NEWEST, sys.executable) / "python", "-m", "demo")


@nox.session
def docs(session):
    """Build the manual in build/docs. A warning is an error."""
    sphinx = environment(session, NEWEST, sys.executable, "docs") / "sphinx-build"
    session.run(sphinx, "-W", "--keep-going", "-E", "-q", "docs", "build/docs")


@nox.session
def tree(session):
    """Build the extension as a fileserver tree, in build/tree or the folder given."""
    session.run(sys.executable, "-m", "tools.tree", *(session.posargs or ["build/tree"]))


@nox.session(venv_backend="uv")
def lint(session):
    """ruff on all code. mypy and the direction of imports on the source."""
    session.install(
        "ruff", "mypy", "import-linter", "types-psutil", "types-PyYAML", "types-pywin32"
    )
    session.run("lint-imports", "--no-cache", env={"PYTHONPATH": "src"})
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    for platform in ("linux", "win32", "darwin"):
        session.run("mypy", "--platform", platform)
