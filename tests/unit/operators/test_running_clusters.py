"""What runs already is not disturbed by a node that joins, by a group that scales to zero, or by its adoption."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._base.redaction import secrets_in
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.catalog import OPERATORS, agenda
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.gpu import GpuOperator
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.installer import InstallPlan
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.network import NetworkOperator
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.nodewright import Nodewright

from tests.unit.operators.conftest import job, node, site, withheld

GPUS = {"nvidia.com/gpu": "8"}
NETWORK, TUNING = InstallPlan("26.4.1"), InstallPlan("v0.15.1")
TYPE = "node.kubernetes.io/instance-type"
BY_HAND = {
    "apiVersion": "mellanox.com/v1alpha1",
    "kind": "NicClusterPolicy",
    "metadata": {"name": "nic-cluster-policy"},
    "spec": {
        "ofedDriver": {"image": "a", "repository": "b", "version": "1", "upgradePolicy": {"autoUpgrade": False}},
        "rdmaSharedDevicePlugin": {"image": "plugin", "repository": "ghcr.io/mellanox", "version": "v1.5.2"},
    },
}


def gpu_policy(**spec):
    return {"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "policy"}, "spec": spec}


def test_a_policy_is_not_split_under_running_work_even_with_leave_to_reboot():
    nodes = node(nics=True, offers=GPUS), node("new", nics=True, owner="host")
    operator = NetworkOperator(site(*nodes, BY_HAND, job(), accel_reboot="auto"))
    assert "undrained" in withheld(operator, BY_HAND, operator.resources(NETWORK)[0])


def test_an_adopted_nic_policy_keeps_its_images_and_starts_no_roll():
    operator = NetworkOperator(site(node(nics=True, offers=GPUS), BY_HAND, job()))
    (wanted,) = operator.resources(InstallPlan("25.1.0"))
    assert BY_HAND["spec"]["rdmaSharedDevicePlugin"].items() <= wanted["spec"]["rdmaSharedDevicePlugin"].items()
    assert wanted["spec"]["ofedDriver"]["upgradePolicy"]["autoUpgrade"] is False
    assert "OFED driver is withheld" in withheld(operator, BY_HAND, wanted)


def test_no_image_of_an_earlier_release_is_guessed():
    with pytest.raises(FleetError, match=r"network_operator_policy\.rdmaSharedDevicePlugin"):
        NetworkOperator(site(node(nics=True))).resources(InstallPlan("25.1.0"))


def test_a_driver_that_the_policy_does_not_name_stays():
    running = node(offers=GPUS, labels={"nvidia.com/cuda.driver-version.full": "570.172.08"})
    operator = GpuOperator(site(running, gpu_policy(driver={"enabled": True})))
    assert operator.setup().values["driver"]["version"] == "570.172.08"


@pytest.mark.parametrize("after", [{"enabled": False}, {"enabled": True, "useNvidiaDriverCRD": True}])
def test_the_drivers_daemon_set_is_not_taken_from_under_running_work(after):
    live = gpu_policy(driver={"enabled": True})
    operator = GpuOperator(site(node(offers=GPUS), live, job(), accel_reboot="auto"))
    assert "undrained" in withheld(operator, live, gpu_policy(driver=after))


def test_amds_driver_is_upgraded_under_running_work_but_not_switched_off():
    def config(**driver):
        spec = {"selector": {}, "driver": driver}
        return {"apiVersion": "amd.com/v1alpha1", "kind": "DeviceConfig", "metadata": {"name": "a"}, "spec": spec}

    live = config(enable=True, version="1")
    operator = OPERATORS["amd_operator"](site(node(model="mi300x"), live, job(), accel_reboot="auto"))
    assert withheld(operator, live, config(enable=True, version="2")) is None
    assert "undrained" in withheld(operator, live, config(enable=False))
    assert "undrained" in withheld(operator, live, None)


def test_a_device_plugin_that_the_policy_turns_off_is_not_waited_for():
    bare = node(service="eks", labels={"nvidia.com/gpu.present": "true"})
    operator = GpuOperator(site(bare, gpu_policy(devicePlugin={"enabled": False})))
    assert operator.node_blocker(operator.nodes()[0]) is None


def test_an_empty_gpu_group_beside_amazon_linux_keeps_its_driver():
    system = node("cpu", model=None, system="Amazon Linux 2023.6", labels={"eks.amazonaws.com/nodegroup": "s"})
    live = gpu_policy(driver={"enabled": True, "version": "580.173.02"})
    assert GpuOperator(site(system, live, accel_accelerator="h100")).setup().values["driver"]["enabled"] is True


def test_an_empty_gpu_group_keeps_its_ofed_and_its_tuning():
    (policy,) = NetworkOperator(site(node(nics=True))).resources(NETWORK)
    assert NetworkOperator(site(node("cpu", model=None), policy)).resources(NETWORK) == [policy]

    cos = "Container-Optimized OS from Google"
    cpu = node("cpu", model=None, system=cos, labels={"cloud.google.com/gke-nodepool": "s"})
    (live,) = Nodewright(site(cpu, node(service="gke"), accel_reboot="auto")).resources(TUNING)
    (named,) = Nodewright(site(cpu, live, accel_accelerator="h100", accel_reboot="auto")).resources(TUNING)
    assert named["spec"]["nodeSelectors"] == live["spec"]["nodeSelectors"]
    assert Nodewright(site(cpu, live)).keeps(live)
    assert not Nodewright(site(cpu, node(service="gke"), live)).keeps(live)


def test_without_leave_a_wider_selector_reboots_no_node():
    first, new = node(service="aks"), node("new", service="aks", labels={TYPE: "Standard_NC80adis_H100_v5"})
    (live,) = Nodewright(site(first, accel_intent="inference", accel_reboot="auto")).resources(TUNING)
    operator = Nodewright(site(first, new, live, accel_intent="inference"))
    assert operator.resources(TUNING) == [live]
    assert operator.pending == ["tuning would interrupt new, and accel_reboot is never"]
    assert operator.node_blocker(operator.nodes()[1]) is None


def test_a_package_that_would_reboot_cos_for_ever_is_refused():
    packages = {"mine": {"image": "a/b", "version": "1.0.0", "interrupt": {"type": "reboot"}}}
    with pytest.raises(FleetError, match="The package mine reboots"):
        Nodewright(site(node(service="gke"), nodewright_packages=packages)).setup()


@pytest.mark.parametrize(
    "nodes",
    [[node(service="eks", labels={TYPE: "dl1.24xlarge"})], [node(owner="host"), node("no-ssh", model=None)]],
    ids=["unlisted-instance-type", "beside-hosts"],
)
def test_hardware_that_nothing_tells_is_left_to_discovery(nodes):
    assert agenda(site(*nodes))[0].name == "feature_discovery"


@pytest.mark.parametrize(
    ("role", "key", "value"),
    [
        ("nodewright", "packages", {"mine": {"interrupt": "reboot"}}),
        ("network_operator", "policy", {"ofedDriver": True}),
        ("amd_operator", "device_config", {"selector": "a=b"}),
        ("gaudi_operator", "policy", {"node_selector": "a=b"}),
        ("gpu_operator", "values", {"driver": None}),
    ],
)
def test_text_in_the_place_of_a_map_is_named(role, key, value):
    with pytest.raises(FleetError, match=rf"{role}_{key}\.\S+ must be a map"):
        OPERATORS[role](site(**{f"{role}_{key}": value}))


def test_an_environment_variable_named_as_a_key_or_secret_is_hidden():
    env = [{"name": name, "value": name.lower()} for name in ("CLIENT_SECRET", "NGC_KEY", "MONKEY")]
    assert list(secrets_in({"env": env, "tolerations": [{"key": "sku"}]})) == ["client_secret", "ngc_key"]


@pytest.mark.parametrize(
    ("role", "key", "text"),
    [
        ("network_operator", "policy", "{ofedDriver: {env: [{name: REPO_TOKEN, value: hunter-two}]}}"),
        ("network_operator", "networks", "[{name: a, type: sriov, ipam: {password: hunter-two}}]"),
        ("amd_operator", "device_config", "{driver: {password: hunter-two}}"),
        ("nodewright", "packages", "{mine: {env: [{name: API_KEY, value: hunter-two}]}}"),
        ("gaudi_operator", "bmc", "{username: me, password: hunter-two, servers: [{node: a, hostname: b}]}"),
        ("gpu_operator", "values", "{driver: {password: hunter-two}}"),
    ],
)
def test_a_secret_in_a_variable_that_came_as_text_is_hidden(role, key, text):
    assert OPERATORS[role](site(**{f"{role}_{key}": text})).secrets() == ["hunter-two"]


@pytest.mark.parametrize("role", ["nodewright", "gaudi_operator"])
def test_a_node_selector_is_read_as_it_was_typed(role):
    def selected(value):
        nodes = [node(name, model="gaudi3", labels={"a": name}) for name in ("true", "7", "22.10")]
        return [one.name for one in OPERATORS[role](site(*nodes, **{f"{role}_node_selector": {"a": value}})).nodes()]

    assert [selected(value) for value in (True, 7, "22.10")] == [["true"], ["7"], ["22.10"]]
    with pytest.raises(FleetError, match=rf"{role}_node_selector\.a is '22\.1'.*put it in quotes"):
        selected(22.10)
