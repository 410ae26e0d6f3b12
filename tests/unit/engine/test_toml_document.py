"""The node's TOML parser, against Python's own."""

import tomllib

import pytest
import tomlkit
from ansible_collections.accel.fleet.plugins.module_utils._engine.undo.toml_document import TomlDocument
from hypothesis import given, settings
from hypothesis import strategies as st

KEYS = st.text("ab.#=' \"é", max_size=3)
VALUES = st.recursive(
    st.booleans() | st.integers() | st.dates() | st.text("a\\\"'#[]\n\té", max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
VALID = [
    'a = """\nx \\\n   y"""""\n[b] # [c]\n',
    "a = '''\n[not.a.table]\n'''\n",
    "a = [\n  1, # ]\n  [2],\n]  # end\r\nb.c = 1979-05-27 07:32:00Z\r\n[b.d]",
    "[[a]]\nx = 1\n[a.b]\n[[a]]\nx = 2\n[a.b]\n",
    '[ a . "b.c" ]\n[a]\nd = { e.f = "\\u00e9", g = {} }\n',
]
INVALID = [
    *("a = 1\na = 2", "[a]\n[a]", "a.b = 1\n[a]", "a = {}\n[a.b]", "[[a]]\n[a]", "[a]\n[[a]]", "a = {b = 1, b = 2}"),
    *("[a", "a", "a =", "a = True", 'a = "b', "a = [1 2]", "a = [1", "a = 1 b", 'a = "\\q"', "a = {b = 1,}", "{{ a }}"),
]


def read_back(text):
    """The settings as Python's parser reads them, once ours has spelt every value anew."""
    document = TomlDocument(text)
    assert document.rewritten(document.data) == text
    return tomllib.loads(TomlDocument("all = 0").rewritten({"all": document.data}))["all"]


def with_indexes(data):
    """The data with lists as tables by index, which is how an array of tables is kept."""
    if isinstance(data, list):
        data = {str(index): item for index, item in enumerate(data)}
    return {key: with_indexes(value) for key, value in data.items()} if isinstance(data, dict) else data


@pytest.mark.parametrize("text", VALID)
def test_valid_text_has_the_same_settings(text):
    assert with_indexes(read_back(text)) == with_indexes(tomllib.loads(text))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.dictionaries(KEYS, VALUES, max_size=4))
def test_written_data_has_the_same_settings(data):
    text = tomlkit.dumps(data)
    assert with_indexes(read_back(text)) == with_indexes(tomllib.loads(text))


@pytest.mark.parametrize("text", INVALID)
def test_invalid_text_is_refused_with_its_line(text):
    with pytest.raises(tomllib.TOMLDecodeError):
        tomllib.loads(text)
    with pytest.raises(ValueError, match=f"in line {len(text.splitlines())}, "):
        TomlDocument(text)
