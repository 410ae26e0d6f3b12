import json

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.nodes import read_node
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.survey import Survey
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.catalog import agenda

TYPE = "node.kubernetes.io/instance-type"


@pytest.mark.parametrize(
    ("capture", "service", "nodes", "each"),
    [
        ("eks-8-nodes", "eks", 8, ("amzn", "2", "p3dn.24xlarge", "v100", 8, 8)),
        ("gke-4-nodes", "gke", 4, ("cos", "", "n1-standard-32", "v100", 4, 4)),
        ("gke-2025-4-nodes", "gke", 4, ("cos", "", "n1-standard-4", "v100", None, 0)),
    ],
)
def test_real_node_lists(shared, make, capture, service, nodes, each):
    items = json.loads((shared / "samples" / "k8s-nodes" / f"{capture}.json").read_text())["items"]
    survey = Survey.of_nodes([read_node(item) for item in items])
    found = [
        (n.os["id"], n.os["version"], n.instance_type, n.model, n.count, n.accelerators_offered) for n in survey.nodes
    ]
    assert (survey.service, found) == (service, [each] * nodes)
    site = make.site(*({**item, "apiVersion": "v1", "kind": "Node"} for item in items))
    assert {site.owner(node, "driver") for node in site.survey.nodes} == {"image"}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({TYPE: "g6e.12xlarge"}, ("nvidia", "l40s", 4)),
        ({TYPE: "Standard_ND96isr_MI300X_v5"}, ("amd", "mi300x", 8)),
        ({TYPE: "Standard_NC24ads_A100_v4"}, ("nvidia", "a100", None)),
        ({TYPE: "BM.GPU.A100-v2.8"}, ("nvidia", "a100", 8)),
        ({TYPE: "BM.GPU4.8"}, ("nvidia", "a100", 8)),
        ({TYPE: "t4g.large"}, (None, None, None)),
        ({TYPE: "p4.made-up"}, (None, None, None)),
        ({"nvidia.com/gpu.product": "NVIDIA-GH200-480GB", "nvidia.com/gpu.count": "1"}, ("nvidia", "gh200", 1)),
        ({"feature.node.kubernetes.io/pci-10de.present": "true"}, ("nvidia", "unknown", None)),
        ({"feature.node.kubernetes.io/pci-1a03.present": "true"}, (None, None, None)),
    ],
    ids=str,
)
def test_hardware_from_labels(make, labels, expected):
    node = read_node(make.node(model=None, labels=labels))
    assert (node.vendor, node.model, node.count) == expected


@pytest.mark.parametrize("service", ["eks", "gke", "aks", "oke", "rke2", "k3s", "k0s"])
def test_each_service_is_recognised(make, service):
    assert read_node(make.node(service=service)).service == service


def test_a_provider_id_alone_is_no_managed_service(make):
    assert read_node({**make.node(), "spec": {"providerID": "aws:///us-east-1a/i-1"}}).service == "none"


def names(site):
    return [operator.name for operator in agenda(site)]


def test_only_what_the_hardware_needs_is_deployed_and_in_order(make):
    assert names(make.site(make.node(owner="host"))) == ["gpu_operator"]
    assert names(make.site(make.node(owner="host", nics=True))) == ["network_operator", "gpu_operator"]
    assert names(make.site(make.node(service="eks"))) == ["nodewright", "gpu_operator"]
    assert names(make.site(make.node(model=None))) == ["feature_discovery"]
    assert names(make.site(make.node(service="eks"), nodewright_state="Unmanaged")) == ["gpu_operator"]


def test_a_group_scaled_to_zero_needs_its_accelerator_named(make):
    cpu = make.node(service="eks", labels={TYPE: "m5.large"})
    assert names(make.site(cpu)) == []
    assert names(make.site(cpu, accel_accelerator="H100")) == ["nodewright", "gpu_operator"]
    with pytest.raises(FleetError, match="Did you mean h100"):
        make.site(cpu, accel_accelerator="h1000")


def test_a_host_that_was_not_reached_never_falls_to_the_operator(make):
    site = make.site(make.node(), ssh_hosts={"gpu": {}})
    (node,) = site.survey.nodes
    assert (site.owner(node, "driver"), site.waits_for(node)) == ("host", "is not prepared over SSH yet")


def test_check_mode_foresees_what_the_node_play_would_record(make):
    foreseen = {"gpu": make.node(owner="host", nics=True)["metadata"]}
    bare = make.node(model=None)
    assert names(make.site(bare, ssh_hosts=foreseen, check_mode=True)) == ["network_operator", "gpu_operator"]
    assert names(make.site(bare, ssh_hosts=foreseen)) == []


def test_a_group_scaled_to_zero_is_taken_to_run_the_workers_system(make):
    etcd = make.node("etcd", model=None, system="Debian GNU/Linux 12", labels={"node-role.kubernetes.io/etcd": "true"})
    (expected,) = make.site(etcd, make.node("cpu", model=None), accel_accelerator="h100").survey.expected
    assert expected.os["id"] == "ubuntu"


def test_dra_devices_are_counted_by_driver_and_node_at_each_look(make):
    def devices(driver, node, count):
        spec = {"driver": driver, "nodeName": node, "devices": [{}] * count}
        return {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "spec": spec}

    others = devices("gpu.nvidia.com", "other", 8), devices("gaudi.example.com", "gpu", 2)
    site = make.site(make.node(offers={"nvidia.com/gpu": "1"}), devices("gpu.nvidia.com", "gpu", 4), *others)
    (node,) = site.survey.nodes
    assert [site.offered(node, driver) for driver in (None, "gpu.nvidia.com", "*gaudi*", "gpu.amd.com")] == [1, 4, 2, 0]
    site.cluster.objects.append(devices("gpu.nvidia.com", "gpu", 4))
    site.look_again()
    assert site.offered(node, "gpu.nvidia.com") == 8
