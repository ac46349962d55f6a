"""What Salt's loader sees."""

import inspect

import pytest
import salt.payload
from salt.exceptions import CommandExecutionError

pytestmark = pytest.mark.every_salt


def test_every_function_has_an_example_and_a_signature_that_serialises(loaders):
    docs = loaders.modules.sys.doc("minion_lifecycle")
    signatures = loaders.modules.sys.argspec("minion_lifecycle")

    assert "minion_lifecycle.restart" in docs
    for name, doc in docs.items():
        assert name in doc.partition("CLI Example:")[2]
        for argument in signatures[name]["args"] or []:
            assert argument in inspect.cleandoc(doc).splitlines()
    assert salt.payload.loads(salt.payload.dumps(signatures)).keys() == docs.keys()


def test_our_errors_reach_salt_as_plain_messages(loaders):
    with pytest.raises(CommandExecutionError, match=r"^duration must be at most 30 days"):
        loaders.modules.minion_lifecycle.hold("90d")
