"""The refusals that look across the inventory."""

from types import SimpleNamespace

import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._config.rails import RailSettings
from ansible_collections.accel.fleet.plugins.plugin_utils._rollout.rails import clashes

RAILS = {"subnets": ["10.10.0.0/24", "10.10.1.0/24"], "gateway": 254}


def asked(rails=2, kubelet=False, boot=None):
    links = [{"rail": number} for number in range(rails)]
    facts = {"accelerators": [{}] * rails, "rdma_links": links, "stack": {"rails": []}, "kubelet": {"present": kubelet}}
    return {"ansible_facts": {"accel": {**facts, "boot_id": boot}}}


def refusal(hosts, rails=RAILS, in_inventory=True):
    """The run is limited to the first host."""
    hosts = {name: {**({"accel_rails": rails} if in_inventory else {}), **own} for name, own in hosts.items()}
    first = next(iter(hosts))
    own = {**hosts[first], **({} if in_inventory else {"accel_rails": rails})}
    task = SimpleNamespace(
        host=first,
        play_hosts=[first],
        group=lambda name: [host for host in hosts if (host == "cluster") == (name == "accel_clusters")],
        variables_of=hosts.get,
        variable=own.get,
        raw_variables_of=hosts.get,
        describe=str,
    )
    return clashes.find_clashes(task, RailSettings(own.get))[0]


REFUSED = {
    "duplicate-outside-the-limit": ({"a-2": {}, "b-02": {}}, "a-2 and b-02 would have the same address 10.10.0.2."),
    "duplicate-by-address": (
        {"x": {"accel_rail_addresses": ["10.9.0.1/24", "10.10.1.1/24"]}},
        "gpu-1 and x would have the same address 10.10.1.1",
    ),
    "offset": ({"gpu-300": {}}, "gpu-300: The offset 300, from the name gpu-300, is outside 10.10.0.0/24"),
    "count": ({"gpu-2": asked(4)}, "gpu-2: accel_rails has 2 subnets, and this host has 4 rails"),
    "class": (
        {"gpu-2": {"accel_rails": {"lossless": {"dscp": 26, "priority": 5}}}},
        "gpu-2: accel_rails.lossless: DSCP 26",
    ),
    "management": (
        {"head": {"accel_rails": False, "ansible_host": "10.10.1.9"}},
        "10.10.1.0/24 overlaps the management network, where head is",
    ),
    "nested-subnets": (
        {"gpu-2": {"accel_rails": {"subnets": ["10.10.0.0/16"]}}},
        "10.10.0.0/16 of gpu-2 overlaps 10.10.0.0/24",
    ),
    "anothers-gateway": ({"gpu-254": {"accel_rails": {"subnets": RAILS["subnets"]}}}, "other hosts' gateway"),
}


@pytest.mark.parametrize(("others", "message"), REFUSED.values(), ids=REFUSED)
def test_refusals(others, message):
    assert message in refusal({"gpu-1": asked(), **others})


def test_a_declaration_of_the_play_stands_for_every_host():
    assert "same address" in refusal({"gpu-1": asked(), "dgx-1": {}}, in_inventory=False)


def test_hosts_without_rails_and_second_names_claim_nothing():
    others = {"cpu-1": asked(0), "head": {}, "old-1": {"accel_rails": "false"}, "alias-1": asked(boot="b")}
    assert refusal({"gpu-1": asked(boot="b"), **others}) == ""
    assert "set accel_rails to false on it" in refusal({"gpu-1": asked(), "cpu-1": {}})


def test_a_single_rail_can_clash_with_anothers_second_in_a_shared_subnet():
    assert "same address 10.10.0.33" in refusal({"gpu-1": asked(), "one-33": asked(1)}, {"subnets": "10.10.0.0/24"})


class Cluster:
    def __init__(self, *objects):
        self.objects = objects

    def each(self, _version, kind):
        return [one for one in self.objects if one["kind"] == kind and one.get("apiVersion", _version) == _version]

    def get(self, _version, kind, name, _namespace):
        return next((one for one in self.each("", kind) if one["metadata"]["name"] == name), None)


KUBEADM = {"ClusterConfiguration": "networking:\n  podSubnet: fd00::/48,10.0.0.0/12\n"}
NETWORKS = {
    "node": ({"kind": "Node", "spec": {"podCIDRs": ["fd00::/64", "10.10.1.0/26"]}}, "pod network, 10.10.1.0/26"),
    "services": ({"kind": "ServiceCIDR", "spec": {"cidrs": ["10.10.0.0/16"]}}, "service network, 10.10.0.0/16"),
    "calico": (
        {"apiVersion": "crd.projectcalico.org/v1", "kind": "IPPool", "spec": {"cidr": "10.8.0.0/14"}},
        "pod network",
    ),
    "kubeadm": (
        {"kind": "ConfigMap", "metadata": {"name": "kubeadm-config"}, "data": KUBEADM},
        "pod network, 10.0.0.0/12",
    ),
}


@pytest.mark.parametrize(("found", "message"), NETWORKS.values(), ids=NETWORKS)
def test_a_clusters_networks(monkeypatch, found, message):
    monkeypatch.setattr(clashes, "_clusters", lambda *_: [Cluster(found)])
    assert f"overlaps the cluster's {message}" in refusal({"gpu-1": asked(kubelet=True)})


def test_in_a_cluster_the_upper_half_is_the_pods_and_must_have_room(monkeypatch):
    assert refusal({"gpu-1": asked(), "gpu-130": {}}) == ""
    monkeypatch.setattr(clashes, "_clusters", lambda *_: [Cluster()])
    assert "10.10.0.129 to 10.10.0.248 are the pods'" in refusal({"gpu-1": asked(kubelet=True), "gpu-130": {}})
    sixteen = {f"gpu-{n}": asked(kubelet=True) for n in range(1, 17)}
    assert "room for 15 of 16 nodes" in refusal(sixteen)
    assert refusal(sixteen, {**RAILS, "pods": {"first": 65}}) == refusal(sixteen, {**RAILS, "pods": False}) == ""


def test_the_range_of_a_cluster_without_ssh_is_kept_free_of_hosts_too():
    cluster = {"accel_rails": {**RAILS, "nics": ["ens1", "ens2"]}}
    assert "slurm-130 would have 10.10.0.130" in refusal({"gpu-1": asked(), "slurm-130": {}, "cluster": cluster})


def test_a_pool_of_the_sites_own_addresses(monkeypatch):
    pool = {
        "apiVersion": "nv-ipam.nvidia.com/v1alpha1",
        "kind": "IPPool",
        "metadata": {"name": "site"},
        "spec": {"subnet": "10.10.0.0/24"},
    }
    monkeypatch.setattr(clashes, "_clusters", lambda *_: [Cluster(pool)])
    assert "the IPPool site" in refusal({"gpu-1": asked(kubelet=True)})
