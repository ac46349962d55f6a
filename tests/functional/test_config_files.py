"""We must find the files, and the values, that Salt finds."""

import pytest
import salt.config
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.daemon import write
from saltext_lifecycle.stock import startup
from saltext_lifecycle.stock.config_files import ConfigFiles

pytestmark = pytest.mark.every_salt

LAYOUTS = {
    "main only": {"minion": "x: {a: 1}"},
    "a drop-in replaces": {"minion": "x: {a: 1}", "minion.d/a.conf": "x: {b: 2}"},
    "drop-ins merge": {"minion.d/a.conf": "x: {a: 1, b: 1}", "minion.d/b.conf": "x: {b: 2}"},
    "an include replaces": {"minion": "include: e", "minion.d/a.conf": "x: [1]", "e": "x: [2]"},
    "nested include": {"minion.d/a.conf": "include: [../e]", "e": "x: deep"},
    "other default": {"minion": "default_include: d/*", "d/a": "x: 1", "minion.d/a.conf": "x: 2"},
    "as JSON": {"minion": '{"include": "e"}', "e": '{"x": 3}'},
    "old Mac line ends": {"minion": "# site\rx: 1\r"},
    "commented out": {"minion": "#x: 1\n", "minion.d/a.disabled": "x: 2"},
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_effective_value_is_salt_s(tmp_path, layout):
    for name, content in layout.items():
        write(tmp_path / name, content)
    conf_file = str(tmp_path / "minion")
    salts = salt.config.minion_config(conf_file, minion_id="any").get("x")
    assert ConfigFiles(conf_file).effective("x") == salts


@settings(max_examples=300)
@given(st.text("!*&%@`|>'\"[]{}?-:,# \\\n\t", max_size=4), st.text("!'\"]}:, \n", max_size=3))
def test_no_fault_quotes_a_value(tmp_path_factory, before, after):
    path = write(tmp_path_factory.getbasetemp() / "secret/minion", f"a: {before}hunter2{after}")
    assert "unter" not in " ".join(ConfigFiles(str(path)).faults())


def test_a_complaint_of_salt_s_is_told_without_the_values_that_it_quotes(tmp_path):
    files = ConfigFiles(
        str(write(tmp_path / "minion", {"user": "bob", "db": {"key": ["s3 cr3t"]}}))
    )
    assert startup.without_values("bob: bad 's3 cr3t'", files) == "bob: bad '...'"
