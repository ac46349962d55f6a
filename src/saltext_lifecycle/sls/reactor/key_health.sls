#!py
"""Reconcile the master's keys when a minion reports its key health.

Nothing from the event reaches the runner: an event does not prove who sent it.
"""

from saltext_lifecycle.identity import hints


def run():
    if not hints.deserves_reconcile(__opts__, tag, data):
        return {}
    arguments = [{"timeout": 15}, {"grace": True}]
    return {"reconcile": {"runner.minion_lifecycle.reconcile": [{"args": arguments}]}}
