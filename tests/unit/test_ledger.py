import json
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from saltext_lifecycle import store
from saltext_lifecycle.identity import ledger as module
from saltext_lifecycle.identity.ledger import Ledger, Purge, Repair

RELEASED = Path(__file__).with_name("fixtures") / "ledger-1.json"
GRACE = 3

# An id, its key or None, and whether its old data is then purged.
steps = st.lists(
    st.tuples(st.sampled_from("ab"), st.sampled_from(["k1", "k2", None]), st.booleans())
)


def test_released_format_opens_and_is_written_back_alike(tmp_path):
    ledger = store.read(RELEASED, Ledger)
    assert ledger.unfinished == {"web2": Purge("key changed", "dd", "bb")}
    assert ledger.repairs == {"web1": Repair(1700000000.5, 2, 1700000003.0)}
    store.write(tmp_path / "copy", ledger)
    written = json.loads((tmp_path / "copy").read_text())
    assert json.loads(RELEASED.read_text()).items() <= written.items()


@given(steps)
def test_settled_id_holds_only_its_own_data_or_is_owed_a_repair(steps):
    ledger, written_by, wiped = Ledger(), {}, set()
    for now, (name, key, is_purged) in enumerate(steps):
        if key and ledger.keys.get(name) != key:
            ledger.saw_key(name, key, now, GRACE)
        elif not key and name in ledger.keys:
            ledger.saw_no_key(name, now)
        if is_purged and name in ledger.departed:
            ledger.owe(name, "test", key or "")
            ledger.finish(name, now)
            written_by.pop(name, None)
            wiped.add(name)
        if key and ledger.is_settled(name, key):
            assert written_by.setdefault(name, key) == key
            if name in wiped:
                assert ledger.repairs.pop(name)
                wiped.remove(name)
        assert store.build(Ledger, json.loads(json.dumps(ledger, default=vars))) == ledger


@given(st.lists(st.sampled_from(["other", "third", None]), min_size=1))
def test_a_key_that_returns_in_time_leaves_no_trace_but_the_time_of_the_change(keys):
    ledger = Ledger(keys={"a": "k"})
    for key in keys:
        if key and ledger.keys.get("a") != key:
            ledger.saw_key("a", key, 1, GRACE)
        elif not key and "a" in ledger.keys:
            ledger.saw_no_key("a", 1)
        assert (ledger.owner("a"), ledger.may_return("a", 2, GRACE)) == ("k", True)
    ledger.saw_key("a", "k", 2, GRACE)
    assert ledger == Ledger(keys={"a": "k"}, changed_at=1)


def test_memory_of_purges_is_bounded():
    ledger = Ledger(purged_at={str(n): n for n in range(module.REMEMBER_IDS + 5)})
    ledger.forget_old_entries(module.REMEMBER_IDS)
    assert len(ledger.purged_at) == module.REMEMBER_IDS
    ledger.forget_old_entries(module.REMEMBER_IDS + 5 + module.REMEMBER_SECONDS)
    assert not ledger.purged_at
