import json
from dataclasses import replace

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._hardware.models import MODELS
from ansible_collections.accel.fleet.plugins.plugin_utils._kube import devices
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.nodes import models, read_node
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.rails import PodRails
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.surroundings import Surroundings
from ansible_collections.accel.fleet.plugins.plugin_utils._pool_spec.nodes import GpuNode
from ansible_collections.accel.fleet.plugins.plugin_utils._pool_spec.spec import PoolRdma, parse
from ansible_collections.accel.fleet.plugins.plugin_utils._pools import cel, objects
from ansible_collections.accel.fleet.plugins.plugin_utils._pools.layout import expected_offer, lay_out

SINGLE = Surroundings(gpu_operator={"driver": {}})
MIXED = Surroundings(gpu_operator={"mig": {"strategy": "mixed"}})
H100 = "NVIDIA-H100-80GB-HBM3"


def node(name, product=H100, memory=81559, offers=None, labels=None, around=SINGLE, kernel="6.8.0"):
    found = {"nvidia.com/gpu.product": product, "nvidia.com/gpu.memory": str(memory)} if product else {}
    status = {
        "allocatable": {"nvidia.com/gpu": 8} if offers is None else offers,
        "conditions": [{"type": "Ready", "status": "True"}],
        "nodeInfo": {"kernelVersion": kernel},
    }
    return GpuNode.of(
        read_node({"metadata": {"name": name, "labels": {**found, **(labels or {})}}, "status": status}), around
    )


def place(nodes, around=SINGLE, **pool):
    return lay_out(parse([{"name": "a", "select": {}, **pool}]), nodes, around)


FLEET = [
    node("sxm", offers={"nvidia.com/gpu": 8, "rdma/ib": 63}, labels={"rack": "1"}),
    node("pcie", "NVIDIA-H100-PCIe", offers={"nvidia.com/gpu": 2}),
    node("a100", "NVIDIA-A100-SXM4-40GB", 40960),
    node("gaudi", None, offers={"habana.ai/gaudi": 8}),
]
SELECTIONS = [
    ({"vendor": "intel"}, ["gaudi"]),
    ({"model": ["h100", "l4"]}, ["sxm", "pcie"]),
    ({"memory_gb": 40}, ["a100"]),
    ({"min_memory_gb": 80}, ["sxm", "pcie"]),
    ({"nvlink": True}, ["sxm", "a100"]),
    ({"model": "h100", "rdma": False}, ["pcie"]),
    ({"labels": {"rack": 1}}, ["sxm"]),
    ({"expression": "gpus < `4` || labels.rack == '1'"}, ["sxm", "pcie"]),
    ({"expression": "contains(labels.\"nvidia.com/gpu.product\" || '', 'SXM')"}, ["a100"]),
]


@pytest.mark.parametrize(("select", "expected"), SELECTIONS, ids=str)
def test_selection(select, expected):
    assert list(place(FLEET, select=select).pool_of) == expected


REFUSALS = {
    "two-vendors": (FLEET, SINGLE, {}, "intel and nvidia"),
    "not-a-test": (FLEET, SINGLE, {"select": {"expression": "model"}}, "must give true or false"),
    "no-operator": (FLEET[:1], Surroundings(), {"mig": "1g.10gb"}, "has no ClusterPolicy"),
    "no-plugin-config": (FLEET[:1], SINGLE, {"time_slices": 2}, "devicePlugin.config"),
    "mixed-under-single": (FLEET[:1], SINGLE, {"mig": "balanced"}, "strategy `single`"),
    "profile-of-the-other-size": (FLEET[2:3], MIXED, {"mig": "3g.40gb"}, "the a100 with 40 GB has only"),
    "unlike-layouts": (FLEET[:3], MIXED, {"mig": "balanced"}, "different MIG profiles"),
    "rdma-required": (FLEET[1:2], SINGLE, {"rdma": True}, "pcie offer no RDMA device"),
    "unknown-network": (FLEET[:1], SINGLE, {"rdma": {"network": "a/b"}}, "no NetworkAttachmentDefinition"),
}


@pytest.mark.parametrize(("nodes", "around", "pool", "message"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(nodes, around, pool, message):
    with pytest.raises(FleetError) as error:
        place(nodes, around, **pool)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("model", "mebibytes", "size"),
    [("h100", 81559, 80), ("h100", 95830, 94), ("h100", 97871, 96), ("t4", 15360, 16), ("l40s", 46068, 48),
     ("h200", 143771, 141), ("gaudi3", None, 128), ("a100", None, None), ("unknown", 12288, 12)],
)  # fmt: skip
def test_memory_is_the_size_on_the_box(model, mebibytes, size):
    assert devices.memory_gb(model, mebibytes) == size


def test_the_data_names_known_models_and_tables():
    for model, entry in ((name, vars(row)) for name, row in MODELS.items()):
        assert model in models()
        assert set(entry["memory"].values()) <= {None, *devices.knowledge()["mig"]}


def test_a_partitioned_node_still_matches_by_its_cards():
    ours = {"accel.fleet/memory-gb": "80", "accel.fleet/gpus": "8", "accel.fleet/division": "mig-1g.10gb"}
    divided = node("n", f"{H100}-MIG-1g.10gb", 9984, {"nvidia.com/gpu": 56}, ours)
    pool = place([divided], select={"memory_gb": 80}, mig="1g.10gb").pools["a"]
    assert pool.nodes == [divided]
    assert expected_offer(pool.owner, divided, SINGLE) == {"nvidia.com/gpu": 56}
    assert expected_offer(pool.owner, divided, MIXED) == {"nvidia.com/mig-1g.10gb": 56}


def test_an_empty_pool_says_so_and_knows_its_resource():
    layout = place(FLEET[:1], select={"model": "mi300x"})
    assert layout.pools["a"].resources == ("amd.com/gpu",)
    assert layout.notes == ["Pool a has no nodes. The cluster has 1 with nvidia h100."]


def test_rdma_is_found_and_survives_a_node_that_offers_nothing_yet():
    around = Surroundings(networks={"net/ib": None, "net/storage": None}, shared_networks=("net/ib",))
    assert place([FLEET[0], node("new", offers={})], around).pools["a"].rdma == PoolRdma("rdma/ib", "net/ib")
    assert place(FLEET[:1], around, rdma=False).pools["a"].rdma is None


def test_a_network_names_its_own_resource():
    around = Surroundings(networks={"net/vf": "nvidia.com/vfs"})
    nodes = [node("n", offers={"nvidia.com/gpu": 8, "nvidia.com/vfs": 8})]
    assert place(nodes, around).pools["a"].rdma == PoolRdma("nvidia.com/vfs", "net/vf")


@pytest.mark.parametrize(
    ("nodes", "networks", "problem"),
    [(FLEET[:2], ("n/a",), "pcie offer no RDMA device"), (FLEET[:1], ("n/a", "n/b"), "any of the networks n/a, n/b")],
)
def test_rdma_is_never_guessed(nodes, networks, problem):
    layout = place(nodes, Surroundings(networks=dict.fromkeys(networks), shared_networks=networks))
    assert layout.pools["a"].rdma is None and problem in layout.notes[0]


def test_real_eks_nodes_get_efa(shared):
    raw = json.loads((shared / "samples/k8s-nodes/eks-8-nodes.json").read_text())["items"]
    pool = place([GpuNode.of(read_node(one), SINGLE) for one in raw], select={"model": "v100", "rdma": True}).pools["a"]
    assert (len(pool.nodes), pool.rdma) == (8, PoolRdma("vpc.amazonaws.com/efa"))


@pytest.mark.parametrize(
    ("driver", "version", "kernel", "expected"),
    [({}, "580.1", "6.8.0", True), ({}, "535.1", "6.8.0", False), ({}, "580.1", "5.4.0", False),
     ({"rdma": {"enabled": True}}, "535.1", "5.4.0", True), ({"enabled": False}, "580.1", "6.8.0", False)],
)  # fmt: skip
def test_gpudirect_under_the_operators_driver(driver, version, kernel, expected):
    labels, offers = {"nvidia.com/cuda.driver-version.full": version}, {"nvidia.com/gpu": 8, "rdma/ib": 63}
    around = Surroundings(gpu_operator={"driver": driver})
    assert node("n", offers=offers, labels=labels, around=around, kernel=kernel).gpudirect is expected


def test_unconnected_nodes_never_share_an_nvlink_domain():
    labels = {"nvidia.com/gpu.clique": "00000000-0000-0000-0000-000000000000.32766"}
    first, second = (node("n" * 70 + end, labels=labels).nvlink_domain for end in "ab")
    assert first != second and len(first) <= 63


def test_quotas_use_requests_keys_and_zero_for_the_rest():
    pools = [{"name": "a", "select": {}, "mig": "balanced"}]
    sharing = parse(pools, [{"name": "t", "pools": {"a": {"3g.40gb": 2}}}])
    made = objects.team_objects(sharing.teams["t"], lay_out(sharing, FLEET[:1], MIXED))
    own, rest = (one["spec"]["hard"] for one in made if one["kind"] == "ResourceQuota")
    assert own.keys() == rest.keys() >= {"requests.nvidia.com/mig-2g.20gb", "requests.nvidia.com/gpu.shared"}
    assert {key: value for key, value in own.items() if value != "0"} == {"requests.nvidia.com/mig-3g.40gb": "2"}
    assert set(rest.values()) == {"0"}


def test_a_team_is_open_only_to_itself_and_the_namespaces_it_names():
    sharing = parse([{"name": "a", "select": {}}], [{"name": "t", "pools": {"a": 1}, "open_to": "monitoring"}])
    policy = objects.team_objects(sharing.teams["t"], lay_out(sharing, FLEET[:1], SINGLE))[-1]["spec"]
    monitoring = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}}
    assert (policy["podSelector"], policy["ingress"]) == ({}, [{"from": [{"podSelector": {}}, monitoring]}])


def test_a_pods_gpus_are_counted_as_the_scheduler_does():
    def container(count, **more):
        return {"resources": {"limits": {"nvidia.com/gpu": str(count), "rdma/ib": "1"}}, **more}

    sidecar = container(1, restartPolicy="Always")
    for starter, total in ((1, 3), (4, 5)):
        spec = {"containers": [container(2), {}], "initContainers": [sidecar, container(starter)]}
        assert devices.asked({"spec": spec}) == {"nvidia.com/gpu": total}


def test_text_stays_text_in_cel():
    assert cel.literal({"k": ['a" || "', "$x"]}) == r'{"k": dyn([dyn("a\" || \""), dyn("$x")])}'


EIGHT = tuple(f"default/r{n}" for n in range(8))
RAILS = PodRails(("rdma/accel_rail_a", "rdma/accel_rail_b"), ("default/a", "default/b"), {"NCCL_IB_TC": "106"})
WITH_RAILS = Surroundings(networks=dict.fromkeys(RAILS.networks))


def railed(name, rails=RAILS, offers=RAILS.resources):
    return replace(node(name, offers={"nvidia.com/gpu": 8, "rdma/ib": 63, **dict.fromkeys(offers, 63)}), rails=rails)


@pytest.mark.parametrize("network", ["all", list(EIGHT), ", ".join(EIGHT)])
def test_a_pool_takes_several_networks(network):
    around = Surroundings(networks=dict.fromkeys(EIGHT), shared_networks=EIGHT)
    rdma = place(FLEET[:1], around, rdma={"network": network}).pools["a"].rdma
    assert (rdma.limits, rdma.networks, rdma.shared_memory) == ({"rdma/ib": 1}, list(EIGHT), True)


def test_each_network_of_virtual_functions_takes_a_unit():
    around = Surroundings(
        networks={
            "default/a": "nvidia.com/x",
            "default/b": "nvidia.com/x",
            "default/c": "nvidia.com/y",
            "team/d": "nvidia.com/y",
        }
    )
    nodes = [node("a", offers={"nvidia.com/gpu": 8, "nvidia.com/x": 8, "nvidia.com/y": 8})]
    assert place(nodes, around, rdma={"network": "all"}).pools["a"].rdma.limits == {
        "nvidia.com/x": 2,
        "nvidia.com/y": 1,
    }


def test_a_pool_gets_its_nodes_rails_and_what_they_agree_on_for_nccl():
    other = railed("b", replace(RAILS, nccl={**RAILS.nccl, "NCCL_IB_HCA": "=x"}))
    layout = place([other, railed("a")], WITH_RAILS)
    rdma = layout.pools["a"].rdma
    assert (tuple(rdma.limits), rdma.network, rdma.nccl) == (RAILS.resources, "default/a,default/b", RAILS.nccl)
    assert layout.without_rdma == []


@pytest.mark.parametrize(
    ("other", "words"), [(railed("b", None, ()), "none on b"), (railed("b", replace(RAILS, networks=())), "differ")]
)
def test_a_pool_without_its_rails_keeps_what_it_had_and_says_so(other, words):
    layout = place([railed("a"), other], WITH_RAILS)
    assert layout.pools["a"].rdma == PoolRdma("rdma/ib") and words in layout.without_rdma[0]
    with pytest.raises(FleetError, match=words):
        place([railed("a"), other], WITH_RAILS, rdma=True)


def test_no_rdma_on_nodes_that_have_cards_is_said_unless_it_is_wanted():
    nodes = [replace(node("a"), rdma=True)]
    assert "get no RDMA: a offer no RDMA device" in place(nodes).without_rdma[0]
    assert place(nodes, rdma=False).without_rdma == place([node("a")]).without_rdma == []


def test_a_lost_card_costs_only_its_node():
    layout = place([railed("a"), railed("b", offers=RAILS.resources[:1])], WITH_RAILS, rdma=True)
    assert tuple(layout.pools["a"].rdma.limits) == RAILS.resources
    assert "b lacks rdma/accel_rail_b" in layout.without_rdma[0]


@pytest.mark.parametrize("rdma", ["auto", {"network": "all"}, {"network": ["default/storage", "default/a"]}])
def test_the_rails_come_on_top_of_the_pools_own_network(rdma):
    around = Surroundings(
        networks=dict.fromkeys([*RAILS.networks, "default/storage"]), shared_networks=("default/storage",)
    )
    got = place([railed("a")], around, rdma=rdma).pools["a"].rdma
    assert got.networks == ["default/storage", *RAILS.networks] and got.nccl == RAILS.nccl
    assert got.limits == dict.fromkeys([*RAILS.resources, "rdma/ib"], 1)


def test_a_named_resource_does_not_displace_a_networks_own():
    around = Surroundings(networks={"default/hd": "nvidia.com/hd", "default/m": None}, shared_networks=("default/m",))
    nodes = [node("a", offers={"nvidia.com/gpu": 8, "nvidia.com/hd": 1, "rdma/ib": 63})]
    assert place(nodes, around, rdma={"network": "all", "resource": "rdma/ib"}).pools["a"].rdma.limits == {
        "nvidia.com/hd": 1,
        "rdma/ib": 1,
    }
