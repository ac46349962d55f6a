import os

import pytest


def lacks(reason):
    """CI must have all that the tests need."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
