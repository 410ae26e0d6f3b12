"""The Operator Lifecycle Manager's part: adoption, refusals, upgrades, a catalogue of one's own, and removal.

What the roles wrote is read back through the `openshift` package's client, as a second opinion on the collection's own.
"""

import json

import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.client import Cluster, Target
from kubernetes.config import new_client_from_config
from openshift.dynamic import DynamicClient

OLM = "operators.coreos.com"
HOME = "nvidia-gpu-operator"
# The kinds that the roles write or approve on OpenShift, with their API versions.
KINDS = {
    "CatalogSource": f"{OLM}/v1alpha1",
    "ClusterServiceVersion": f"{OLM}/v1alpha1",
    "InstallPlan": f"{OLM}/v1alpha1",
    "Subscription": f"{OLM}/v1alpha1",
    "OperatorGroup": f"{OLM}/v1",
    "NodeFeatureDiscovery": "nfd.openshift.io/v1",
    "ClusterPolicy": "nvidia.com/v1",
    "NicClusterPolicy": "mellanox.com/v1alpha1",
    "SriovNetworkNodePolicy": "sriovnetwork.openshift.io/v1",
    "RoleBinding": "rbac.authorization.k8s.io/v1",
    "Namespace": "v1",
}


def create(cluster, version, kind, name, spec):
    item = {"apiVersion": f"{OLM}/{version}", "kind": kind, "metadata": {"name": name, "namespace": HOME}, "spec": spec}
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(item))


def read(openshift, kind, name=None, namespace=None):
    return openshift.resources.get(api_version=KINDS[kind], kind=kind).get(name=name, namespace=namespace).to_dict()


def names(openshift, kind, namespace=None):
    return sorted(item["metadata"]["name"] for item in read(openshift, kind, namespace=namespace)["items"])


@pytest.fixture(scope="module")
def openshift(cluster):
    with new_client_from_config(str(cluster.kubeconfig)) as connection:
        yield DynamicClient(connection, cache_file=str(cluster.folder / "discovery.json"))


@pytest.fixture(scope="module", autouse=True)
def cluster(bench):
    cluster = bench.cluster.up("openshift", [{"name": "gpu", "accelerator": "h100", "nics": 2}])
    cluster.kubectl("create", "namespace", HOME)
    create(cluster, "v1", "OperatorGroup", "theirs", {"targetNamespaces": [HOME]})
    bench.variables = {"accel_accelerator": "h100", "gpu_operator_version": "25.10.1", "accel_helm": "/nonexistent"}
    return cluster


def test_the_mirrors_list_has_the_packages_and_the_images_that_we_name(bench):
    run = bench.play(playbook="mirror", accel_report_dir=str(bench.folder), network_operator_state="present")
    assert (run.rc, run.writes) == (2, []) and "Only feature discovery can tell its hardware" in run.out
    assert "gpu-operator-certified" in (bench.folder / "mirror/imageset-config.yml").read_text()
    assert "mellanox/k8s-rdma-shared-dev-plugin:" in (bench.folder / "mirror/images.txt").read_text()
    assert "the tag of nvcr.io/nvidia/driver:" in run.out


def test_two_operator_groups_are_refused_before_any_change(bench, cluster):
    create(cluster, "v1", "OperatorGroup", "second", {"targetNamespaces": [HOME]})
    run = bench.play()
    cluster.kubectl("delete", "operatorgroup", "second", "-n", HOME)
    assert (run.rc, run.writes) == (2, [])
    assert "has the OperatorGroups second and theirs" in run.out


def test_check_mode_names_each_subscription_and_writes_nothing(bench):
    run = bench.play("--check", "--diff")
    assert (run.rc, run.writes) == (0, [])
    assert "+ startingCSV: gpu-operator-certified.v25.10.1" in run.out
    assert "+kind: NodeFeatureDiscovery" in run.out


def test_the_existing_group_is_reused_and_values_become_the_policy(bench, openshift):
    bench.variables |= {
        "gpu_operator_time_slices": 2,
        "network_operator_olm": {"catalog_image": "registry.example.com/catalog:v1"},
        "network_operator_networks": [{"name": "fast", "type": "sriov", "subnet": "192.168.0.0/16", "vfs": 4}],
    }
    bench.converge()
    assert names(openshift, "OperatorGroup", HOME) == ["theirs"]
    assert names(openshift, "ClusterServiceVersion", HOME) == ["gpu-operator-certified.v25.10.1"]
    assert (bench.offers("gpu"), bench.offers("gpu", "openshift.io/fast")) == ("16", "8")
    source = read(openshift, "Subscription", "nvidia-network-operator", "nvidia-network-operator")["spec"]
    catalogue = read(openshift, "CatalogSource", source["source"], source["sourceNamespace"])
    assert source["source"] == "accel-nvidia-network-operator"
    assert catalogue["spec"]["image"] == "registry.example.com/catalog:v1"
    subscription = read(openshift, "Subscription", "gpu-operator-certified", HOME)["spec"]
    assert (subscription["channel"], subscription["installPlanApproval"]) == ("v25.10", "Manual")
    assert [plan["spec"]["approved"] for plan in read(openshift, "InstallPlan", namespace=HOME)["items"]] == [True]


@pytest.mark.parametrize("kind", KINDS)
def test_our_client_and_openshifts_read_the_same_objects(cluster, openshift, kind):
    def contents(items):
        """Without what controllers go on changing."""
        return {x["metadata"]["uid"]: (x["metadata"]["name"], x.get("spec"), x.get("subjects")) for x in items}

    ours = contents(Cluster(Target(str(cluster.kubeconfig))).list(KINDS[kind], kind))
    assert ours
    assert ours == contents(read(openshift, kind)["items"])


def test_a_value_that_the_policy_lacks_is_refused_with_the_nearest(bench):
    run = bench.play(role="gpu_operator", gpu_operator_values={"dcgm": {"enable": False}})
    assert (run.rc, run.writes) == (2, [])
    assert "spec.dcgm.enable is not a field of it. Did you mean enabled?" in run.out


def test_an_upgrade_waits_for_leave_and_keeps_an_edit_made_by_hand(bench, cluster, openshift):
    edit = json.dumps({"spec": {"nodeStatusExporter": {"enabled": False}}})
    cluster.kubectl("patch", "clusterpolicies.nvidia.com", "gpu-cluster-policy", "--type=merge", "-p", edit)
    bench.variables["gpu_operator_version"] = "26.3.1"
    bench.occupy("gpu")
    run = bench.play(role="gpu_operator", accel_reboot="never")
    assert (run.rc, run.writes) == (0, [])
    assert "the upgrade to 26.3.1 is withheld" in run.out
    bench.vacate()
    assert "accel-fleet.all-nodes" in [write["name"] for write in bench.converge(role="gpu_operator").writes]
    assert names(openshift, "ClusterServiceVersion", HOME) == ["gpu-operator-certified.v26.3.1"]
    assert read(openshift, "ClusterPolicy", "gpu-cluster-policy")["spec"]["nodeStatusExporter"]["enabled"] is False


def test_a_subscription_that_cannot_be_resolved_says_why(bench, openshift):
    run = bench.play(role="gaudi_operator", gaudi_operator_olm={"channel": "beta"}, gaudi_operator_timeout=15)
    assert run.rc == 2
    assert "ResolutionFailed: no operators found in channel beta" in run.out
    bench.converge(role="gaudi_operator")
    (binding,) = read(openshift, "RoleBinding", namespace="habana-ai-operator")["items"]
    assert binding["roleRef"]["name"] == "system:openshift:scc:privileged"


def test_absent_removes_what_was_made_and_leaves_the_users_group(bench, openshift):
    roles = ("feature_discovery", "network_operator", "gpu_operator", "gaudi_operator")
    bench.converge(**{f"{role}_state": "absent" for role in roles})
    assert names(openshift, "Subscription") == ["sriov-network-operator"]
    assert names(openshift, "OperatorGroup") == ["sriov-network-operator", "theirs"]
    assert names(openshift, "CatalogSource") == ["certified-operators", "redhat-operators"]
    assert names(openshift, "ClusterPolicy") == names(openshift, "RoleBinding", "habana-ai-operator") == []
