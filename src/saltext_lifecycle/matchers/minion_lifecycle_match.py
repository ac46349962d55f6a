"""Notes the master engine's pulse. It matches no minion, so a pulse starts no job."""

from typing import Any

from saltext_lifecycle.hook import hearing


def match(tgt: Any, opts: Any = None, minion_id: Any = None) -> bool:
    hearing.note_pulse(tgt)
    return False
