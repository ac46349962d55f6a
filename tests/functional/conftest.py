import pytest
import salt._logging
import salt.config
import salt.loader
from saltfactories.utils.functional import Loaders

from lab.daemon import Daemon
from tests.functional.master_files import ALL, Site


@pytest.fixture
def minion_opts(tmp_path):
    files = Daemon("minion", tmp_path, {"id": "functional", "file_client": "local"})
    files.cache_dir.mkdir()
    return salt.config.minion_config(str(files.conf_file))


@pytest.fixture
def loaders(minion_opts):
    """Salt's real loaders, with no daemon."""
    return Loaders(minion_opts)


@pytest.fixture
def make_site(tmp_path_factory):
    # It holds each purge's warning until exit, when pytest has closed the stream.
    salt._logging.shutdown_temp_handler()

    def make(*ids, **config):
        site = Site(tmp_path_factory.mktemp("m"), **config)
        site.runners = salt.loader.runner(site.opts)
        site.add(*ids)
        assert site.run("reconcile") == {"keys": len(ids), "adopted": len(ids), "purged": {}}
        assert all(site.count(name) == ALL for name in ids)
        return site

    return make
