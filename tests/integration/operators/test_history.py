"""Clusters that someone else built, or that run work. Each test has its own, and judges by what the cluster shows."""

import json

import pytest

from tests.integration.operators.conftest import Bench
from tests.integration.operators.scene import PODS, Scene
from tests.lab.cluster.operators import real

H100 = {"accelerator": "h100", "gpus": 8}
PLAIN = {"accel_reboot": "never"}
GPU = {"role": "gpu_operator"}
NETWORK = {"role": "network_operator"}
DRIVER_GATE = "nvidia.com/gpu.deploy.driver"
RUNNING = "nvidia.com/cuda.driver-version.full"
ROCE = [{"name": "roce", "type": "macvlan", "interface": "eth1", "subnet": "10.1.0.0/24"}]
CLOSED = {DRIVER_GATE: "false", "nvidia.com/gpu.deploy.container-toolkit": "false"}
OWN_STACK = {"driver": "580.95.05", "runtime": True, "labels": CLOSED}
SLICED = {"accel_pools": [{"name": "notebooks", "select": {"model": "h100"}, "time_slices": 4}], "accel_teams": []}


@pytest.fixture
def start(tmp_path):
    """A function that starts a cluster with a CPU node and these GPU nodes."""
    real.check()
    bench = Bench(tmp_path)
    bench.variables = {"nodewright_state": "unmanaged", "gpu_operator_timeout": 120}

    def start(shape="eks", **nodes):
        bench.cluster.up(shape, [{"name": "cpu"}, *({"name": name, **H100, **more} for name, more in nodes.items())])
        return bench, Scene(bench)

    yield start
    bench.cluster.down()


def install_by_hand(bench, scene, *nodes, options=()):
    scene.install("gpu_operator", *options)
    scene.until(lambda: all(bench.offers(name) == "8" for name in nodes), "the GPUs")


def pod_uids(scene, prefix):
    pods = scene.api.items("/api/v1/pods")
    return {pod["metadata"]["uid"] for pod in pods if pod["metadata"]["name"].startswith(prefix)}


def node_writes(run):
    return [write["name"] for write in run.writes if write["resource"] == "nodes"]


@pytest.mark.parametrize("reboot", [pytest.param("never", marks=pytest.mark.quick), "auto"])
def test_listing_an_operators_nodes_in_the_inventory_takes_no_driver_away(start, reboot):
    bench, scene = start(idle={}, busy={})
    install_by_hand(bench, scene, "idle", "busy")
    scene.work("training", "busy")
    drivers = pod_uids(scene, ("nvidia-driver", "nvidia-container-toolkit"))
    run = bench.converge(hosts=["idle", "busy"], accel_reboot=reboot)
    assert [scene.values(name, DRIVER_GATE)[-1] for name in ("idle", "busy")] == ["true", "true"]
    assert pod_uids(scene, ("nvidia-driver", "nvidia-container-toolkit")) == drivers
    assert (bench.offers("idle"), bench.offers("busy"), scene.running()) == ("8", "8", {"training"})
    assert "(operator) verified" in run.out


def test_a_withheld_change_of_owner_relabels_no_node(start):
    bench, scene = start(idle={}, busy={})
    bench.converge(**GPU)
    scene.work("training", "busy")
    run = bench.play(**GPU, accel_driver_owner="image")
    assert "withheld" in run.out
    assert (node_writes(run), bench.offers("idle"), bench.offers("busy")) == ([], "8", "8")


def test_a_budget_changes_nothing_for_a_driver_that_is_off(start):
    bench, _ = start(gpu={"driver": "580.95.05", "runtime": True})
    image = {**GPU, "accel_driver_owner": "image", "accel_toolkit_owner": "image"}
    assert bench.play(**image, accel_max_unavailable=2).rc == 0
    assert bench.play(**image).writes == []


def test_forgotten_networks_stay_and_one_in_use_is_not_removed(start):
    bench, scene = start("metal", gpu={"nics": 2})
    assert bench.play(network_operator_networks=ROCE).rc == 0
    scene.work("training", "gpu", gpu=False)
    scene.api.patch(f"{PODS}/training", {"metadata": {"annotations": {"k8s.v1.cni.cncf.io/networks": "roce"}}})
    assert bench.play(**NETWORK, **PLAIN).writes == []
    refused = bench.play(**NETWORK, network_operator_networks=[])
    assert (refused.writes, "is withheld: pods use it on gpu" in refused.out) == ([], True)
    scene.clear()
    assert bench.play(**NETWORK, **PLAIN, network_operator_networks=[]).rc == 0
    assert bench.get("macvlannetworks")["items"] == []
    assert "secondaryNetwork" not in bench.get("nicclusterpolicy", "nic-cluster-policy")["spec"]


def test_forgotten_pools_keep_their_time_slices(start):
    bench, _ = start(gpu={})
    assert bench.play(**SLICED).rc == bench.play(playbook="pools", **SLICED).rc == 0
    assert (bench.play(**PLAIN).writes, bench.offers("gpu", "nvidia.com/gpu.shared")) == ([], "32")


def test_a_namespace_with_running_pods_is_not_cut_off_unasked(start):
    bench, scene = start(gpu={})
    assert bench.play().rc == 0
    scene.api.post("/api/v1/namespaces", {"metadata": {"name": "serving"}})
    pod = {"metadata": {"name": "web"}, "spec": {"containers": [{"name": "web", "image": "web"}]}}
    scene.until(lambda: scene.api.post("/api/v1/namespaces/serving/pods", pod), "the pod")
    team, pools = {"name": "serving", "pools": {"all": 8}}, {"accel_pools": [{"name": "all", "select": {}}]}
    for _ in range(2):
        assert "team serving is not isolated" in bench.play(playbook="pools", **pools, accel_teams=[team]).out
    assert bench.get("networkpolicies", "-A")["items"] == []
    assert bench.play(playbook="pools", **pools, accel_teams=[{**team, "open_to": []}]).rc == 0
    assert bench.play(playbook="pools", **pools, accel_teams=[team]).writes == []
    assert len(bench.get("networkpolicies", "-A")["items"]) == 1


def test_a_device_plugin_that_lost_its_configuration_gets_it_back(start):
    bench, scene = start(gpu={})
    assert bench.play(**SLICED).rc == bench.play(playbook="pools", **SLICED).rc == 0
    bench.cluster.kubectl("delete", "configmap", "accel-device-plugin", "-n", "gpu-operator")
    bench.cluster.kubectl("delete", "pod", "-n", "gpu-operator", "-l", "app=nvidia-device-plugin-daemonset")
    scene.until(lambda: bench.offers("gpu", "nvidia.com/gpu.shared") != "32", "the plugin to stop")
    assert bench.play(**SLICED, **PLAIN, gpu_operator_timeout=45).rc == 0
    assert bench.offers("gpu", "nvidia.com/gpu.shared") == "32"


def test_forgotten_time_slices_stay_and_end_only_on_idle_nodes(start):
    bench, scene = start(gpu={})
    assert bench.play(**GPU, gpu_operator_time_slices=4).rc == 0
    assert (bench.play(**GPU).writes, bench.offers("gpu")) == ([], "32")
    scene.work("notebook", "gpu")
    assert "withheld" in bench.play(**GPU, gpu_operator_time_slices=1).out
    assert bench.offers("gpu") == "32"
    scene.clear()
    assert (bench.play(**GPU, gpu_operator_time_slices=1).rc, bench.offers("gpu")) == (0, "8")


def test_a_forgotten_vgpu_driver_stays(start):
    bench, _ = start(gpu={})
    vgpu = {"vgpu_token": "a.token", "vgpu_image": "vgpu-guest", "vgpu_version": "580.105.08", "ngc_api_key": "key"}
    assert bench.play(**GPU, **{f"gpu_operator_{name}": value for name, value in vgpu.items()}).rc == 0
    run = bench.play(**GPU, accel_driver_version=595)
    assert (run.rc, run.writes) == (0, [])


@pytest.mark.parametrize(
    ("name", "value"),
    [("gpu_operator_values", {"driver": {"repository": "localhost/own"}}), ("accel_registry", "localhost/mirror")],
    ids=["values", "registry"],
)
def test_a_forgotten_variable_changes_nothing_until_it_is_false(start, name, value):
    bench, scene = start(gpu={})
    bench.converge(**GPU, **{name: value})
    scene.work("training", "gpu")
    run = bench.play(**GPU, accel_driver_version=595)
    assert (run.rc, run.writes, f"it was converged with {name}" in run.out) == (0, [], True)
    # What is withheld for the pod must not count as done.
    assert "withheld" in bench.play(**GPU, **PLAIN, **{name: "false"}).out
    assert (bench.play(**GPU).writes, scene.running()) == ([], {"training"})
    assert bench.play(**GPU, **{name: False}).rc == 0
    assert bench.policy()["driver"]["repository"] == "nvcr.io/nvidia"
    assert "withheld" not in bench.play(**GPU, gpu_operator_dcgm=True).out


def test_a_hand_made_release_does_not_overrule_the_budget_or_the_protection(start):
    bench, scene = start(a={}, b={})
    roll = {"maxParallelUpgrades": 0, "maxUnavailable": "100%"}
    roll["waitForCompletion"] = {"podSelector": "site=long", "timeoutSeconds": 5}
    install_by_hand(bench, scene, "a", "b", options=["--set-json", f"driver.upgradePolicy={json.dumps(roll)}"])
    assert bench.play(**GPU, accel_driver_version=580, gpu_operator_timeout=240).rc == 0
    assert (scene.most_cordoned(), scene.label("b", RUNNING)) == (1, "580.173.02")
    assert bench.policy()["driver"]["upgradePolicy"]["waitForCompletion"] == roll["waitForCompletion"]
    assert "in place of `site=long`" in bench.converge(**GPU, accel_protected_selector="tier=prod").out
    ours = {"podSelector": "tier=prod", "timeoutSeconds": 0}
    assert bench.policy()["driver"]["upgradePolicy"]["waitForCompletion"] == ours


def test_a_hand_made_vgpu_driver_stays(start):
    bench, scene = start(gpu={})
    driver = {"image": "vgpu-guest", "version": "580.105.08-grid", "licensingConfig": {"configMapName": "licence"}}
    install_by_hand(bench, scene, "gpu", options=["--set-json", f"driver={json.dumps(driver)}"])
    drivers = pod_uids(scene, "nvidia-driver")
    run = bench.play(**GPU, accel_driver_version=595)
    assert (run.rc, pod_uids(scene, "nvidia-driver")) == (0, drivers)
    assert "The vGPU driver 580.105.08-grid stays" in run.out


def test_the_sites_network_resources_stay_and_none_goes_from_under_a_pod(start):
    bench, scene = start("metal", gpu={"nics": 2})
    assert bench.play(network_operator_shared_resource="mine").rc == 0
    entry = {"resourcePrefix": "nvidia.com", "resourceName": "site", "selectors": {}}
    plugin = {"image": "plugin", "repository": "localhost", "version": "1"}
    plugin["config"] = json.dumps({"resourceList": [entry]})
    policy = "/apis/mellanox.com/v1alpha1/nicclusterpolicies/nic-cluster-policy"
    scene.api.patch(policy, {"spec": {"sriovDevicePlugin": plugin}})
    network = {"name": "cards", "type": "host-device", "subnet": "10.2.0.0/24"}
    for networks in ([network], []):
        bench.converge(**NETWORK, network_operator_networks=networks, network_operator_shared_devices=True)
        scene.until(lambda: bench.offers("gpu", "nvidia.com/site") == "2", "the site's resource")
    assert json.loads(scene.api.get(policy)["spec"]["sriovDevicePlugin"]["config"]) == {"resourceList": [entry]}
    scene.until(lambda: bench.offers("gpu", "rdma/mine") == "63", "our resource")
    bench.occupy("gpu", "rdma/mine")
    run = bench.play(**NETWORK, network_operator_shared_resource="other", network_operator_shared_devices=True)
    assert (run.writes, "the resource rdma/mine is withheld" in run.out) == ([], True)


def test_an_upgrade_evicts_a_pod_with_an_empty_dir(start):
    bench, scene = start(gpu={})
    assert bench.play(**GPU).rc == 0
    scene.work("training", "gpu", empty_dir=True)
    assert bench.play(**GPU, accel_driver_version=595, gpu_operator_timeout=240).rc == 0
    assert (scene.running(), scene.cordoned("gpu"), scene.label("gpu", RUNNING)) == (set(), False, "595.91.07")


def test_an_upgrade_is_withheld_from_a_protected_pod(start):
    bench, scene = start(gpu={})
    assert bench.play(**GPU).rc == 0
    scene.work("training", "gpu")
    scene.api.patch(f"{PODS}/training", {"metadata": {"annotations": {"accel.fleet/protected": "true"}}})
    run = bench.play(**GPU, accel_driver_version=595)
    assert (scene.running(), scene.most_cordoned(), run.writes) == ({"training"}, 0, [])
    assert "the protected pod default/training runs on gpu" in run.out


def test_the_operator_waits_for_a_protected_pod_that_the_run_never_saw(start):
    bench, scene = start(gpu={})
    assert bench.play(**GPU).rc == 0
    scene.work("training", "gpu")
    scene.api.patch(f"{PODS}/training", {"metadata": {"labels": {"accel.fleet/protected": "true"}}})
    scene.api.patch(
        "/apis/nvidia.com/v1/clusterpolicies/cluster-policy", {"spec": {"driver": {"version": "595.91.07"}}}
    )
    scene.until(lambda: scene.cordoned("gpu"), "the cordon")
    assert scene.stays(lambda: scene.running() == {"training"})
    assert scene.label("gpu", "nvidia.com/gpu-driver-upgrade-state") == "wait-for-jobs-required"


def test_mixed_owners_on_two_systems_get_the_driver_of_the_right_one(start):
    amazon = {"os_id": "amzn", "os_version": "2023", "os_image": "Amazon Linux 2023.6"}
    bench, scene = start(ubuntu={}, amazon={**amazon, "driver": "580.95.05", "runtime": True})
    bench.converge(**GPU)
    drivers = [
        each for each in bench.get("daemonsets", "-n", "gpu-operator")["items"] if "driver" in each["metadata"]["name"]
    ]
    used = [each for each in drivers if each["status"]["desiredNumberScheduled"]]
    assert [each["spec"]["template"]["spec"]["containers"][0]["image"].rpartition("-")[2] for each in used] == [
        "ubuntu24.04"
    ]
    assert (bench.offers("ubuntu"), bench.offers("amazon"), scene.most_cordoned()) == ("8", "8", 0)


def test_gpu_pods_start_under_both_owners_of_the_toolkit(start):
    bench, scene = start(bare={}, own=OWN_STACK)
    assert bench.play(**GPU).rc == 0
    for name in ("bare", "own"):
        scene.work(name, name)
    refused = bench.play(**GPU, gpu_operator_values={"cdi": {"enabled": True}})
    assert (refused.rc, refused.writes, "GPU pods could not start on own" in refused.out) == (2, [], True)
    scene.cluster.remove_node("own")
    scene.until(lambda: not scene.node("own"), "the node to go")
    toolkits = pod_uids(scene, "nvidia-container-toolkit")
    assert bench.play(**GPU).rc == 0
    assert (pod_uids(scene, "nvidia-container-toolkit"), bench.policy()["cdi"]["enabled"]) == (toolkits, False)


def test_a_hand_made_mix_of_toolkits_is_not_verified_until_it_is_mended(start):
    bench, scene = start(busy={}, own=OWN_STACK)
    install_by_hand(bench, scene, "busy", "own")
    scene.work("training", "busy")
    run = bench.play(**PLAIN)
    assert ("pending" in run.out, "GPU pods can't start on own" in run.out) == (True, True)
    assert bench.play().rc == 0
    scene.work("serving", "own")
    assert scene.running() == {"training", "serving"}


def test_accelerated_networking_is_no_rdma_card(start):
    h100, ethernet = {"id": "10de:2330", "class": "0302"}, {"id": "15b3:101a", "class": "0200"}
    plain = {"instance_type": "Standard_NC40ads_H100_v5", "pci": [h100, ethernet], "rdma": "inbox"}
    bench, scene = start("aks", plain=plain)
    assert bench.play().rc == 0
    assert "network-operator" not in bench.helm("list", "-A", "-q")
    infiniband = [*[h100] * 8, ethernet, *[{"id": "15b3:101e", "class": "0207"}] * 8]
    scene.cluster.set_node("rdma", **H100, pci=infiniband, rdma="inbox")
    scene.until(lambda: scene.label("rdma", "feature.node.kubernetes.io/pci-15b3.present"), "feature discovery")
    assert bench.play().rc == 0
    ofed = [pod["spec"]["nodeName"] for pod in scene.api.items("/api/v1/pods") if "mofed" in pod["metadata"]["name"]]
    offers = [bench.offers(name, "rdma/rdma_shared_device_a") for name in ("plain", "rdma")]
    assert (ofed, offers) == (["rdma"], [None, "63"])
    assert (
        "infiniband" in bench.get("nicclusterpolicy", "nic-cluster-policy")["spec"]["rdmaSharedDevicePlugin"]["config"]
    )


def test_secondary_networks_go_into_the_folders_of_k3s(start):
    bench, scene = start("k3s", gpu={"nics": 2})
    scene.api.patch(
        "/api/v1/nodes/gpu", {"metadata": {"annotations": {"flannel.alpha.coreos.com/backend-type": "vxlan"}}}
    )
    assert bench.play(network_operator_networks=ROCE).rc == 0
    values = json.loads(bench.helm("get", "values", "network-operator", "-n", "nvidia-network-operator", "-o", "json"))
    networks = "/var/lib/rancher/k3s/agent/etc/cni/net.d"
    assert values["operator"] == {"cniBinDirectory": "/var/lib/rancher/k3s/data/cni", "cniNetworkDirectory": networks}
    assert json.loads(bench.get("macvlannetworks", "roce")["spec"]["ipam"])["confDir"] == f"{networks}/nv-ipam.d"
    assert bench.play(**NETWORK).writes == []


def test_mig_goes_through_the_nodes_within_the_budget(start):
    bench, scene = start(a={}, b={}, c={})
    assert bench.play(**GPU, gpu_operator_mig_strategy="mixed").rc == 0
    scene.begin()
    assert bench.play(**GPU, gpu_operator_mig_strategy="mixed", gpu_operator_mig="1g.10gb").rc == 0
    changing, most = {}, 0
    for node in scene.versions():
        asked = node["metadata"]["labels"].get("nvidia.com/mig.config") == "all-1g.10gb"
        changing[node["metadata"]["name"]] = (
            asked and node["status"]["allocatable"].get("nvidia.com/mig-1g.10gb") != "56"
        )
        most = max(most, sum(changing.values()))
    assert (most, [bench.offers(name, "nvidia.com/mig-1g.10gb") for name in "abc"]) == (1, ["56"] * 3)


def test_mig_that_reboots_waits_for_consent(start):
    bench, scene = start("gke", gpu={})
    run = bench.play(**GPU, **PLAIN, gpu_operator_mig="1g.10gb")
    assert "WITH_REBOOT" not in str(bench.policy()["migManager"])
    assert scene.label("gpu", "nvidia.com/mig.config") in (None, "all-disabled")
    assert "the MIG layout of gpu is withheld: accel_reboot is never" in run.out


def test_a_first_ofed_loads_within_the_budget_on_a_cluster_in_service(start):
    bench, scene = start("metal", a={"nics": 2}, b={"nics": 2})
    assert bench.play(accel_rdma_owner="image").rc == 0
    scene.begin()
    assert bench.play(**NETWORK, accel_rdma_owner="operator").rc == 0
    assert all("drain-required" in scene.values(name, "nvidia.com/ofed-driver-upgrade-state") for name in "ab")
    assert scene.most_cordoned() == 1


def test_a_card_in_a_cpu_node_with_another_kernel_holds_nothing_up(start):
    bench, scene = start("metal", gpu={"nics": 2})
    scene.cluster.set_node("cpu", nics=1, kernel="5.15.0-100-generic")
    assert bench.play(network_operator_timeout=45).rc == 0


def test_a_node_for_virtual_machines_is_not_waited_for(start):
    bench, _ = start(gpu={}, guests={"labels": {"nvidia.com/gpu.workload.config": "vm-passthrough"}, "healthy_gpus": 0})
    assert bench.play(**GPU, gpu_operator_timeout=45).rc == 0


def test_a_removed_operators_labels_are_no_evidence(start):
    bench, scene = start(own={"driver": "580.95.05", "labels": {"accel.fleet/driver-owner": "image"}}, bare={})
    assert bench.play(**GPU).rc == bench.play(**GPU, gpu_operator_state="absent").rc == 0
    assert scene.label("own", DRIVER_GATE) is None
    scene.set_labels("bare", {DRIVER_GATE: "pre-installed"})
    scene.cluster.remove_node("own")
    scene.until(lambda: not scene.node("own") and bench.offers("bare") != "8", "the nodes to settle")
    assert (bench.play(**GPU, gpu_operator_timeout=45).rc, bench.offers("bare")) == (0, "8")


def test_dra_is_removed_past_the_operators_own_claims(start):
    bench, scene = start(gpu={})
    assert bench.play(**GPU, gpu_operator_dra=True).rc == 0
    scene.api.patch(
        "/api/v1/namespaces/gpu-operator", {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}}
    )
    claims = "/apis/resource.k8s.io/v1/namespaces/gpu-operator/resourceclaims"
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com", "adminAccess": True}}
    scene.api.post(claims, {"metadata": {"name": "monitor"}, "spec": {"devices": {"requests": [request]}}})
    result = {"request": "gpu", "driver": "gpu.nvidia.com", "pool": "gpu", "device": "gpu-0", "adminAccess": True}
    user = {"apiGroup": "apps", "resource": "daemonsets", "name": "monitor", "uid": scene.owner["uid"]}
    status = {"allocation": {"devices": {"results": [result]}}, "reservedFor": [user]}
    scene.api.patch(f"{claims}/monitor/status", {"status": status})
    assert bench.play(**GPU, gpu_operator_state="absent").rc == 0
    assert bench.helm("list", "-A", "-q") == ""


def test_another_clusters_id_stops_the_run_before_any_write(start):
    bench, scene = start(gpu={})
    run = bench.play(accel_cluster_id="00000000-0000-4000-8000-000000000000")
    own = scene.api.get("/api/v1/namespaces/kube-system")["metadata"]["uid"]
    assert (run.rc, run.writes, f"leads to the cluster {own}" in run.out) == (2, [], True)
    assert bench.play(**GPU, accel_cluster_id=own.upper()).rc == 0
