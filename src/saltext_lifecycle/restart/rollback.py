"""Going back to the last working config when the new one fails."""

import contextlib
import dataclasses
import glob
import os

from saltext_lifecycle import managers, store
from saltext_lifecycle.errors import LifecycleError, StoreError
from saltext_lifecycle.managers.base import Manager, ManagerError
from saltext_lifecycle.restart import courier, saved_config, swap
from saltext_lifecycle.restart.plan import Plan
from saltext_lifecycle.restart.saved_config import SavedConfig
from saltext_lifecycle.stock import instance, line
from saltext_lifecycle.stock.instance import Instance
from saltext_lifecycle.stock.names import SALTS_OWN_CONFIG


class Rollback:
    def __init__(self, plan: Plan) -> None:
        """Made while the old minion still runs, since a bad new one might save its own config."""
        self._plan, old = plan, plan.site.minion
        self._saved: SavedConfig | None = None
        self.has_begun = False
        self.rejected = old.profile.folder / "rejected" / plan.restart_id
        if not plan.settings.rollback:
            return
        is_proven = False
        with contextlib.suppress(line.NoAnswer):
            is_proven = line.ask(old, "save_config")
        with contextlib.suppress(StoreError):
            saved = store.read(old.profile.folder / saved_config.FILE, SavedConfig)
            # A copy from before a minion that works would undo changes that were fine.
            is_its_own = saved and glob.escape(old.profile.conf_file) in saved.patterns
            if saved and is_its_own and (saved.main == old.main or not is_proven):
                saved.add_salts_own()
                self._saved = saved

    @property
    def has_copy(self) -> bool:
        return self._saved is not None

    def would_help(self, failure: Exception) -> bool:
        paths = self._saved.differences() if self._saved else []
        if all(os.path.basename(path) == SALTS_OWN_CONFIG for path in paths):
            return False
        if isinstance(failure, swap.WouldNotConnect):
            return courier.reaches_master(self._plan)
        # After an error of our own too, since no minion was seen to work.
        return not isinstance(failure, ManagerError)

    def run(self, manager: Manager) -> swap.Arrival:
        """Restore the files and start a minion on them. The caller waits for it."""
        assert self._saved
        plan, self.has_begun = self._plan, True
        bad = instance.find(plan.next_profile)
        try:
            self._saved.restore(self.rejected)
        except OSError as error:
            raise LifecycleError(f"Cannot put the old config back: {error}.") from error
        plan.look_again()
        if not bad or not bad.main.alive():
            manager.start()
            return swap.Arrival(manager, plan)
        site = dataclasses.replace(plan.site, minion=_with_command(bad, plan.site.minion))
        manager = managers.detect(site, plan.settings.manager)
        with contextlib.suppress(LifecycleError):
            manager.prepare()
        swap.stop(manager, plan.restart_id, plan.settings.stop_timeout)
        return swap.Arrival(manager, plan)


def _with_command(found: Instance, old: Instance) -> Instance:
    """A minion without the hook cannot say how it was started, but we started it."""
    if found.command:
        return found
    return dataclasses.replace(old, main=found.main, profile=found.profile, hook="")
