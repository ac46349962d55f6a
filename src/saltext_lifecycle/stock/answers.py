"""What a master said about this minion's key."""

import dataclasses

# States of an answer that are no health states.
INVALID = "invalid"  # The config can never work.
REACHABLE = "reachable"  # The master answers, and was not asked about the key.


@dataclasses.dataclass(frozen=True)
class Answer:
    master: str
    state: str
    detail: str
    remedy: str = ""  # Only where the cause is known.
    trusted_key: str = ""
    offered_key: str = ""
    publish_port: int = 0

    @property
    def health(self) -> str:
        return {INVALID: "unreachable", REACHABLE: "unknown"}.get(self.state, self.state)

    def __str__(self) -> str:
        return f"master {self.master}: {self.detail}"
