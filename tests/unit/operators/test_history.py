"""What the operators' stage makes of a cluster that it did not build."""

from contextlib import nullcontext

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.gpu import GpuOperator
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.installer import InstallPlan
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.network import NetworkOperator
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.nodewright import Nodewright
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.readiness import Readiness

from tests.unit.operators.conftest import job, node, site, withheld
from tests.unit.operators.test_gpu import policy, values
from tests.unit.operators.test_network import MACVLAN
from tests.unit.operators.test_running_clusters import BY_HAND, GPUS, NETWORK

OPEN = {"nvidia.com/gpu.deploy.driver": "true", "nvidia.com/gpu.deploy.container-toolkit": "true"}
TUNING = InstallPlan("v0.15.1")
REBOOTING = {"accel_intent": "inference", "accel_reboot": "auto"}
AMD = {"apiVersion": "amd.com/v1alpha1", "kind": "DeviceConfig", "spec": {"driver": {"enable": True}}}
GAUDI = {"apiVersion": "habanalabs.habana.ai/v1", "kind": "ClusterPolicy", "metadata": {"name": "a"}, "spec": {}}


@pytest.mark.parametrize("asked", ["auto", "host"])
@pytest.mark.parametrize(
    ("component", "machine", "supplier"),
    [
        ("driver", {"labels": OPEN}, policy()),
        ("toolkit", {"labels": OPEN}, policy()),
        ("rdma", {"nics": True}, BY_HAND),
        ("driver", {"model": "mi300x"}, AMD),
        ("driver", {"model": "gaudi3"}, GAUDI),
    ],
    ids=["nvidia", "toolkit", "ofed", "amd", "gaudi"],
)
def test_an_operator_keeps_what_it_supplies_on_a_host_of_the_inventory(component, machine, supplier, asked):
    def owner(*objects):
        seen = site(node(**machine), *objects, ssh_hosts={"gpu": {}}, **{f"accel_{component}_owner": asked})
        return seen.owner(seen.survey.nodes[0], component)

    assert (owner(supplier), owner()) == ("operator", "host")


def test_a_move_that_waits_for_the_nodes_playbook_is_said():
    seen = site(node(labels=OPEN), policy(), ssh_hosts={"gpu": {}}, accel_driver_owner="host")
    assert seen.unmoved(seen.survey.nodes, "driver") == "the driver of gpu becomes the host's with the nodes playbook"
    assert seen.unmoved(seen.survey.nodes, "toolkit") is None


def test_the_oldest_policy_is_the_one_in_force():
    first, second = ({**policy(), "metadata": {"name": name, "creationTimestamp": at}} for name, at in ("a2", "b1"))
    assert site(first, second).gpu_policy["metadata"]["name"] == "b"


def test_a_gate_that_was_closed_before_the_first_install_is_respected():
    closed = site(node(labels={"nvidia.com/gpu.deploy.driver": "false"}))
    assert closed.owner(closed.survey.nodes[0], "driver") == "image"


def test_a_driver_version_that_an_image_makes_moot_is_said():
    operator = GpuOperator(site(node(service="aks"), accel_driver_version=595))
    operator.setup()
    assert any("Driver 595 was asked for and is not installed on gpu" in note for note in operator.notes)


def test_the_operator_drains_as_we_do():
    asked = {"accel_drain_force": True, "accel_drain_timeout": "2m", "accel_protected_selector": "tier=training"}
    roll = values(site(node(), **asked))["driver"]["upgradePolicy"]
    assert roll["gpuPodDeletion"] == {"force": True, "deleteEmptyDir": True, "timeoutSeconds": 120}
    assert roll["waitForCompletion"] == {"podSelector": "tier=training"}


def test_ofed_drains_as_we_do():
    asked = {"accel_drain_force": True, "accel_drain_timeout": "2m", "accel_protected_selector": "tier=training"}
    (ours,) = NetworkOperator(site(node(nics=True), **asked)).resources(NETWORK)
    roll = ours["spec"]["ofedDriver"]["upgradePolicy"]
    assert roll.get("waitForCompletion") == {"podSelector": "tier=training"}
    assert roll["drain"] == {"enable": True, "force": True, "deleteEmptyDir": True, "timeoutSeconds": 120}


@pytest.mark.parametrize(
    ("kind", "supplier", "label"),
    [
        (GpuOperator, policy(), "nvidia.com/gpu-driver-upgrade-state"),
        (NetworkOperator, BY_HAND, "nvidia.com/ofed-driver-upgrade-state"),
    ],
    ids=["gpu", "ofed"],
)
def test_a_failed_upgrade_ends_the_wait_at_once_with_the_way_out(monkeypatch, kind, supplier, label):
    monkeypatch.setattr("time.sleep", lambda _seconds: pytest.fail("it goes on waiting"))
    operator = kind(site(node(nics=True, labels={**OPEN, label: "upgrade-failed"}), supplier))
    with pytest.raises(FleetError, match=f"upgrade-failed.*kubectl label node gpu {label}=upgrade-required"):
        Readiness(operator).wait(changed=True)


def test_mig_does_not_go_on_top_of_forgotten_mps():
    live = policy(devicePlugin={"config": {"name": "accel-device-plugin", "default": "mps-2"}})
    with pytest.raises(FleetError, match="Set gpu_operator_mps_clients to 1"):
        values(site(node(), live, gpu_operator_mig="1g.10gb"))


@pytest.mark.parametrize(
    ("annotation", "used"),
    [
        ("a", True),
        ("b, team/a@net1", True),
        ('[{"name": "a", "interface": "net1"}]', True),
        ("other/a,aa", False),
        ('[{"name": "a", "namespace": "other"}]', False),
    ],
)
def test_a_network_is_in_use_however_a_pod_names_it(annotation, used):
    networks = [{**MACVLAN, "namespace": "team"}]
    network = NetworkOperator(site(node(nics=True), network_operator_networks=networks)).resources(NETWORK)[-1]
    pod = job(annotations={"k8s.v1.cni.cncf.io/networks": annotation})
    assert bool(withheld(NetworkOperator(site(node(nics=True), pod, accel_reboot="auto")), network, None)) == used


def test_an_ofed_with_no_card_node_is_not_waited_for():
    operator = NetworkOperator(site(node("cpu", model=None), {**BY_HAND, "status": {"state": "notReady"}}))
    operator.resources(NETWORK)
    assert operator.blockers() == []


def test_nodewright_is_withheld_from_a_protected_pod_and_told_to_wait_for_later_ones():
    machine = node(service="aks", offers=GPUS)
    (free,) = Nodewright(site(machine, **REBOOTING)).resources(TUNING)
    assert free["spec"]["podNonInterruptLabels"]["matchExpressions"][0]["key"] == "accel.fleet/protected"
    operator = Nodewright(site(machine, job(labels={"accel.fleet/protected": "true"}), **REBOOTING))
    assert "'interrupt'" in str(free) and "'interrupt'" not in str(operator.resources(TUNING))
    assert "the protected pod team/train" in operator.pending[0]


@pytest.mark.parametrize("taint", ["accel.fleet/quarantine", "DeletionCandidateOfClusterAutoscaler"])
def test_nodewright_reaches_a_tainted_node_but_only_with_consent(taint):
    machine = {**node(service="aks"), "spec": {"taints": [{"key": taint}]}}
    (ours,) = Nodewright(site(machine, **REBOOTING)).resources(TUNING)
    assert taint in [each["key"] for each in ours["spec"]["additionalTolerations"]]
    earlier = {**ours, "spec": {**ours["spec"], "additionalTolerations": []}}
    (plain,) = Nodewright(site(machine, earlier, accel_intent="inference")).resources(TUNING)
    assert plain["spec"]["additionalTolerations"] == []


@pytest.mark.parametrize(
    ("model", "release", "warned"), [("v100", "v26.7.0", 1), ("v100", "v26.3.3", 0), ("h100", "v26.7.0", 0)]
)
def test_a_validator_that_is_known_to_fail_is_named(model, release, warned):
    operator = GpuOperator(site(node(model=model)))
    operator.resources(InstallPlan(release))
    assert sum("WITH_WORKLOAD" in note for note in operator.notes) == warned


@pytest.mark.parametrize(
    "typed",
    ['tier="prod"', "tier: prod", "'tier=prod'", "tier=prod app=train", "tier=prod,", "tier=prod, tier=staging"],
)
def test_a_selector_that_would_protect_nothing_is_refused(typed):
    with pytest.raises(FleetError, match=r"accel_protected_selector.*tier in \("):
        site(accel_protected_selector=typed)


@pytest.mark.parametrize("typed", ["a.io/tier = prod, !spot", "tier in (prod, staging),app!=x", "tier=", "tier", "n>1"])
def test_a_selector_is_read_as_kubectl_takes_it(typed):
    assert site(accel_protected_selector=f" {typed}\n").policy.protected_selector == typed


def test_a_long_selector_with_a_slip_at_its_end_is_refused():
    with pytest.raises(FleetError, match="not a label selector"):
        site(accel_protected_selector="".join(f"key{number} = a , " for number in range(60)) + "?")


@pytest.mark.parametrize(
    ("version", "refused"), [("1.30.5", True), ("1.30.6", False), ("1.27.16", True), ("1.32.0", False)]
)
def test_a_k3s_without_a_lasting_cni_folder_gets_no_networks(version, refused):
    machine = node(service="k3s", nics=True)
    machine["metadata"]["annotations"]["flannel.alpha.coreos.com/backend-type"] = "vxlan"
    seen = site(machine, network_operator_networks=[MACVLAN])
    seen.cluster.version = lambda: f"v{version}+k3s1"
    with pytest.raises(FleetError, match="Upgrade k3s") if refused else nullcontext():
        assert NetworkOperator(seen).setup().defaults["operator"]["cniBinDirectory"].endswith("k3s/data/cni")


def test_busy_nodes_do_not_go_over_to_virtual_machines():
    operator = GpuOperator(site(node(labels=OPEN, offers=GPUS), policy(), job(), accel_reboot="auto"))
    after = policy()
    after["spec"]["sandboxWorkloads"] = {"enabled": True, "defaultWorkload": "container"}
    assert withheld(operator, policy(), after) is None
    after["spec"]["sandboxWorkloads"]["defaultWorkload"] = "vm-passthrough"
    assert "the kind of workload is withheld" in withheld(operator, policy(), after)


def test_a_pod_with_a_whole_card_is_work():
    pod = job()
    pod["spec"]["containers"][0]["resources"]["limits"] = {"nvidia.com/site_cards": "1"}
    assert site(node(), pod).gate.work.in_use == {"gpu"}


def test_azure_offers_only_infiniband_before_it_has_any():
    size = {"node.kubernetes.io/instance-type": "Standard_NC40ads_H100_v5"}
    operator = NetworkOperator(site(node(service="aks", nics=True, labels=size), network_operator_networks=[MACVLAN]))
    assert "infiniband" in operator.resources(NETWORK)[0]["spec"]["rdmaSharedDevicePlugin"]["config"]
