import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from lab.installs import Installation
from lab.ports import free_port, is_listening
from lab.sandbox import why_no_systemd
from lab.waiting import until
from tests.needs import lacks

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def lab_root():
    """A short path, since a Unix socket's may not pass 107 bytes."""
    root = Path(tempfile.mkdtemp(prefix="lab"))
    root.chmod(0o755)
    yield root
    shutil.rmtree(root)


@pytest.fixture(scope="session")
def stock_bin(lab_root):
    """This Salt without the extension."""
    return Installation(lab_root / "stock").bin


@pytest.fixture
def redis():
    if not shutil.which("redis-server"):
        lacks("this needs redis-server")
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        until(lambda: is_listening(port), "redis")
        yield {"cache.redis.host": "127.0.0.1", "cache.redis.port": port}
        server.kill()


@pytest.fixture
def systemd():
    if reason := why_no_systemd():
        lacks(reason)
