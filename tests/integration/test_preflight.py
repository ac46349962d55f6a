"""A restart that would strand the minion is refused while the old one still runs."""

import shutil

import pytest
import salt.config

from lab import work
from lab.daemon import write
from lab.installs import Installation
from lab.minion import Minion
from lab.ports import free_port
from lab.waiting import until
from saltext_lifecycle.stock import instance, key_files, signin
from tests.integration import support
from tests.integration.support import assert_stays


@pytest.fixture(scope="module")
def shared_minion(lab_root, master, worker_id):
    minion = Minion(lab_root / f"preflight-{worker_id}", master, auth_timeout=1).start()
    yield minion
    minion.stop()


@pytest.fixture
def minion(shared_minion):
    old = shared_minion.main()
    yield shared_minion
    (shared_minion.conf_dir / "minion.d/site.conf").unlink(missing_ok=True)
    assert shared_minion.main() == old


def refusal(minion):
    returned = minion.master.job(minion, "minion_lifecycle.restart")
    assert returned["retcode"] != 0, returned["return"]
    assert "The running minion was left alone" in returned["return"]
    return returned["return"]


STRANDING = {
    "unclosed": ("grains: {password: hunter2, roles: [web}", "line 2: "),
    "tab": ("grains:\n\trole: web", "line 3: "),
    "twice": ("master_tries: 1\nmaster_tries: 2", "line 2 to 3: found conflicting"),
    "tag": ("db.password: !hunter2", "line 2: a value starts with a character such as !"),
    "alias": ("db.password: *hunter2", "line 2: a value starts with a character such as !"),
    "typed": ("db.password: !!int hunter2", "a value cannot be read"),
    "blank-master": ("master: ''", "line 2: master '': this is not an address"),
    "no-space": ("master:salt", "line 1: the file must hold"),
    "includes-itself": ("include: site.conf", "leads back to itself"),
    "user": ("user: nobody-by-this-name", "line 2: "),
    "transport": ("transport: zmq", "line 2: transport: it must be one of"),
    "master-type": ("master_type: fallover", "line 2: master_type: it must be one of"),
    "hash": ("hash_type: sha265", "line 2: hash_type"),
    "algorithm": ("signing_algorithm: PKCS1", "line 2: Salt cannot use signing_algorithm"),
    "log-file": ("log_file: pid/log", "line 2: Salt cannot use log_file"),
    "cachedir": ("cachedir: pid/cache", "line 2: cachedir"),
    "sock-dir": (f"cachedir: {'c' * 100}\nsock_dir: {'s' * 100}", "line 3: sock_dir"),
    "quoted-number": ("ping_interval: '60'", "line 2: ping_interval: it must be a number"),
    "word-for-number": ("loop_interval: fast", "line 2: loop_interval"),
    "empty-master": ("master:", "line 2: master: it has no value"),
    "schedule-list": ("schedule: [web]", "line 2: "),
    "no-address": ("master: '127.0.0.1:port'", "line 2: master 127.0.0.1:port"),
    "wrong-port": ("master_port: {port}", "line 2: master 127.0.0.1: "),
    "wrong-publish-port": ("publish_port: {port}", "line 2: master 127.0.0.1: its publish port"),
    "wrong-transport": ("transport: tcp", "line 2: master 127.0.0.1: it does not answer"),
    "finger": ("master_finger: 'aa:bb'", "line 2: master 127.0.0.1: its key does not match"),
    "no-key": ("pki_dir: elsewhere", "minion.pem is missing"),
    "masterless": ("file_client: local", "line 2: with this file_client"),
    "our-setting": ("minion_lifecycle: {drain_timout: 5}", "Did you mean drain_timeout?"),
    "our-value": ("minion_lifecycle: {stop_timeout: soon}", "stop_timeout must be a number"),
}


@pytest.mark.parametrize(("config", "cause"), STRANDING.values(), ids=STRANDING)
@pytest.mark.every_salt
def test_a_stranding_config_is_refused_with_its_place(minion, config, cause):
    if "signing_algorithm" in config and "signing_algorithm" not in salt.config.VALID_OPTS:
        pytest.skip("this Salt has no such setting")
    path = minion.configure(f"# site\n{config.replace('{port}', str(free_port()))}\n")
    message = refusal(minion)
    assert str(path) in message
    assert cause in message
    assert "hunter2" not in message
    assert "Reinstall" not in message
    assert "hunter2" not in repr([work.outcomes(minion), support.as_written(minion)])


AS_PEOPLE_SAVE_IT = {
    "crlf": b"grains:\r\n  role: web\r\n",
    "bom": b"\xef\xbb\xbfgrains:\n  role: web\n",
    "empty": b"",
    "comments": b"# nothing yet\n",
    "quoted": b"acceptance_wait_time: '60'\nminion_lifecycle: {drain_timeout: '60'}\n",
    "yes": b"grains_cache: yes\n",
    "empty-grains": b"grains:\n",
    "empty-sections": b"beacons:\nengines:\nminion_lifecycle:\n",
    "utf-16": "grains: {role: web}\n".encode("utf-16"),
    "latin-1": "# Zürich\n".encode("latin-1"),
    "quoted-and-fatal": b"master_tries: '5'\nrecon_max: '5000'\n",
}


@pytest.mark.parametrize("content", AS_PEOPLE_SAVE_IT.values(), ids=AS_PEOPLE_SAVE_IT)
def test_the_verdict_is_the_real_daemon_s(master, minion, make_minion, content):
    real = make_minion()
    for each in (minion, real):
        each.configure("").write_bytes(content)
    real.launch()

    passes = master.call(minion, "minion_lifecycle.preflight")["result"]

    def has_started():
        return bool(master.seen(f"salt/minion/{real.id}/start"))

    until(
        lambda: has_started() or real.process.poll() or "Unexpected error" in real.log(),
        "a verdict",
    )
    assert passes == has_started()


def test_another_machine_s_key_is_refused(make_minion):
    minion, other = make_minion().start(), make_minion().start()
    for name in ("minion.pem", "minion.pub"):
        shutil.copyfile(other.pki_dir / name, minion.pki_dir / name)
    result = minion.local("minion_lifecycle.preflight")
    assert "holds another for this id" in result["problems"][0]


def test_half_a_key_pair_is_refused(make_minion):
    minion, other = make_minion().start(), make_minion().start()
    shutil.copyfile(other.pki_dir / "minion.pem", minion.pki_dir / "minion.pem")
    assert minion.local("minion_lifecycle.preflight")["result"] is False


def test_a_broken_installation_is_refused(make_minion, tmp_path):
    installation = Installation(tmp_path / "salt").add_extension()
    minion = make_minion(bin_dir=installation.bin).start()
    (installation.site / "jinja2").unlink()
    assert "No module named 'jinja2'" in refusal(minion)


def test_files_that_change_during_the_drain_are_checked_again(make_minion):
    minion = make_minion().start()
    old, chore = minion.main(), work.Chore(minion).publish()
    restart_id = work.ask_for_restart(minion)
    path = minion.configure("grains: [unclosed\n")
    chore.finish()

    outcome = work.outcome(minion, restart_id)

    assert outcome["tag"].endswith("/refused")
    assert str(path) in outcome["message"]
    assert_stays(minion, old)


def test_a_master_that_is_down_for_the_old_config_too_is_no_reason(make_master, make_minion):
    master = make_master().start()
    minion = make_minion(to=master).start()
    old = minion.main()
    master.stop()
    minion.configure({"master_port": free_port()})
    answer = minion.local("minion_lifecycle.restart")
    assert "will have to wait for master" in answer["warnings"][0]

    last = until(lambda: support.journal(minion).last, "the restart to end", 90)

    assert (last.state, last.message) == ("done", "The new minion runs, and waits for its master.")
    assert minion.main() not in (None, old)


def test_a_new_master_may_leave_the_key_pending(master, make_master, make_minion):
    new_master = make_master(auto_accept=False).start()
    minion = make_minion().start()
    minion.configure({"master_port": new_master.config["ret_port"]})
    assert "not the one that this minion trusts" in refusal(minion)
    (minion.pki_dir / "minion_master.pub").unlink()

    restart_id = minion.local("minion_lifecycle.restart")["restart_id"]
    until(lambda: support.journal(minion).get(restart_id).is_over, "the restart to end", 90)
    new_master.accept(minion)

    minion.master = new_master
    assert work.outcome(minion, restart_id)["state"] == "done"


@pytest.mark.every_salt
def test_a_check_makes_no_key_when_the_old_one_vanishes_under_it(minion, tmp_path, monkeypatch):
    pki_dir = shutil.copytree(minion.pki_dir, tmp_path / "pki")
    connection = instance.published(minion.records()).profile.connection
    opts = signin.minimal_opts({**connection, "pki_dir": str(pki_dir)})
    monkeypatch.setattr(key_files, "fault", lambda _: (pki_dir / "minion.pem").unlink())

    answer = signin.ask(opts, "127.0.0.1")

    assert not (pki_dir / "minion.pem").exists()
    assert answer.state == "local_key_changed"


@pytest.mark.every_salt
def test_a_check_never_saves_a_master_key(minion):
    trusted = minion.pki_dir / "minion_master.pub"
    saved = trusted.read_bytes()
    trusted.unlink()
    try:
        result = minion.local("minion_lifecycle.preflight")
        assert result["masters"] == {"127.0.0.1": "healthy"}
        assert not trusted.exists()
    finally:
        write(trusted, saved.decode())
