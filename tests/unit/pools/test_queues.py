import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.kueue import Kueue
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.site import Site
from ansible_collections.accel.fleet.plugins.plugin_utils._pool_spec.nodes import GpuNode
from ansible_collections.accel.fleet.plugins.plugin_utils._pool_spec.spec import parse
from ansible_collections.accel.fleet.plugins.plugin_utils._pools.layout import Placed
from ansible_collections.accel.fleet.plugins.plugin_utils._pools.queues.objects import PoolTopology

LEAVES, DOMAIN, AWS = "accel.fleet/leaves", "accel.fleet/nvlink-domain", "topology.k8s.aws/network-node-layer-3"


def topology(*nodes, **keys):
    """Each node is its NVLink domain and its labels."""
    pool = parse([{"name": "p", "select": {}, **keys}]).pools["p"]
    made = [GpuNode(f"n{at}", "nvidia", "h100", nvlink_domain=one[0], labels=one[1]) for at, one in enumerate(nodes)]
    return PoolTopology.of(Placed("p", pool, made, ("nvidia.com/gpu",)))


@pytest.mark.parametrize(
    ("nodes", "levels"),
    [
        ([("a", {LEAVES: "1"}), ("b", {LEAVES: "1"})], (LEAVES, DOMAIN)),
        ([("rack", {LEAVES: "1"}), ("rack", {LEAVES: "2"})], (DOMAIN, LEAVES)),
        ([(None, {AWS: "1", LEAVES: "1"}), (None, {AWS: "2"})], (AWS,)),
        ([(None, {})], ()),
        ([], ()),
    ],
)
def test_the_levels_are_those_of_every_node_and_the_widest_comes_first(nodes, levels):
    assert topology(*nodes) == PoolTopology(levels)


def test_a_level_that_one_node_lacks_is_left_out_with_a_note_or_refused_if_it_was_asked_for():
    nodes = ("a", {LEAVES: "1"}), ("b", {})
    assert topology(*nodes) == PoolTopology((DOMAIN,), f"Pool p is not placed by {LEAVES}, which is missing on n1.")
    with pytest.raises(FleetError, match="n1 would get no work"):
        topology(*nodes, topology=LEAVES)


@pytest.mark.parametrize("typed", ["a/b, c", ["a/b", " c", "kubernetes.io/hostname"], "a/b c a/b"])
def test_levels_as_users_type_them(typed):
    assert topology((None, {"a/b": "1", "c": "1"}), topology=typed).levels == ("a/b", "c")


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"accel_queues": "yes", "kueue_state": "absent"}, "accel_queues is true, but kueue_state is absent"),
        ({"accel_queues": False, "kueue_state": "present"}, "accel_queues is false, but kueue_state is present"),
        ({"kueue_config": {"waitForPodsReady": {"timeout": "1d"}}}, "90m or 24h"),
        ({"kueue_config": {"waitForPodReady": {}}}, "unknown key 'waitForPodReady'"),
        ({"accel_queues": "maybe"}, "accel_queues"),
        ({"kueue_config": {"manageJobsWithoutQueueName": True}}, "on which the pools rely"),
        ({"kueue_values": {"managerConfig": {"controllerManagerConfigYaml": ""}}}, "into the map kueue_config"),
    ],
)
def test_settings_that_would_break_the_queues_are_refused(variables, message):
    with pytest.raises(FleetError, match=message):
        Kueue(Site(None, variables, None))
