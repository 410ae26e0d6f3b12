import re

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError

from tests.docs.examples import check_example, check_inventory
from tests.lab import PROJECT

INVENTORIES = sorted((PROJECT / "inventories/examples").iterdir())
BLOCKS = {
    f"{page.stem}-{number}": text
    for page in [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
    for number, text in enumerate(re.findall(r"(?ms)^ *```ya?ml\n(.*?)^ *```", page.read_text()), 1)
}


@pytest.mark.parametrize("path", INVENTORIES, ids=lambda path: path.name)
def test_an_example_inventory_is_read_whole_and_names_its_clusters(path):
    groups, hosts = check_inventory(path)
    assert all("accel_kubeconfig" in hosts[name] for name in groups.get("accel_clusters", ()))
    assert f"examples/{path.name})" in (PROJECT / "docs/quick-start.md").read_text()


@pytest.mark.parametrize("text", BLOCKS.values(), ids=BLOCKS)
def test_a_yaml_example_of_the_manual_is_accepted(text, tmp_path):
    check_example(text, tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "accel_rebot: auto",
        "something_else: 1",
        "accel_nodes: {hosts: {a: {accel_intent: inferense}}}",
        "accel_nodes: {hosts: {a: }}\naccel_cluster: {hosts: {b: }}",
        "accel_pools: [{name: a, borrows: b}]",
        "network_operator_networks: [{name: a, type: macvlan, subnett: 10.0.0.0/8}]",
        "accel_layers: [{resources: {a: {type: sysctl, setting: {}}}}]",
        "- accel.fleet.accel_driver: {branch: 580}",
    ],
)
def test_a_wrong_example_would_be_found(text, tmp_path):
    with pytest.raises((FleetError, AssertionError)):
        check_example(text, tmp_path)
