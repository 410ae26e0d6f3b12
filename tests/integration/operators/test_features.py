"""What the roles make of a cluster: owners, sharing, networks, tuning, and failures that explain themselves."""

import base64
import json

import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._disruption.handover import move_operators_off
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.client import Cluster, Target
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.record import record_patch

GPU = {"role": "gpu_operator"}
NETWORK = {"role": "network_operator"}
H100 = {"accelerator": "h100", "gpus": 8, "nics": 8}


@pytest.fixture(scope="module", autouse=True)
def cluster(bench):
    bench.cluster.up(nodes=[{"name": "one", **H100}, {"name": "two", **H100}])
    return bench.cluster


def record(cluster, name, owner):
    """What the nodes playbook leaves on a Node."""
    owners = {**dict.fromkeys(("driver", "toolkit", "rdma"), owner), "tuning": "host"}
    fields = {"accelerators": 8, "nics": 8, "state": "verified", "vendor": "nvidia", "model": "h100", "owners": owners}
    path = f"/api/v1/nodes/{name}"
    cluster.api.patch(path, record_patch(cluster.api.get(path), fields))


def pods_on(bench, node):
    return " ".join(
        pod["metadata"]["name"] for pod in bench.get("pods", "-A", f"--field-selector=spec.nodeName={node}")["items"]
    )


def test_unlabelled_metal_gets_one_discovery_and_then_its_operators(bench):
    run = bench.converge(accel_reboot="never")
    workers = [item for item in bench.get("daemonsets", "-A")["items"] if "worker" in item["metadata"]["name"]]
    assert len(workers) == 1
    assert (bench.offers("one"), bench.offers("two", "rdma/rdma_shared_device_a")) == ("8", "63")
    assert "16 x h100 on 2 nodes" in run.out
    assert "would interrupt the h100 nodes, and accel_reboot is never" in run.out
    assert list(bench.get("skyhook", "accel-h100")["spec"]["packages"]) == ["accel-live"]


def test_a_failing_package_is_named_with_its_node(bench, cluster):
    cluster.set_node("one", faults=["package"])
    run = bench.play(role="nodewright", nodewright_timeout=20)
    cluster.set_node("one", faults=[])
    assert run.rc == 2
    assert "one is erroring" in run.out
    assert "package accel-" in run.out


def test_allowed_reboots_have_a_budget(bench):
    bench.converge(role="nodewright")
    skyhook = bench.get("skyhook", "accel-h100")
    assert (skyhook["spec"]["interruptionBudget"], skyhook["status"]["status"]) == ({"count": 1}, "complete")


def test_time_slices_and_mig_change_what_nodes_offer(bench):
    bench.converge(**GPU, gpu_operator_time_slices="4")
    assert bench.offers("one") == "32"
    assert bench.play(**GPU, gpu_operator_mps_clients=2).rc == 0
    assert bench.offers("one") == "16"
    bench.converge(**GPU, gpu_operator_mig="1g.10gb", gpu_operator_mig_strategy="mixed", gpu_operator_mps_clients=1)
    assert bench.offers("two", "nvidia.com/mig-1g.10gb") == "56"
    assert bench.play(**GPU, gpu_operator_mig="disabled").rc == 0
    assert bench.offers("two") == "8"


def test_networks_come_and_go(bench):
    networks = [
        {"name": "roce", "type": "macvlan", "interface": "eth1", "subnet": "10.1.0.0/24"},
        {"name": "ib", "type": "IPoIB", "interface": "ib0", "subnet": "10.2.0.0/24"},
        {"name": "whole", "type": "host-device", "subnet": "10.3.0.0/24"},
    ]
    bench.converge(**NETWORK, network_operator_networks=networks)
    attached = bench.get("network-attachment-definitions", "-A")["items"]
    assert {item["metadata"]["name"] for item in attached} == {"roce", "ib", "whole"}
    bench.converge(**NETWORK, network_operator_networks=[{"name": "vf", "type": "sriov", "subnet": "10.4.0.0/24"}])
    assert int(bench.offers("one", "nvidia.com/vf"))
    assert bench.get("macvlannetworks")["items"] == []
    bench.converge(**NETWORK, network_operator_networks=[])
    assert bench.get("ippools", "-A")["items"] == []


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("driver-build", ["Node two, pod gpu-operator/nvidia-driver-daemonset-", "CrashLoopBackOff", "Warning"]),
        ("no-devices", ["two offers 0 of 8 GPUs", "Node two, pod gpu-operator/nvidia-device-plugin-daemonset-"]),
    ],
)
def test_a_wait_that_fails_names_node_pod_and_events(bench, cluster, fault, expected):
    cluster.set_node("two", faults=[fault])
    if fault == "driver-build":
        cluster.kubectl("delete", "pod", "-n", "gpu-operator", "-l", "app=nvidia-driver-daemonset")
    cluster.wait(lambda: bench.offers("two") != "8", "the fault")
    run = bench.play(**GPU, gpu_operator_timeout=20)
    cluster.set_node("two", faults=[])
    assert run.rc == 2
    assert [text for text in expected if text not in run.out] == []
    assert bench.play(**GPU).rc == 0


def test_a_node_moves_to_its_host_and_back(bench, cluster):
    client = Cluster(Target(str(cluster.kubeconfig)))
    with client.guard.permitting(lambda: None):
        gone = move_operators_off(client, "two", dict.fromkeys(("driver", "toolkit", "rdma"), "host"), 300)
    assert sorted(gone) == ["driver", "rdma", "toolkit"]
    cluster.set_node("two", driver="580.178.04", runtime=True, rdma="doca")
    record(cluster, "two", "host")
    bench.converge()
    assert [name for name in ("mofed", "nvidia-driver", "toolkit") if name in pods_on(bench, "two")] == []
    assert all(name in pods_on(bench, "one") for name in ("mofed", "nvidia-driver", "toolkit"))
    assert bench.offers("one") == bench.offers("two") == "8"

    cluster.set_node("two", driver=None, runtime=False, rdma=None)
    record(cluster, "two", "operator")
    bench.converge()
    assert all(name in pods_on(bench, "two") for name in ("mofed", "nvidia-driver", "toolkit"))


def test_a_vgpu_token_rotates_and_no_secret_shows(bench):
    key, password = "nvapi-key-of-the-test", "proxy-password-of-the-test"
    names = []
    for token in ("first.token.of-the-test", "second.token.of-the-test"):
        variables = {
            "gpu_operator_vgpu_token": token,
            "gpu_operator_vgpu_image": "vgpu-guest-driver-5",
            "gpu_operator_vgpu_version": "580.105.08",
            "gpu_operator_ngc_api_key": key,
            "gpu_operator_values": {"driver": {"env": [{"name": "REPO_PASSWORD", "value": password}]}},
        }
        runs = [bench.play("-vvv", "--diff", *mode, **variables) for mode in (["--check"], [])]
        assert [run.rc for run in runs] == [0, 0]
        for secret in (token, key, password):
            for form in (secret, base64.b64encode(secret.encode()).decode()):
                assert form not in runs[0].out + runs[1].out
        names.append(bench.policy()["driver"]["licensingConfig"]["secretName"])
        stored = bench.get("secret", names[-1], "-n", "gpu-operator")["data"]["client_configuration_token.tok"]
        assert base64.b64decode(stored).decode() == token
    left = {item["metadata"]["name"] for item in bench.get("secrets", "-n", "gpu-operator")["items"]}
    assert left & set(names) == {names[1]}


def test_everything_is_removed_last_to_first(bench):
    roles = ("feature_discovery", "nodewright", "network_operator", "gpu_operator")
    run = bench.converge(**{f"{role}_state": "absent" for role in roles})
    order = [run.out.index(f"uninstall the release {name}") for name in ("gpu", "nvidia-net", "nodew", "node-feature")]
    assert order == sorted(order)
    assert json.loads(bench.helm("list", "-A", "-o", "json")) == []
    assert bench.get("nicclusterpolicies")["items"] == []


def test_dra_publishes_devices_in_place_of_the_plugin(bench):
    bench.converge(**GPU, gpu_operator_dra=True)
    assert {item["spec"]["nodeName"] for item in bench.get("resourceslices")["items"]} == {"one", "two"}
    back = bench.play(**GPU, gpu_operator_dra=False)
    assert (back.rc, back.writes) == (2, [])
    assert "no migration between the device plugin and DRA" in back.out
