"""Adopt a working cluster and its hosts with default settings, one stage at a time, in every order."""

import itertools

import pytest

from tests.explore.fleet import Fleet, Job
from tests.explore.histories import HISTORIES, HOST, install_driver_by_hand, mixed
from tests.explore.judge import Judge, Sight
from tests.explore.steps import Step
from tests.lab.cluster.world import labels

LAYOUT = {**HISTORIES["mixed"].layout, "machines": {name: {**HOST, "cluster": "lab"} for name in ("host", "served")}}
OWNERS = {"host": "host", "served": "operator", "far": "operator"}
POOLS = {"accel_pools": [{"name": "all", "select": {"model": "h100"}}], "accel_teams": []}


def act_as_the_operators_pods(fleet, node):
    """Leave what they do, since the lab's install nothing: a loaded module with no package, and their folders."""
    install_driver_by_hand(fleet, node)
    node.out(
        "mkdir -p /run/nvidia/driver /usr/local/nvidia/toolkit"
        " && cp --parents /usr/bin/nvidia-smi /usr/lib/*/libnvidia-ml.so.* /run/nvidia/driver"
        " && apt-get purge -y '*nvidia*' cuda-keyring && /opt/lab/bin/refresh"
    )


def vendors_packages(node):
    return {name: version for name, version in node.packages().items() if "nvidia" in name}


@pytest.fixture
def fleet(request):
    fleet = Fleet(f"adoption-{request.node.callspec.id}", LAYOUT)
    try:
        act_as_the_operators_pods(fleet, fleet.lab.node("served"))
        mixed(fleet, "served")
        fleet.variables |= POOLS
        fleet.jobs["batch"] = Job("served")
        fleet.start_work()
        yield fleet
    finally:
        fleet.lab.down()


@pytest.mark.parametrize("tags", list(itertools.permutations(("nodes", "operators", "pools"))), ids="-".join)
def test_adoption_disturbs_no_pod_and_changes_no_owner(fleet, tags):
    judge, before = Judge(fleet), Sight.settled(fleet)
    drivers = {node.name: node.state["modules"]["nvidia"] for node in fleet.lab.nodes}
    assert (len(before.pods), {node for node, _part in before.supplied}) == (3, {"served", "far"})

    for command in [*(f"site.yml --tags {tag}" for tag in tags), "site.yml"]:
        assert judge.step(Step(command)) == 0, judge.output
        assert Sight.settled(fleet) == before, command

    for name, owner in OWNERS.items():
        found = labels(fleet.cluster.api.get(f"/api/v1/nodes/{name}"))
        assert {found.get(f"accel.fleet/{part}-owner", owner) for part in ("driver", "toolkit")} == {owner}
    assert {node.name: node.state["modules"]["nvidia"] for node in fleet.lab.nodes} == drivers
    assert vendors_packages(fleet.lab.node("served")) == {}
