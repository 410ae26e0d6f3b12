"""The Network Operator's objects for the rails."""

import json

import pytest
import yaml
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.schema import schema_errors, schemas
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.network import NetworkOperator

NAMED = {"subnets": ["10.10.0.0/24", "10.10.1.0/24"], "gateway": 254, "nics": ["ens1", "ens2"]}


HOME = {
    "apiVersion": "v1",
    "kind": "Namespace",
    "metadata": {"name": "nvidia-network-operator", "managedFields": [{"manager": "accel-fleet-network_operator"}]},
}


def host(make, name, interface="ens1", last=248, layer="ethernet", net=0, state="verified"):
    node = make.node(name, nics=True, owner="host")
    rail = {
        "vendor": "mellanox",
        "interface": interface,
        "link_layer": layer,
        "address": f"10.10.{net}.1/24",
        "gateway": None,
    }
    network = {
        "rails": [{**rail, "pods": [f"10.10.{net}.129", f"10.10.{net}.{last}"]}],
        "mtu": 9000,
        "nccl": {},
        "pods_per_node": 8,
    }
    record = {"format": 1, "accelerators": 8, "state": state, "rails": network}
    node["metadata"]["annotations"]["accel.fleet/node"] = json.dumps(record)
    return node


def planned(make, *objects, **variables):
    operator = NetworkOperator(make.site(HOME, *objects, **variables))
    setup = operator.setup()
    return (
        operator,
        setup,
        {(obj["kind"], obj["metadata"]["name"]): obj for obj in operator.resources(make.plan("26.4.1"))},
    )


def selectors(found):
    config = json.loads(found["NicClusterPolicy", "nic-cluster-policy"]["spec"]["rdmaSharedDevicePlugin"]["config"])
    return {entry["resourceName"]: entry["selectors"] for entry in config["configList"]}


def test_each_rail_gets_a_resource_a_network_and_a_range_without_the_hosts(make):
    _operator, setup, found = planned(make, make.node(nics=True), accel_rails=NAMED)
    assert selectors(found) == {
        "rdma_shared_device_a": {"vendors": ["15b3"]},
        "accel_rail_ens1": {"ifNames": ["ens1"]},
        "accel_rail_ens2": {"ifNames": ["ens2"]},
    }
    assert found["MacvlanNetwork", "rail-10-10-1-129-ens2"]["spec"]["master"] == "ens2"
    pool = found["IPPool", "rail-10-10-1-129"]["spec"]
    assert pool["exclusions"] == [
        {"startIP": "10.10.1.0", "endIP": "10.10.1.128"},
        {"startIP": "10.10.1.249", "endIP": "10.10.1.255"},
    ]
    assert (pool["gateway"], pool["routes"]) == ("10.10.1.254", [{"dst": "10.10.0.0/23"}])
    assert pool["nodeSelector"]["nodeSelectorTerms"][0]["matchExpressions"][0]["values"] == [
        setup.labels["gpu"]["accel.fleet/rails"]
    ]


def test_machines_with_other_names_share_a_range_and_all_fits_the_real_crds(make, shared):
    found = planned(make, host(make, "a"), host(make, "b", "ibp25s0", layer="infiniband"))[2]
    assert sorted(kind for kind, _name in found) == [
        "ConfigMap",
        "IPPool",
        "IPoIBNetwork",
        "MacvlanNetwork",
        "NicClusterPolicy",
    ]
    files = [
        path
        for folder in ("network-operator", "nv-ipam")
        for path in (shared / "upstream" / folder).glob("*/crds/*.yaml")
    ]
    real = schemas(crd for path in files for crd in yaml.load_all(path.read_text(), yaml.CSafeLoader) if crd)
    for obj in [*found.values(), *planned(make, make.node(nics=True), accel_rails=NAMED)[2].values()]:
        assert obj["kind"] == "ConfigMap" or not list(schema_errors(obj, real[obj["apiVersion"], obj["kind"]]))


def test_a_forgotten_declaration_changes_nothing_and_false_waits_for_the_pods(make):
    node = make.node(nics=True)
    _operator, setup, found = planned(make, node, accel_rails=NAMED)
    live = [node, *setup.objects, *found.values()]
    assert planned(make, *live)[2] == planned(make, *live, accel_rails={"subnets": NAMED["subnets"]})[2] == found
    user = make.job(annotations={"k8s.v1.cni.cncf.io/networks": "default/rail-10-10-0-129-ens1"})
    operator, _setup, left = planned(make, *live, user, accel_rails=False)
    network = found["MacvlanNetwork", "rail-10-10-0-129-ens1"]
    assert list(selectors(left)) == ["rdma_shared_device_a"] and len(left) == 1 and not operator.keeps(network)
    assert "pods use it on gpu" in operator.site.gate.withholds(operator.disruptions(network, None))
    pool = found["IPPool", "rail-10-10-0-129"]
    resized = {**pool, "spec": {**pool["spec"], "perNodeBlockSize": 4}}
    assert "pods use it on gpu" in operator.site.gate.withholds(operator.disruptions(pool, resized))


def test_what_cannot_be_done_is_said(make):
    operator = planned(make, make.node(nics=True), accel_rails={"subnets": NAMED["subnets"]})[0]
    assert "name their interfaces in accel_rails.nics" in operator.pending[0]
    operator, _setup, found = planned(make, host(make, "a"), host(make, "b", last=200))
    assert "overlap and differ" in operator.pending[0] and len(found) == 1
    with pytest.raises(FleetError, match="room for 1 of 2 nodes"):
        planned(make, host(make, "a", last=136), host(make, "b", last=136))
    theirs = [{"name": "a", "type": "macvlan", "interface": "eth1", "subnet": "10.10.0.0/25"}]
    with pytest.raises(FleetError, match="overlaps the network a"):
        planned(make, host(make, "a"), network_operator_networks=theirs)


def test_an_older_operator_and_a_plugin_that_is_switched_off_get_no_rails_and_say_so(make):
    for variables, words in (
        ({"network_operator_version": "25.10.0"}, "need the release 26.1"),
        ({"network_operator_shared_devices": False}, "shared_devices is false"),
    ):
        operator, setup, found = planned(make, host(make, "a"), **variables)
        assert words in operator.pending[0] and len(found) == 1 and setup.labels["a"]["accel.fleet/rails"] is None


def test_a_host_device_network_takes_no_rail_away(make):
    theirs = [{"name": "store", "type": "host-device", "subnet": "10.51.0.0/16"}]
    assert "accel_rail_ens1" in selectors(planned(make, host(make, "a"), network_operator_networks=theirs)[2])


def test_the_networks_wait_until_a_change_has_reached_every_host(make):
    live = planned(make, host(make, "a"), host(make, "b"))[2]
    operator, setup, found = planned(make, *live.values(), host(make, "a", net=9), host(make, "b", state="pending"))
    assert "has yet to reach b" in operator.pending[0] and len(found) == 1 and not setup.labels
    assert all(map(operator.keeps, [obj for obj in live.values() if obj["kind"] != "NicClusterPolicy"]))
    assert ("IPPool", "rail-10-10-9-129") in planned(
        make, *live.values(), host(make, "a", net=9), host(make, "b", net=9)
    )[2]


def test_a_selector_picks_the_nodes_without_ssh_and_each_offers_as_many_units_as_it_has_addresses(make):
    nodes = [make.node("train", nics=True, labels={"role": "train"}), make.node("infer", nics=True)]
    _operator, setup, found = planned(
        make, *nodes, accel_rails={**NAMED, "node_selector": {"role": "train"}, "pods": {"per_node": 4}}
    )
    assert [setup.labels[name]["accel.fleet/rails"] for name in ("train", "infer")] == ["10.10.0.129", None]
    config = json.loads(found["NicClusterPolicy", "nic-cluster-policy"]["spec"]["rdmaSharedDevicePlugin"]["config"])
    assert [entry["rdmaHcaMax"] for entry in config["configList"]] == [63, 4, 4]


def test_the_sites_own_plugins_stay_and_a_teams_config_map_is_not_believed(make):
    own = {
        "secondaryNetwork": {"cniPlugins": {"version": "mine"}},
        "nvIpam": {"version": "mine", "enableWebhook": True},
    }
    policy = {
        "apiVersion": "mellanox.com/v1alpha1",
        "kind": "NicClusterPolicy",
        "metadata": {"name": "nic-cluster-policy"},
        "spec": own,
    }
    forged = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"rails": "x"}}
    forged["metadata"] = {"name": "accel-fleet-rails", "namespace": "team", "labels": {"accel.fleet/rails": "true"}}
    spec = planned(make, host(make, "a"), policy, forged)[2]["NicClusterPolicy", "nic-cluster-policy"]["spec"]
    assert (spec["nvIpam"], spec["secondaryNetwork"]["cniPlugins"]) == (own["nvIpam"], {"version": "mine"})
