"""A master's request handlers on a folder of their own, with no daemon and no network."""

import asyncio
import getpass
import inspect
import json
from pathlib import Path
from typing import Any

import salt.config
import salt.master

from saltext_lifecycle.stock import cache_drivers
from saltext_lifecycle.stock.keystore import FOLDERS


class ScratchMaster:
    """It caches pillars behind our cache driver. A minion's pillar repeats its grain `secret`."""

    def __init__(self, root: Path, driver_folder: Path) -> None:
        self.cachedir, self._keys = root / "cache", root / "pki" / FOLDERS["accepted"]
        for folder in (self.cachedir / "pillar_cache", self._keys, root / "pillar"):
            folder.mkdir(parents=True)
        (root / "pillar/top.sls").write_text("base: {'*': [secret]}")
        (root / "pillar/secret.sls").write_text("secret: {{ grains.secret }}")
        config = {
            "root_dir": str(root),
            "cachedir": "cache",
            "pki_dir": "pki",
            "sock_dir": "s",
            "id": "scratch",
            "user": getpass.getuser(),
            "disable_grains": ["core", "disks"],
            "file_roots": {"base": []},
            "pillar_roots": {"base": [str(root / "pillar")]},
            "pillar_cache": True,
            "minion_data_cache_events": False,
        }
        (root / "master").write_text(json.dumps(config))
        opts = salt.config.master_config(str(root / "master"))
        cache_drivers.install_guard(opts, driver_folder)
        self._handlers = salt.master.AESFuncs(opts)

    def accept(self, minion_id: str, pem: str) -> None:
        (self._keys / minion_id).write_text(pem)

    def pillar(self, minion_id: str, secret: str) -> Any:
        load = {"id": minion_id, "grains": {"secret": secret}, "saltenv": "base"}
        answer = self._handlers._pillar(load)
        return asyncio.run(answer) if inspect.iscoroutine(answer) else answer

    def send_mine(self, minion_id: str, data: dict[str, str]) -> None:
        self._handlers.masterapi._mine({"id": minion_id, "data": data}, skip_verify=True)
