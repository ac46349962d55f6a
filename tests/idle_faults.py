"""Faults for a site that nobody is restarting. Each strikes a `lab.twins.Twin`.

It yields while it lasts, with anything to be done six times a second, and is then undone as an
operator would undo it.
"""

import contextlib

import psutil

IDLE_FAULTS = []


def fault(strike):
    IDLE_FAULTS.append(manager := contextlib.contextmanager(strike))
    return manager


@contextlib.contextmanager
def _key_put_back(twin):
    pem, draft = twin.key_file.read_text(), twin.master.pki_dir / "draft"
    yield
    draft.write_text(pem)
    draft.replace(twin.key_file)
    for folder in ("minions_pre", "minions_rejected", "minions_denied"):
        twin.master.key_file(twin.minion, folder).unlink(missing_ok=True)


@fault
def key_deleted(twin):
    with _key_put_back(twin):
        twin.master.cli("salt-key", "-y", "-d", twin.minion.id).check_returncode()
        yield


@fault
def key_rejected(twin):
    with _key_put_back(twin):
        twin.master.cli("salt-key", "-y", "--include-accepted", "-r", twin.minion.id)
        yield


@fault
def key_file_wrong(twin):
    with _key_put_back(twin):
        twin.key_file.write_text((twin.master.pki_dir / "master.pub").read_text())
        yield


@fault
def key_file_empty(twin):
    with _key_put_back(twin):
        twin.key_file.write_text("")
        yield


@fault
def key_folder_empty(twin):
    with _key_put_back(twin):
        twin.key_file.unlink()
        yield


@fault
def ledger_damaged(twin):
    for path in twin.master.cache_dir.glob("minion_lifecycle/ledger*.json"):
        path.write_text("{")
    yield


@fault
def hook_out_of_reach(twin):
    sockets = list((twin.minion.root / "s").glob("lifecycle_*.ipc"))
    for path in sockets:
        path.rename(path.with_suffix(".away"))
    yield
    for path in sockets:
        path.with_suffix(".away").rename(path)


@fault
def flood_of_jobs(twin):
    for _ in range(150):
        twin.publish_a_job()
    yield twin.publish_a_job


@fault
def no_descriptors(twin):
    main = twin.minion.main()
    soft, hard = main.rlimit(psutil.RLIMIT_NOFILE)
    main.rlimit(psutil.RLIMIT_NOFILE, (3, hard))
    yield
    with contextlib.suppress(psutil.NoSuchProcess):
        main.rlimit(psutil.RLIMIT_NOFILE, (soft, hard))


@fault
def link_slow(twin):
    for relay in twin.relays:
        relay.delay = 0.4
    yield
    for relay in twin.relays:
        relay.delay = 0


@fault
def link_cut(twin):
    for relay in twin.relays:
        relay.cut()
    yield
    for relay in twin.relays:
        relay.is_cut = False


@fault
def master_killed(twin):
    twin.master.stop()
    yield
    twin.master.start()
