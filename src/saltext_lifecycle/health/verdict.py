"""What to make of what the watchdog sees: a pure function, `judge`.

Time is the sum of what each look says has elapsed, so neither a suspend nor a clock step moves it.
"""

import copy
import dataclasses
from dataclasses import field
from typing import Literal

# A loop that has not turned for this many checks is frozen.
FROZEN_CHECKS = 3
# Time counts this much less while the minion has a reason to be slow.
LENIENCY = 10
# In checks: between asks for a restart, after the first restart, and the most that this doubles to.
RETRY_CHECKS, BACKOFF_CHECKS, LONGEST_BACKOFF_CHECKS = 5, 10, 360
LONGEST_LISTEN_GAP_CHECKS = 60
# Seconds for Salt to begin a reconnect, which may drop the requests that are on their way.
RECONNECT_BEGINS_WITHIN = 2.0


@dataclasses.dataclass(frozen=True)
class Policy:
    check_interval: float
    key_interval: float
    reconnect_time: float  # The longest that Salt takes to restore a dropped connection.
    observe_only: bool = False
    rejected_retry: bool = False
    one_at_a_time: bool = False  # Failover: a master that is not in use is on standby.
    # Off on a Salt that lacks what these rest on.
    finds_freezes: bool = True
    finds_deafness: bool = True


@dataclasses.dataclass(frozen=True)
class Look:
    elapsed: float
    loop: Literal["turning", "busy", "stuck", "exiting", "unknown"]
    attached: dict[str, bool]  # Each master, and whether the minion has tuned in to it.
    pulses: dict[str, float]  # The masters heard since the last look, with their pulse's interval.
    named_by: list[str] = field(default_factory=list)  # Whose pulse says that our key was revoked.
    read_from: list[str] = field(default_factory=list)  # Any publish, since the last look.
    signing_in: list[str] = field(default_factory=list)  # Salt itself is trying to.
    rejected_by: list[str] = field(default_factory=list)  # In answer to Salt's own sign-in.
    job_heard: bool = False
    is_full: bool = False  # At process_count_max, where Salt may leave publishes unread.
    hook_is_silent: bool = False
    stopping: bool = False
    own_key_changed: bool = False
    recoveries: int = 0  # Restarts that the watchdog caused in the last day.
    since_recovery: float = 0.0
    luck: float = 0.5  # From 0 to 1, for jitter.


@dataclasses.dataclass(frozen=True)
class Asked:
    master: str
    key: str  # A health state, or `reachable` for the answer to a ping.


@dataclasses.dataclass(frozen=True)
class Witnessed:
    """Whether a second subscriber saw a publish that the minion must notice too."""

    master: str
    saw_a_publish: bool


@dataclasses.dataclass(frozen=True)
class Action:
    kind: Literal["ask", "listen", "reconnect", "exit", "restart"]
    master: str = ""
    finding: str = ""
    seconds: float = 0.0  # How long to listen, or the splay of a restart.
    signs_in: bool = False  # Otherwise the master is only pinged.


@dataclasses.dataclass
class View:
    """What is known of one master."""

    ask_at: float
    pulse_interval: float
    key: str = "unknown"
    is_reachable: bool | None = None
    # After an outage the master may have other keys, and must be sent nothing until it shows life.
    takes_events: bool = False
    events_at: float = 0.0
    attached: bool = False
    is_signed_in: bool = False
    named_at: float | None = None
    was_asked_since_named: bool = False
    asked_at: float = 0.0
    changed_at: float = 0.0
    heard_at: float | None = None
    read_at: float = 0.0
    listened_at: float = 0.0
    misses: int = 0
    missed_at: float = 0.0
    ask_gap: float = 0.0
    listen_at: float = 0.0
    listen_gap: float = 0.0
    probing: bool = False
    # The minion got through to the master during the probe, whose answer may be older than that.
    is_probe_outdated: bool = False


@dataclasses.dataclass
class Memory:
    clock: float = 0.0
    stalled: float = 0.0
    restart_at: float = 0.0
    look: Look = field(default_factory=lambda: Look(0, "busy", {}, {}))
    masters: dict[str, View] = field(default_factory=dict)


Observation = Look | Asked | Witnessed


def judge(policy: Policy, memory: Memory, seen: Observation) -> tuple[Memory, list[Action]]:
    judgement = _Judgement(policy, copy.deepcopy(memory))
    if isinstance(seen, Look):
        actions = judgement.look(seen)
    elif seen.master not in memory.masters:
        actions = []
    elif isinstance(seen, Asked):
        actions = judgement.asked(seen)
    else:
        actions = judgement.witnessed(seen)
    look = judgement.memory.look
    if policy.observe_only or look.stopping or look.own_key_changed or look.loop == "exiting":
        actions = [action for action in actions if action.kind in ("ask", "listen")]
    return judgement.memory, actions


def is_frozen(policy: Policy, memory: Memory) -> bool:
    return policy.finds_freezes and memory.stalled >= FROZEN_CHECKS * policy.check_interval


def state_of(policy: Policy, memory: Memory, master: str) -> str:
    view = memory.masters.get(master)
    if memory.look.own_key_changed:
        return "local_key_changed"
    if is_frozen(policy, memory):
        return "frozen"
    if not view:
        return "healthy"  # Masterless.
    if view.is_reachable is False:
        return "unreachable"
    if view.key in ("healthy", "unknown") and _on_standby(policy, memory, view):
        return "standby"
    if view.key != "healthy":
        return view.key
    if view.misses:
        return "deaf"
    return "healthy" if view.attached else "unknown"


def takes_events(memory: Memory, master: str) -> bool:
    """An event is a request. One that a master refuses makes Salt sign in again."""
    view = memory.masters[master]
    is_known = view.is_signed_in and view.key == "healthy" and view.takes_events
    return is_known and memory.clock >= view.events_at


def is_hearing_proven(memory: Memory, master: str) -> bool:
    view = memory.masters.get(master)
    if not view or view.heard_at is None or view.misses:
        return False
    return memory.clock - view.heard_at < FROZEN_CHECKS * view.pulse_interval


def _on_standby(policy: Policy, memory: Memory, view: View) -> bool:
    in_use = any(each.attached for each in memory.masters.values())
    return policy.one_at_a_time and in_use and not view.attached


class _Judgement:
    def __init__(self, policy: Policy, memory: Memory) -> None:
        self.policy, self.memory = policy, memory
        self.interval = policy.check_interval

    def look(self, look: Look) -> list[Action]:
        memory, before = self.memory, self.memory.look
        memory.clock += look.elapsed
        memory.look = look
        was_stalled = memory.stalled
        self._count_stall(look)
        # Whether the masters answer decides what a stall means, and why the minion is exiting.
        ask_now = was_stalled < (FROZEN_CHECKS - 1) * self.interval <= memory.stalled
        ask_now |= look.loop == "exiting" != before.loop
        actions = []
        for master, attached in look.attached.items():
            first_ask = memory.clock + self.interval / 6
            view = memory.masters.setdefault(master, View(first_ask, self.interval))
            self._update(master, view, attached)
            if ask_now:
                view.ask_at = memory.clock
            actions += self._probe(master, view)
        if is_frozen(self.policy, memory) and self._a_master_answers():
            actions += self._restart("frozen", "", self.interval / 12)
        return actions

    def _a_master_answers(self) -> bool:
        views = self.memory.masters.values()
        willing = ("healthy", "pending", "unknown")
        return not views or any(view.is_reachable and view.key in willing for view in views)

    def _count_stall(self, look: Look) -> None:
        if look.loop in ("turning", "exiting", "unknown") or look.stopping:
            self.memory.stalled = 0
        elif look.loop == "stuck":
            self.memory.stalled += look.elapsed
        elif self._a_master_answers():
            self.memory.stalled += look.elapsed / LENIENCY

    def _update(self, master: str, view: View, attached: bool) -> None:
        look, clock = self.memory.look, self.memory.clock
        pulse, is_signed_in = look.pulses.get(master), attached and master not in look.signing_in
        has_signed_in = is_signed_in and not view.is_signed_in
        if has_signed_in:
            self._note_answer(view, "healthy")
        elif view.is_signed_in and not is_signed_in:
            view.ask_at = min(view.ask_at, clock + self.interval / 6)
        view.attached, view.is_signed_in = attached, is_signed_in
        if master in look.named_by:
            view.named_at = clock
            is_due = clock - view.asked_at >= self.policy.key_interval
            if is_due or not view.was_asked_since_named or view.key != "healthy":
                view.ask_at = clock
        only_source = attached and sum(look.attached.values()) == 1
        is_heard = bool(pulse or (look.job_heard and only_source))
        if view.probing and (has_signed_in or (is_heard and not view.is_reachable)):
            view.is_probe_outdated = True
        if is_heard:
            view.heard_at, view.is_reachable, view.takes_events = clock, True, True
        view.pulse_interval = pulse or view.pulse_interval
        # Late enough for the next pulse to be overdue, early enough to catch the one after.
        overdue_at = clock + view.pulse_interval * (1.2 + look.luck / 3)
        if pulse or has_signed_in:
            view.listen_at, view.listen_gap = overdue_at, 0
        if is_heard or master in look.read_from:
            view.read_at, view.misses = clock, 0
            view.listen_at = max(view.listen_at, overdue_at)

    def _note_answer(self, view: View, answer: str) -> None:
        clock, policy, before = self.memory.clock, self.policy, (view.key, view.is_reachable)
        if answer != "unknown":
            view.is_reachable = answer != "unreachable"
        if answer not in ("unknown", "unreachable", "reachable"):
            view.key, view.asked_at = answer, clock
            view.was_asked_since_named = view.named_at is not None
        if answer in ("healthy", "unreachable"):
            view.takes_events = answer == "healthy"
        if (view.key, view.is_reachable) != before:
            view.ask_gap, view.changed_at, view.misses = 0, clock, 0
        doubled = min(max(view.ask_gap * 2, self.interval), policy.key_interval)
        is_well = view.key == "healthy" and view.is_reachable
        view.ask_gap = policy.key_interval if is_well else doubled
        view.ask_at = clock + view.ask_gap * (0.75 + self.memory.look.luck / 2)

    def _should_hear(self, view: View) -> bool:
        """A minion that has not tuned in may still be waiting for a slow pillar."""
        memory, look = self.memory, self.memory.look
        if view.key != "healthy" or not view.is_reachable or not self.policy.finds_deafness:
            return False
        if look.loop != "turning" or look.hook_is_silent or look.is_full:
            return False
        if view.attached:
            return view.is_signed_in
        overdue = memory.clock - view.changed_at > FROZEN_CHECKS * LENIENCY * self.interval
        return overdue and not _on_standby(self.policy, memory, view)

    def _is_named(self, view: View) -> bool:
        since = self.memory.clock - (view.named_at or 0)
        return view.named_at is not None and since <= view.pulse_interval * 1.5

    def _may_sign_in(self, master: str, view: View) -> bool:
        """A sign-in brings back a deleted key, so it takes Salt or the master to prompt one."""
        memory = self.memory
        if memory.look.hook_is_silent:
            return False
        if _on_standby(self.policy, memory, view):
            return any(each.attached and each.key == "rejected" for each in memory.masters.values())
        return master in memory.look.signing_in or self._is_named(view)

    def _probe(self, master: str, view: View) -> list[Action]:
        look, clock = self.memory.look, self.memory.clock
        # A changed key would only be noted as denied by the master.
        if view.probing or look.own_key_changed or look.stopping:
            return []
        signs_in = self._may_sign_in(master, view)
        if self._should_hear(view) and clock >= view.listen_at:
            view.probing, view.listened_at = True, clock
            return [Action("listen", master, seconds=view.pulse_interval * 1.25, signs_in=signs_in)]
        if clock >= view.ask_at:
            view.probing = True
            return [Action("ask", master, signs_in=signs_in)]
        return []

    def asked(self, seen: Asked) -> list[Action]:
        memory, views = self.memory, self.memory.masters
        probed = views[seen.master]
        is_outdated = probed.is_probe_outdated
        probed.probing = probed.is_probe_outdated = False
        if memory.look.own_key_changed:
            return []  # The master may have been asked about a key that the minion does not use.
        if is_outdated and seen.key not in ("healthy", "reachable"):
            probed.ask_at = memory.clock
            return []
        self._note_answer(probed, seen.key)
        if self.policy.rejected_retry or seen.key != "rejected":
            return []
        standbys = [m for m, view in views.items() if _on_standby(self.policy, memory, view)]
        for master, view in views.items():
            # Our own sign-in may have met a key file that was wrong for a moment.
            is_lasting = master in memory.look.rejected_by or self._is_named(view)
            if master not in standbys and not (view.key == "rejected" and is_lasting):
                return []
        # Each verdict must be recent: a master may have taken the key back since it was asked.
        stale = [view for view in views.values() if memory.clock - view.asked_at > self.interval]
        for view in stale:
            view.ask_at = memory.clock
        is_unanimous = not stale and all(view.key == "rejected" for view in views.values())
        return [Action("exit")] if is_unanimous else []

    def witnessed(self, seen: Witnessed) -> list[Action]:
        view, clock = self.memory.masters[seen.master], self.memory.clock
        view.probing = False
        # A minion that has read anything meanwhile may be behind, but it is not deaf.
        has_read = view.read_at > view.listened_at
        if not seen.saw_a_publish or has_read or not self._should_hear(view):
            view.misses = 0
            if not has_read:
                # No pulse is no fault of the minion's, so look for one less and less often.
                longest = LONGEST_LISTEN_GAP_CHECKS * self.interval
                view.listen_gap = min(max(view.listen_gap * 2, self.policy.key_interval), longest)
                view.listen_at = max(view.listen_at, clock + view.listen_gap)
            return []
        view.misses += 1
        view.listen_at = clock + self.policy.reconnect_time * min(view.misses, LENIENCY)
        if view.misses == 1:
            view.missed_at, view.events_at = clock, clock + RECONNECT_BEGINS_WITHIN
            return [Action("reconnect", seen.master)]
        if clock - view.missed_at < self.policy.reconnect_time:
            return []
        return self._restart("deaf", seen.master, self.interval / 2)

    def _restart(self, finding: str, master: str, splay: float) -> list[Action]:
        memory, look = self.memory, self.memory.look
        checks = BACKOFF_CHECKS * 2 ** min(look.recoveries - 1, 10) if look.recoveries else 0
        backoff = min(checks, LONGEST_BACKOFF_CHECKS) * self.interval
        if memory.clock < memory.restart_at or look.since_recovery < backoff:
            return []
        memory.restart_at = memory.clock + RETRY_CHECKS * self.interval
        return [Action("restart", master, finding, splay)]
