"""What a minion starts with, noted before Salt or anybody else changes it."""

import os
from typing import Any

from saltext_lifecycle import system
from saltext_lifecycle.processes import ProcessId
from saltext_lifecycle.restart.saved_config import SavedConfig
from saltext_lifecycle.stock import connections
from saltext_lifecycle.stock.config_files import ConfigFiles


class Beginning:
    def __init__(self, opts: dict[str, Any], cwd: str, late: bool) -> None:
        self.opts = opts
        # Salt would exit at the first rejection, and so leave the masters that accept it too.
        self.outlives_a_rejection = (
            connections.has_several_masters(opts) and not opts["rejected_retry"]
        )
        self.main, self.cwd = ProcessId.current(), cwd
        self.environment, self.as_root = dict(os.environ), system.is_root()
        self.umask = os.umask(0o077)  # Setting it is the only portable way to read it.
        os.umask(self.umask)
        self.files = files = None if late else ConfigFiles(opts["conf_file"], opts["id"])
        self.config = SavedConfig.of(self.main, files.patterns, files.contents) if files else None
