"""The releases under test have all that the extension needs."""

import pytest
import salt.version

from saltext_lifecycle.identity import salt_check
from saltext_lifecycle.stock import compatibility, internals

pytestmark = pytest.mark.every_salt


def test_this_salt_has_each_internal():
    is_old = salt.version.__version__ in ("3006.9", "3007.1")
    assert compatibility.lost() == ((internals.JOB_QUEUE,) if is_old else ())


def test_a_reused_id_leaves_nothing_behind_on_this_salt(tmp_path):
    assert salt_check._try_reusing_an_id(tmp_path) == []
    assert not list(tmp_path.iterdir())
