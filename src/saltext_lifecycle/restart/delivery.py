"""Seeing that the master has each return that a job hands to the main process during a restart.

3007.16 never acknowledges one, so each of its jobs lingers for 30 s after the master has it. And
every release drops one that comes while the minion redials, though the job goes on waiting. On
3006.9 and 3007.1 a job does not wait at all, so nothing but this knows that its return is unsent.
"""

import contextlib
import time

from saltext_lifecycle.stock import line
from saltext_lifecycle.stock.bus import RelayedReturns
from saltext_lifecycle.stock.instance import Instance

# A minion that acknowledges a return at all does so as soon as the master has answered.
ACKNOWLEDGE_WITHIN = 0.05
_ASK_AGAIN_AFTER = 0.5


class Delivery:
    def __init__(self, minion: Instance) -> None:
        self._minion = minion
        self._returns: RelayedReturns | None = None
        # The connection to each master, as last known, and the one that each return was given to.
        self._connections: dict[str, int] = {}
        self._given_to: dict[str, int | None] = {}
        self._flush: tuple[line.Question, set[str]] | None = None
        self._flush_at = 0.0
        with contextlib.suppress(OSError, line.NoAnswer):
            self._returns = RelayedReturns(minion.profile.bus)
            self._connections = line.Question(minion, "connections").answer(_ASK_AGAIN_AFTER)

    @property
    def is_owed(self) -> bool:
        return bool(self._given_to)

    def tend(self) -> None:
        if not self._returns:
            return
        waiting = self._returns.unacknowledged()
        self._given_to = {
            request: self._given_to.get(request, self._connections.get(master))
            for request, master in waiting.items()
        }
        with contextlib.suppress(line.NoAnswer, OSError):
            if not waiting:
                self._flush_at = time.monotonic() + ACKNOWLEDGE_WITHIN
            elif not self._flush:
                if time.monotonic() > self._flush_at:
                    self._flush = line.Question(self._minion, "flush"), set(waiting)
            elif self._flush[0].is_answered():
                (question, covered), self._flush = self._flush, None
                self._settle(self._returns, covered, question.answer(0))

    def _settle(self, returns: RelayedReturns, covered: set[str], flushed: dict[str, int]) -> None:
        self._connections |= flushed
        for request, master in returns.unacknowledged().items():
            if request not in covered:
                continue
            if master not in flushed:
                self._given_to[request] = None  # Salt may give up on it before the link is back.
                self._flush_at = time.monotonic() + _ASK_AGAIN_AFTER
            elif self._given_to.pop(request, None) == flushed[master]:
                returns.acknowledge(request)
            else:
                returns.hand_over_again(request)
                self._given_to[request] = flushed[master]
                self._flush_at = time.monotonic() + ACKNOWLEDGE_WITHIN
