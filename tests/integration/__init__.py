import pytest

pytest.register_assert_rewrite(
    "tests.integration.rebuilding", "tests.integration.support", "tests.integration.watching"
)
