"""Queues without Kueue's controller: the objects against its CRDs, and the policies on the real API server."""

import json
import warnings

import pytest
import yaml

from molecule.pools.fleet import Fleet, container, job, path_of, pod
from molecule.pools.workloads import KINDS, await_admission, define, workload
from tests.lab.cluster.api import ApiError
from tests.lab.cluster.operators import kueue

API, KUEUE = "/apis/kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/"


def pools(lab, **variables):
    return lab.playbook("playbooks/pools.yml", "-e", json.dumps(variables))


def quota(fleet):
    return fleet.api.get("/api/v1/namespaces/vision/resourcequotas/accel-production")["spec"]["hard"]


@pytest.fixture(scope="module", autouse=True)
def queues(lab):
    fleet = Fleet(lab.cluster)
    before = quota(fleet)
    define(lab.cluster)
    on = pools(lab, accel_queues=True)
    assert on.rc == 0, on.out
    await_admission(fleet)
    yield
    off = pools(lab, accel_queues=False)
    assert off.rc == 0, off.out
    assert quota(fleet) == before
    assert KUEUE not in str(fleet.create("vision", job("after"), dry_run=True))
    if not kueue.is_real():
        warnings.warn(
            "Skipped without LAB_KUEUE: admission, placement and preemption (scenario `queues`).", stacklevel=1
        )


def test_a_second_run_writes_nothing(lab):
    before = len(lab.cluster.writes())
    run = pools(lab, accel_queues=True)
    assert run.rc == 0, run.out
    assert lab.cluster.writes()[before:] == []


def test_kueue_sees_only_the_teams_and_holds_up_no_namespace(fleet):
    settings = fleet.api.get("/api/v1/namespaces/kueue-system/configmaps/kueue-manager-config")["data"]
    selector = yaml.safe_load(settings["controller_manager_config.yaml"])["managedJobsNamespaceSelector"]
    assert selector == {"matchExpressions": [{"key": "accel.fleet/team", "operator": "Exists"}]}
    assert "visibility" not in str(fleet.api.items("/apis/apiregistration.k8s.io/v1/apiservices"))


def test_each_grant_is_a_queue_and_no_longer_a_quota(fleet):
    found = {
        (queue["metadata"]["name"], one["name"]): (one["nominalQuota"], one["borrowingLimit"])
        for queue in fleet.api.items(f"{API}/clusterqueues")
        for one in queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"]
    }
    assert found == {
        ("vision.production", "nvidia.com/gpu"): ("32", "0"),
        ("vision.experimental", "nvidia.com/gpu"): ("0", "16"),
        ("speech.experimental", "nvidia.com/gpu"): ("0", "32"),
        ("speech.gaudi", "habana.ai/gaudi"): ("4", "0"),
        ("carol.racks", "nvidia.com/gpu"): ("16", "0"),
        ("carol.notebooks", "nvidia.com/gpu.shared"): ("4", "0"),
        ("carol.small", "nvidia.com/mig-1g.10gb"): ("2", "0"),
        ("carol.small", "nvidia.com/mig-2g.20gb"): ("0", "0"),
        ("carol.small", "nvidia.com/mig-3g.40gb"): ("1", "0"),
    }
    lent = fleet.api.get(f"{API}/cohorts/accel-production")["spec"]["resourceGroups"][0]["flavors"][0]["resources"]
    assert lent == [{"name": "nvidia.com/gpu", "nominalQuota": "48"}]
    assert "requests.nvidia.com/gpu" not in quota(fleet)
    assert quota(fleet)["requests.amd.com/gpu"] == "0"


@pytest.mark.parametrize("kind", ["Job", *KINDS])
def test_a_workload_is_queued_under_the_real_resource(fleet, kind):
    made = fleet.create("vision", workload(kind, "work", 2, 8, {"accel.fleet/pool": "experimental"}), dry_run=True)
    assert made["metadata"]["labels"][KUEUE + "queue-name"] == "experimental"
    assert made["metadata"]["labels"][KUEUE + "priority-class"] == "accel-experimental"
    text, templates = json.dumps(made["spec"]).replace('"8"', "8"), 2 if kind == "PyTorchJob" else 1
    assert "accel.fleet/gpu" not in text
    # Each is a limit and a request.
    assert (text.count('"nvidia.com/gpu": 8'), text.count('"rdma/')) == (2 * templates, 2 * templates)
    assert text.count(f'"{KUEUE}podset-preferred-topology": "kubernetes.io/hostname"') == templates


def test_what_a_template_says_itself_stays(fleet):
    work = job("work", initContainers=[container("first", {"accel.fleet/gpu": 1})])
    template = work["spec"]["template"]
    template["metadata"]["annotations"] = {KUEUE + "podset-unconstrained-topology": "true"}
    template["spec"]["containers"][0]["resources"] = {
        "limits": {"accel.fleet/gpu": 2, "cpu": "4"},
        "requests": {"accel.fleet/gpu": 2, "cpu": "1"},
    }
    made = fleet.create("vision", work, dry_run=True)["spec"]["template"]
    assert made["metadata"]["annotations"] == template["metadata"]["annotations"]
    asked = made["spec"]["containers"][0]["resources"]["requests"]
    assert (asked["cpu"], asked["nvidia.com/gpu"], "accel.fleet/gpu" in asked) == ("1", "2", False)
    assert made["spec"]["initContainers"][0]["resources"]["requests"] == {"nvidia.com/gpu": "1"}


def test_a_manifest_can_be_applied_again(lab, fleet):
    manifest = json.dumps(job("again", gpus=64))
    for _unused in range(2):
        lab.cluster.kubectl("apply", "--namespace=vision", "--filename=-", stdin=manifest, user="alice")
    assert "accel.fleet/gpu" not in str(fleet.api.get(path_of("vision", job("again"), "again"))["spec"])


def test_a_plain_pod_is_queued_whatever_it_claims_and_cpu_work_is_not(fleet):
    claims = {KUEUE + "queue-name": "production", KUEUE + "priority-class": "accel-production"}
    work = pod(pool="experimental", labels={**claims, KUEUE + "prebuilt-workload-name": "small"})
    labels = fleet.create("vision", work, dry_run=True)["metadata"]["labels"]
    assert [labels[key] for key in claims] == ["experimental", "accel-experimental"]
    assert KUEUE + "prebuilt-workload-name" not in labels
    for cpu in (pod(gpus=None), job("work", gpus=None)):
        assert KUEUE not in str(fleet.create("vision", cpu, dry_run=True)["metadata"].get("labels"))


def test_one_nvlink_domain_becomes_a_required_topology(fleet):
    made = fleet.create("carol", job("work", 2, labels={"accel.fleet/same-nvlink-domain": "a"}), dry_run=True)
    required = {KUEUE + "podset-required-topology": "accel.fleet/nvlink-domain"}
    assert made["spec"]["template"]["metadata"]["annotations"] == required


def two_pools():
    work = workload("PyTorchJob", "work", 2, 1)
    work["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]["priorityClassName"] = "accel-experimental"
    return work


def owned(work):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "small", "uid": "1", "controller": True}
    return {**work, "metadata": {**work["metadata"], "ownerReferences": [owner]}}


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (job("work", pool="racks"), "Team vision has no quota in the pool 'racks'"),
        (two_pools(), "A workload is queued in one pool"),
        (job("work", resource="amd.com/gpu"), "does not have the kind of GPU"),
        (job("work", labels={"accel.fleet/same-leaves": "a"}), "nodes without a known group of leaves"),
        (owned(pod()), "has not been through the queue"),
        (owned(job("work")), "names other work as its controller"),
    ],
    ids=["not-granted", "two-pools", "other-vendor", "no-leaves", "owned-pod", "owned-job"],
)
@pytest.mark.skipif(kueue.is_real(), reason="Kueue's webhook answers some first. The scenario `queues` has those.")
def test_refusals(fleet, work, message):
    with pytest.raises(ApiError, match=message):
        fleet.create("vision", work, dry_run=True)
