"""Where work lands, on the real scheduler."""

import json
from collections import Counter

import pytest

from molecule.pools.fleet import POOL, container, declared, deployment, job, pod

HOMES = {
    "vision": ("h100", "nvidia.com/gpu"),
    "speech": ("gaudi", "habana.ai/gaudi"),
    "carol": ("rack", "nvidia.com/gpu"),
}


def nodes_of(pods):
    return Counter(one["spec"]["nodeName"] for one in pods)


def test_pods_deployments_and_jobs_land_in_their_teams_pool(fleet):
    for team in HOMES:
        for work in (pod("plain", 2), deployment("serve", 1), job("train"), pod("cpu", None)):
            fleet.create(team, work)
    for team, (prefix, resource) in HOMES.items():
        pods = {one["metadata"]["name"].split("-")[0]: one["spec"] for one in fleet.running(team, 4)}
        assert pods.pop("cpu")["nodeName"] == "cpu"
        assert all(spec["nodeName"].startswith(prefix) for spec in pods.values())
        resources = pods["plain"]["containers"][0]["resources"]
        assert resources["limits"][resource] == resources["requests"][resource] == "2"
        assert "accel.fleet/gpu" not in resources["limits"]


def test_the_operators_daemonsets_return_to_pool_nodes_tainted_or_not(fleet):
    def plugins():
        pods = fleet.api.items("/api/v1/pods")
        return {
            one["spec"]["nodeName"]: one["metadata"]
            for one in pods
            if "device-plugin" in one["metadata"]["name"] and one["status"]["phase"] == "Running"
        }

    assert [taint["key"] for taint in fleet.node("rack-1")["spec"]["taints"]] == ["nvidia.com/gpu"]
    assert "taints" not in fleet.node("gaudi")["spec"]
    before = {node: plugins()[node] for node in ("rack-1", "gaudi", "h100-1")}
    for old in before.values():
        fleet.api.delete(f"/api/v1/namespaces/{old['namespace']}/pods/{old['name']}")
    fleet.wait(
        lambda: all(plugins().get(node, old)["uid"] != old["uid"] for node, old in before.items()), "new plugins"
    )
    fleet.wait(lambda: fleet.offers("rack-1") and fleet.offers("h100-1"), "their GPUs")


@pytest.mark.parametrize(
    "work", [[pod(f"one-{n}") for n in range(12)], [deployment("serve", 12)]], ids=["pods", "deployment"]
)
def test_twelve_one_gpu_pods_leave_two_of_four_nodes_empty(fleet, work):
    for one in work:
        fleet.create("vision", one)
    assert sorted(nodes_of(fleet.running("vision", 12)).values()) == [4, 8]


@pytest.mark.parametrize("gpus", [1, None])
def test_kubectl_has_no_warning_for_a_plain_pod(fleet, gpus):
    done = fleet.lab.kubectl("create", "-n", "vision", "--dry-run=server", "-f", "-", stdin=json.dumps(pod(gpus=gpus)))
    assert done.stderr == ""


def test_teams_pack_onto_each_others_nodes(fleet):
    fleet.create("vision", pod())
    first = nodes_of(fleet.running("vision", 1))
    fleet.create("speech", deployment("try", 3, pool="experimental"))
    assert nodes_of(fleet.running("speech", 3)).keys() == first.keys()


def test_production_displaces_borrowers_and_they_return(fleet):
    fleet.create("speech", deployment("try", 16, gpus=2, pool="experimental", terminationGracePeriodSeconds=3600))
    borrowers = fleet.running("speech", 16)
    assert {one["spec"]["terminationGracePeriodSeconds"] for one in borrowers} == {30}

    fleet.create("vision", pod("urgent", 8))
    (urgent,) = fleet.running("vision", 1)
    assert urgent["spec"]["nodeName"] not in nodes_of(fleet.running("speech", 12))
    fleet.wait(lambda: len(fleet.pods("speech")) == 16, "the replacements, which wait")

    fleet.member("vision").delete("/api/v1/namespaces/vision/pods/urgent")
    assert set(nodes_of(fleet.running("speech", 16)).values()) == {4}


def test_a_job_can_ask_for_one_nvlink_domain(fleet):
    # With a rack-1 GPU taken, the first pod's only home is the other rack, and the second pod must follow it.
    for name in ("rack-1", "rack-3"):
        fleet.create("carol", pod(name, nodeSelector={"kubernetes.io/hostname": name}))
    fleet.running("carol", 2)
    fleet.create("carol", pod("lead", 4, labels={"accel.fleet/same-nvlink-domain": "run", "app": "train"}))
    fleet.running("carol", 1, "train")
    fleet.create("carol", job("train", 2, gpus=3, labels={"accel.fleet/same-nvlink-domain": "run"}))

    assert nodes_of(fleet.running("carol", 2, "train")).keys() == {"rack-2", "rack-4"}
    # The third would fit on rack-1 or rack-3.
    waiting = fleet.wait(
        lambda: [
            one for one in fleet.pods("carol") if one["status"].get("conditions") and "nodeName" not in one["spec"]
        ],
        "the scheduler's verdict",
    )
    assert "didn't match pod affinity" in waiting[0]["status"]["conditions"][0]["message"]


def test_topology_labels(fleet):
    def topology(node):
        return [
            fleet.labels(node).get(f"accel.fleet/{key}") for key in ("rdma", "gpudirect", "nvlink", "nvlink-domain")
        ]

    assert topology("h100-1") == ["true", "true", "true", "h100-1"]
    assert topology("rack-1") == ["false", "false", "true", fleet.labels("rack-3")["nvidia.com/gpu.clique"]]
    assert topology("l4") == ["false", "false", "false", None]
    assert topology("cpu") == [None] * 4


def test_an_rdma_pools_pod_gets_the_device_and_the_network(fleet):
    gpu = {"accel.fleet/gpu": 1}
    fleet.create(
        "vision", pod(containers=[container(limits=gpu), container("logs")], initContainers=[container("warm", gpu)])
    )
    (made,) = fleet.running("vision", 1)
    main, logs = made["spec"]["containers"]
    (device,) = (name for name in fleet.node("h100-1")["status"]["allocatable"] if name.startswith("rdma/"))
    assert main["resources"]["requests"] == {"nvidia.com/gpu": "1", device: "1"}
    assert logs["resources"] == {}
    assert made["spec"]["initContainers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    namespace, name = made["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"].split("/")
    assert fleet.api.get(f"/apis/k8s.cni.cncf.io/v1/namespaces/{namespace}/network-attachment-definitions/{name}")


def test_a_users_affinity_and_networks_are_kept(fleet):
    terms = [
        {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]},
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["h100-1"]}]},
    ]
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    cpu = fleet.create(
        "vision", pod(gpus=None, affinity={"nodeAffinity": {required: {"nodeSelectorTerms": terms}}}), True
    )
    outside = {"key": POOL, "operator": "DoesNotExist"}
    assert cpu["spec"]["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"] == [
        {"matchExpressions": [*terms[0]["matchExpressions"], outside]},
        {**terms[1], "matchExpressions": [outside]},
    ]

    preferred = "preferredDuringSchedulingIgnoredDuringExecution"
    near = {"weight": 5, "podAffinityTerm": {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "db"}}}}
    mine = pod(affinity={"podAffinity": {preferred: [near]}})
    mine["metadata"]["annotations"] = {"k8s.v1.cni.cncf.io/networks": "mine"}
    made = fleet.create("vision", mine, True)
    assert [term["weight"] for term in made["spec"]["affinity"]["podAffinity"][preferred]] == [5, 100]
    assert made["metadata"]["annotations"] == mine["metadata"]["annotations"]


def test_cpu_pods_run_where_every_node_is_in_a_pool(fleet):
    fleet.lab.kubectl("taint", "node", "cpu", "node-role.kubernetes.io/control-plane:NoSchedule")
    try:
        fleet.converge(*declared())
        fleet.create("vision", pod(gpus=None))
        assert POOL in fleet.labels(*nodes_of(fleet.running("vision", 1)))
    finally:
        fleet.lab.kubectl("taint", "node", "cpu", "node-role.kubernetes.io/control-plane-")


def test_a_pod_may_name_a_runtime_class_and_a_pool_may_be_called_nvidia(fleet):
    own = {"select": {"model": "l4"}, "time_slices": 4, "runtime_class": "nvidia"}
    fleet.converge(*declared(notebooks=None, nvidia=own, carol={"users": ["carol"], "pools": {"nvidia": 1}}))
    assert fleet.create("carol", pod(), True)["spec"]["runtimeClassName"] == "nvidia"
    fleet.create("vision", pod(runtimeClassName="nvidia"))
    assert fleet.running("vision", 1)[0]["spec"]["priorityClassName"] == "accel-production"
