import pytest
import yaml
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.schema import schema_errors, schemas
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.network import NetworkOperator

MACVLAN = {"name": "a", "type": "macvlan", "interface": "eth1", "subnet": "10.1.0.0/24", "gateway": "10.1.0.1"}
IPOIB = {"name": "b", "type": "ipoib", "interface": "ib0", "subnet": "10.2.0.0/24"}
DEVICE = {"name": "c", "type": "host-device", "subnet": "10.3.0.0/24"}
VF = {"name": "d", "type": "sriov", "subnet": "10.4.0.0/24", "vlan": 7, "mtu": 9000}
IB_VF = {"name": "e", "type": "sriov", "link": "infiniband", "interface": "ib1", "ipam": {"type": "whereabouts"}}


def resources(make, *objects, **variables):
    found = NetworkOperator(make.site(*objects, **variables)).resources(make.plan("26.4.1"))
    return {obj["kind"]: obj for obj in found}


def test_the_policy_states_drain_and_parallelism_and_unloads_nothing_unasked(make):
    driver = resources(make, make.node(nics=True))["NicClusterPolicy"]["spec"]["ofedDriver"]
    assert driver["upgradePolicy"]["maxParallelUpgrades"] == 1
    assert driver["upgradePolicy"]["drain"] == {
        "enable": True,
        "force": False,
        "deleteEmptyDir": True,
        "timeoutSeconds": 600,
    }
    assert driver["env"] == [{"name": "UNLOAD_STORAGE_MODULES", "value": "false"}]
    asked = resources(make, make.node(nics=True), network_operator_unload_storage_modules="yes")
    assert asked["NicClusterPolicy"]["spec"]["ofedDriver"]["env"][0]["value"] == "true"


def test_a_hosts_ofed_is_never_doubled(make):
    host = make.node("a", nics=True, owner="host")
    assert "ofedDriver" not in resources(make, host)["NicClusterPolicy"]["spec"]
    mixed = resources(make, host, make.node("b", nics=True))
    assert "ofedDriver" not in mixed["NicClusterPolicy"]["spec"]
    assert mixed["NicNodePolicy"]["spec"]["nodeSelector"] == {"accel.fleet/rdma-owner": "operator"}
    with pytest.raises(FleetError, match="one owner"):
        NetworkOperator(make.site(host, network_operator_policy={"ofedDriver": {"version": "1"}})).setup()


def test_a_hand_made_policy_keeps_its_driver_and_its_devices(make):
    spec = {"ofedDriver": {"version": "old", "repository": "mine.example"}, "rdmaSharedDevicePlugin": {"config": "{}"}}
    live = {
        "apiVersion": "mellanox.com/v1alpha1",
        "kind": "NicClusterPolicy",
        "metadata": {"name": "nic-cluster-policy"},
    }
    ours = resources(make, make.node(nics=True), {**live, "spec": spec})["NicClusterPolicy"]["spec"]
    assert spec["ofedDriver"].items() <= ours["ofedDriver"].items()
    assert ours["rdmaSharedDevicePlugin"]["config"] == "{}"


def test_every_resource_fits_the_real_crds(make, shared):
    folders = ("network-operator", "sriov-network-operator", "nv-ipam")
    files = [path for folder in folders for path in (shared / "upstream" / folder).glob("*/crds/*.yaml")]
    real = schemas(crd for path in files for crd in yaml.load_all(path.read_text(), yaml.CSafeLoader) if crd)
    plain = resources(make, make.node(nics=True), network_operator_networks=[MACVLAN, IPOIB, DEVICE])
    mixed = resources(
        make, make.node("a", nics=True, owner="host"), make.node(nics=True), network_operator_networks=[VF, IB_VF]
    )
    assert len({*plain, *mixed}) == 10
    for obj in [*plain.values(), *mixed.values()]:
        assert schema_errors(obj, real[obj["apiVersion"], obj["kind"]]) == []


@pytest.mark.parametrize(
    ("networks", "message"),
    [
        (["roce"], "must be a map"),
        ([{**MACVLAN, "type": "macvlam"}], "Did you mean macvlan"),
        ([{**MACVLAN, "subnett": 1}], "Did you mean subnet"),
        ([{**MACVLAN, "interface": ""}], "needs an interface"),
        ([{**MACVLAN, "subnet": "10.1.0.5/24"}], "host bits set"),
        ([{**MACVLAN, "gateway": "10.9.0.1"}], "outside 10.1.0.0/24"),
        ([MACVLAN, {**IPOIB, "subnet": "10.0.0.0/8"}], "overlap"),
        ([MACVLAN, MACVLAN], "has the name a too"),
        ([DEVICE, VF], "claim the same cards"),
    ],
)
def test_bad_networks(make, networks, message):
    with pytest.raises(FleetError, match=message):
        NetworkOperator(make.site(network_operator_networks=networks))
