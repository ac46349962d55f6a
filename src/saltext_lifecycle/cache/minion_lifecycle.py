"""A cache driver that purges a reused minion id before the id's data is used.

It stores nothing itself, and passes each call to the driver that the master's config names. The
engine puts it in place. Name it yourself only on a master without the engine:

.. code-block:: yaml

    cache: minion_lifecycle
    minion_lifecycle:
      cache_driver: localfs  # the default; whatever `cache` was before
"""

from typing import Any

from saltext_lifecycle.identity.guard import Guard

__opts__: dict[str, Any]

__func_alias__ = {"list_": "list"}


def init_kwargs(kwargs: dict[str, Any]) -> dict[str, Any]:
    """What Salt passes to each of the other functions."""
    return {"guard": Guard(dict(__opts__), kwargs.get("cachedir"), "driver" in kwargs)}


def store(bank: str, key: str, data: Any, guard: Guard, **options: Any) -> Any:
    """Store an entry, after any purge that its id is owed."""
    return guard.store(bank, key, data, **options)


def fetch(bank: str, key: str, guard: Guard) -> Any:
    """Fetch an entry. A pillar or a mine from under another key is withheld."""
    return guard.fetch(bank, key)


def updated(bank: str, key: str, guard: Guard) -> Any:
    """When an entry was stored."""
    return guard.cache_for(bank, key).updated(bank, key)


def flush(bank: str, key: str | None = None, *, guard: Guard) -> Any:
    """Remove an entry or a bank."""
    return guard.cache_for(bank, key).flush(bank, key)


def list_(bank: str, guard: Guard) -> Any:
    """The keys in a bank."""
    return guard.cache_for(bank).list(bank)


def contains(bank: str, key: str | None, guard: Guard) -> Any:
    """Whether an entry or a bank exists."""
    return guard.cache_for(bank, key).contains(bank, key)


def list_all(bank: str, guard: Guard, **options: Any) -> Any:
    """A bank's entries at once, where Salt and the real driver offer that."""
    return guard.cache_for(bank).list_all(bank, **options)


def clean_expired(bank: str, *args: Any, guard: Guard, **options: Any) -> Any:
    """Remove a bank's expired entries, where Salt offers that."""
    return guard.cache_for(bank).clean_expired(bank, *args, **options)
