"""The project's commands. `nox --list` shows them."""

import contextlib
import os
import sys
import tempfile

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["lint", "tests"]

# One tested release of each line. The last is the default.
SALT = {"3006": "3006.29", "3007": "3007.16", "3008": "3008.4"}
DEFAULT_LINE = list(SALT)[-1]
# It keeps the pillar cache in another bank.
NEWEST = "3008.7"
SYSTEM_PYTHON = "/usr/bin/python3"
# The older lines run on the Python that their packages ship, and the rest on the one that runs nox.
OLD_PYTHON = "3.11"
LINES = [nox.param(None if line == DEFAULT_LINE else OLD_PYTHON, line, id=line) for line in SALT]
each_line = nox.parametrize("python, line", LINES)


def install(session, line=DEFAULT_LINE, extra="tests"):
    # Salt's packages ship bytecode. Without it, every start would pay for compiling.
    session.install(f"salt=={SALT[line]}", "-e", f".[{extra}]", env={"UV_COMPILE_BYTECODE": "1"})
    session.run("python", "-m", "compileall", "-q", "src")


@contextlib.contextmanager
def other_installations(session):
    """For the tests of a non-root minion, and of a minion older than its master.

    Another user may be unable to read this checkout or the Python that runs nox.
    """
    session.install("uv")
    python = SYSTEM_PYTHON if os.path.exists(SYSTEM_PYTHON) else "python3"
    with tempfile.TemporaryDirectory(prefix="lab") as folder:
        os.chmod(folder, 0o755)
        for name, line in (("PUBLIC", DEFAULT_LINE), ("OLDEST", next(iter(SALT)))):
            venv = os.path.join(folder, name.lower())
            session.run("uv", "venv", "-q", "--python", python, venv)
            options = ["-q", "--compile-bytecode", "--reinstall-package", "saltext-lifecycle"]
            session.run("uv", "pip", "install", *options, "-p", venv, f"salt=={SALT[line]}", ".")
            session.env[f"LAB_{name}_BIN"] = os.path.join(venv, "bin")
        yield


def run_sandboxed(session, *arguments):
    session.run("python", "-m", "lab.sandbox", "python", "-m", *arguments)


def pytest(session, markers):
    # The tests mostly wait for daemons, so there are more workers than a small machine has cores.
    run_sandboxed(
        session, "pytest", "-n", "4", "--dist", "worksteal", "-m", markers, *session.posargs
    )


@nox.session
def tests(session):
    """Unit, functional and integration tests on the newest Salt."""
    install(session)
    with other_installations(session):
        pytest(session, "not slow and not long")


@nox.session
def long(session):
    """The tests that would take the default command past ten minutes."""
    install(session)
    pytest(session, "long")


@nox.session
@nox.parametrize("python, line", LINES[:-1])
def older(session, line):
    """The tests that depend on the Salt version, on the older lines."""
    install(session, line)
    pytest(session, "every_salt and not slow")


@nox.session(venv_backend="uv")
def newest(session):
    """The functional tests and those of id reuse, on the newest patch release."""
    # That release asks for a certifi that an index may not have yet.
    overrides = session.cache_dir.resolve() / "overrides.txt"
    overrides.write_text("certifi\n")
    session.install(
        "--compile-bytecode", "--override", overrides, f"salt=={NEWEST}", "-e", ".[tests]"
    )
    id_reuse = ["tests/integration/test_id_reuse.py", "tests/integration/test_identity_runners.py"]
    session.posargs.extend(["tests/functional", *id_reuse])
    pytest(session, "not slow and not long")


@nox.session
@each_line
def slow(session, line):
    """The endurance runs, the rarer variants, and a real upgrade from the oldest Salt."""
    install(session, line)
    session.install("pip", "uv")
    # The upgrade begins on the oldest Salt, which does not run on the newest Python.
    found = session.run("uv", "python", "find", "--system", OLD_PYTHON, silent=True)
    python = session.env["LAB_WHEELS_PYTHON"] = found.strip()
    wheels = session.env["LAB_WHEELS"] = str(session.cache_dir.resolve() / "wheels")
    for version in (SALT["3006"], SALT[DEFAULT_LINE]):
        session.run("pip", "--python", python, "wheel", "-q", "-w", wheels, f"salt=={version}", ".")
    with other_installations(session):
        pytest(session, "slow")


@nox.session
def soak(session):
    """Restarts under faults. It takes --rounds (500), --seed (1), and pytest's own options."""
    install(session)
    lanes = ("-n", "7", "--dist", "loadgroup")
    run_sandboxed(session, "pytest", *lanes, "tests/soak", *session.posargs)


@nox.session
@each_line
def bench(session, line):
    """Time the extension against stock Salt."""
    install(session, line)
    run_sandboxed(session, "benchmarks", *session.posargs)


@nox.session
def demo(session):
    """Show the extension at work on a private master and minion."""
    install(session)
    session.run("python", "-m", "demo")


@nox.session
def docs(session):
    """Build the manual in build/docs. A warning is an error."""
    install(session, extra="docs")
    session.run("sphinx-build", "-W", "--keep-going", "-E", "-q", "docs", "build/docs")


@nox.session(venv_backend="none")
def tree(session):
    """Build the extension as a fileserver tree, in build/tree or the folder given."""
    session.run(sys.executable, "-m", "tools.tree", *(session.posargs or ["build/tree"]))


@nox.session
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


@nox.session(venv_backend="uv")
def wine(session):
    """The Windows code on a Windows Python. Needs `wine` and `micromamba`."""
    python = session.cache_dir.resolve() / "windows-python"
    if not python.exists():
        create = ("create", "-qy", "-p", str(python), "--platform", "win-64", "-c", "conda-forge")
        session.run("micromamba", *create, "python=3.11", external=True)
    for_windows = ("--python-platform", "windows", "--python-version", "3.11")
    libraries = ("pytest", "psutil", "msgpack", "pywin32")
    session.install(*for_windows, "--target", str(python / "Lib/site-packages"), *libraries)
    environment = {"WINEPREFIX": str(python / "prefix"), "WINEDEBUG": "-all"}
    environment |= {"PYTHONPATH": "src", "WINEPATH": f"Z:{python}/Library/bin"}
    options = ("--noconftest", "-c", "tests/windows/pytest.ini", "-p", "no:cacheprovider")
    command = ("wine", str(python / "python.exe"), "-m", "pytest", *options, "tests/windows")
    try:
        session.run(*command, *session.posargs, env=environment, external=True)
    finally:
        # This ends the processes of our own prefix, which would otherwise outlive the session.
        session.run("wineserver", "-k", env=environment, external=True, success_codes=[0, 1])
