"""Small documents that would take for ever, or the whole stack, to read."""

import json

import pytest
import yaml
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._base.documents import parse
from ansible_collections.accel.fleet.plugins.plugin_utils._base.inputs import mapping
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.connection import Connection, Target


def multiplied(levels, first="[x]", form="[{}]"):
    """Each line has nine aliases of the line before."""
    lines = [f"a{n}: &a{n} " + form.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, levels)]
    return "\n".join([f"a0: &a0 {first}", *lines])


DEEP, MANY = "nested more than 100 deep", "more than 100,000 values"
REFUSED = {
    "aliases": (multiplied(7), MANY),
    "merges": (multiplied(7, "{x: y}", "{{<<: [{}]}}"), MANY),
    "long-text": (multiplied(4, "x" * 100_000), MANY),
    "itself": ("a: &a [*a]", DEEP),
    "yaml": ("a: " + "[" * 5000 + "]" * 5000, DEEP),
    "json": ('{"a":' * 5000 + "1" + "}" * 5000, DEEP),
    "json-within-the-stack": ('{"a":' * 101 + "1" + "}" * 101, DEEP),
    "by-aliases": ("\n".join(["a0: &a0 x", *(f"a{n}: &a{n} [*a{n - 1}]" for n in range(1, 200))]), DEEP),
}
cases = pytest.mark.parametrize(("text", "limit"), REFUSED.values(), ids=REFUSED)


@cases
def test_a_variables_text(text, limit):
    with pytest.raises(FleetError, match=f"gpu_operator_values .*{limit}"):
        mapping("gpu_operator_values", text)


@cases
def test_a_kubeconfig(tmp_path, text, limit):
    (tmp_path / "config").write_text(text)
    with pytest.raises(FleetError, match=f"The kubeconfig {tmp_path}/config .*{limit}"):
        Connection(Target(str(tmp_path / "config")))


@cases
def test_a_charts_document(text, limit):
    with pytest.raises(FleetError, match=limit):
        parse(text)


@pytest.mark.parametrize("case", ["aliases", "itself", "json-within-the-stack", "by-aliases"])
def test_a_variable_that_ansible_has_parsed(case):
    text, limit = REFUSED[case]
    with pytest.raises(FleetError, match=f"gpu_operator_values .*{limit}"):
        mapping("gpu_operator_values", yaml.safe_load(text))


def test_what_is_within_the_limits_is_read():
    deepest = '{"a":' * 100 + "1" + "}" * 100
    assert mapping("values", deepest) == parse(deepest) == json.loads(deepest)
    assert mapping("values", "a: &a {x: 1}\nb: {<<: *a, y: 2}") == {"a": {"x": 1}, "b": {"x": 1, "y": 2}}
    assert len(parse(json.dumps([1] * 100_001))) == 100_001
