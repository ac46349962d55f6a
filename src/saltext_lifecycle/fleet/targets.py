"""Which minions a target means, and asking them all one question."""

import dataclasses
import re
from collections.abc import Collection, Mapping
from typing import Any

from saltext_lifecycle import settings
from saltext_lifecycle.errors import BadInput
from saltext_lifecycle.stock.fleet_client import Call, Client, Return

# The master can match these by itself. The others depend on what only a minion knows for sure.
_BY_ID = ("glob", "pcre", "list")
_BY_DATA = ("grain", "grain_pcre", "pillar", "pillar_pcre", "pillar_exact", "ipcidr")
TYPES = (*_BY_ID, *_BY_DATA, "compound", "nodegroup", "range")

# A drain does not wait for this function, as it would for 30 s for a test.ping on 3007.
_FIND_JOB = "saltutil.find_job"
ROLL_CALL = Call(_FIND_JOB, ("0",))
# A minion's status gives up on its preflight after 180 s, so a job that takes longer has hung.
_LONGEST_JOB = 200.0
# Minions that hear one publish answer this close together.
_STRAGGLE = 1.0
_TICK = 0.02


@dataclasses.dataclass(frozen=True)
class Target:
    expression: str | list[str]
    kind: str

    @classmethod
    def parse(cls, opts: Mapping[str, Any], target: Any, tgt_type: Any) -> "Target":
        kind = settings.one_of(*TYPES)("tgt_type", tgt_type)
        if target is None or target in ("", []):
            raise BadInput("Name a target, such as 'web*'.")
        if kind == "list":
            ids = target if isinstance(target, list | tuple) else str(target).split(",")
            return cls(sorted({str(each) for each in ids if each != ""}), kind)
        if not isinstance(target, str):
            raise BadInput(f"A {kind} target must be text. Put it in quotes, or use tgt_type=list.")
        if kind == "nodegroup":
            settings.reject_unknown("nodegroup", [target], opts.get("nodegroups") or {})
        if kind == "pcre":
            try:
                re.compile(target)
            except re.error as error:
                raise BadInput(f"The target is not a regular expression: {error}.") from None
        return cls(target, kind)

    def resolve(self, client: Client, opts: Mapping[str, Any], patience: float) -> list[str]:
        """The ids, in order. Minions that should match but are silent are among them."""
        ids = client.expected(self.expression, self.kind)
        if self.kind == "list" and (unknown := set(self.expression) - ids):
            raise BadInput(f"No accepted key for {some(sorted(unknown))}.")
        if ids and self.kind not in _BY_ID:
            matching, silent = self._call_the_roll(client, ids, patience)
            # With no cache the master expects every minion, so silence says nothing of a match.
            ids = matching | silent if opts["minion_data_cache"] else matching
        if not ids:
            raise BadInput(f"No minion matches the {self.kind} target {self.expression!r:.100}.")
        return sorted(ids)

    def _call_the_roll(
        self, client: Client, expected: set[str], patience: float
    ) -> tuple[set[str], set[str]]:
        """Who says that it matches, and who is silent even when called by its id."""
        matching = Answers(client, client.publish(self.expression, [ROLL_CALL], self.kind))
        matching.collect(expected, _STRAGGLE)
        silent = expected - matching.values.keys()
        if silent:
            present = Answers(client, client.publish(sorted(silent), [ROLL_CALL]), also=matching)
            present.collect(silent, patience)
            silent -= present.values.keys()
            matching.collect(expected, _STRAGGLE)
        return set(matching.values), silent


class Answers:
    """The returns of one job. Two that are joined by `also` each take in the other's returns."""

    def __init__(self, client: Client, jid: str, also: "Answers | None" = None) -> None:
        self._client = client
        self.values: dict[str, dict[str, Any]] = {}
        self._by_jid: dict[str, dict[str, dict[str, Any]]] = also._by_jid if also else {}
        self._by_jid[jid] = self.values

    def collect(self, ids: Collection[str], quiet: float) -> None:
        """Listen until all have answered or none has for a time, as a big fleet answers slowly."""
        missing = set(ids) - self.values.keys()
        last = self._client.now()
        while missing and self._client.now() - last < quiet:
            for message in self._client.receive(_TICK):
                if isinstance(message, Return) and message.jid in self._by_jid:
                    self._by_jid[message.jid][message.minion] = message.values
                    if message.minion in missing and message.minion in self.values:
                        missing.remove(message.minion)
                        last = self._client.now()


def ask_all(client: Client, ids: list[str], call: Call, patience: float) -> dict[str, Any]:
    """What each minion returns. Like `salt`, it waits for those that still run the job."""
    jid, deadline = client.publish(ids, [call]), client.now() + _LONGEST_JOB
    answers, awaited = Answers(client, jid), set(ids)
    while awaited and client.now() < deadline:
        answers.collect(awaited, patience / 3)
        if awaited := awaited - answers.values.keys():
            find_job = Call(_FIND_JOB, (jid,))
            found = Answers(client, client.publish(sorted(awaited), [find_job]), also=answers)
            answers.collect(awaited, patience * 2 / 3)
            awaited = {each for each, values in found.values.items() if _runs_the_job(values)}
    return {minion: values[call.function] for minion, values in answers.values.items()}


def _runs_the_job(values: dict[str, Any]) -> bool:
    """`find_job` returns the job's data or an empty mapping. Text is an error."""
    return isinstance(job := values.get(_FIND_JOB), dict) and bool(job)


def some(ids: list[str], limit: int = 5) -> str:
    more = f" and {len(ids) - limit} more" if len(ids) > limit else ""
    return ", ".join(ids[:limit]) + more
