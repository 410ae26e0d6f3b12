"""What site.yml has made of bare metal and OpenShift, each with NVIDIA, Gaudi and AMD nodes."""

import pytest

from molecule.clusters.look import discovery_workers, gpu_policy, offers, releases

OLM = "/apis/operators.coreos.com/v1alpha1"


@pytest.fixture(params=["metal", "openshift"])
def cluster(request, lab):
    return lab.clusters[request.param]


def test_every_node_offers_its_devices(cluster):
    assert offers(cluster, "nvidia") == {"nvidia.com/gpu": 8, "rdma/rdma_shared_device_a": 63}
    assert offers(cluster, "gaudi") == {"habana.ai/gaudi": 8}
    assert offers(cluster, "amd") == {"amd.com/gpu": 8}


def test_one_feature_discovery_serves_three_vendors(cluster):
    assert len(discovery_workers(cluster)) == 1


def test_the_second_run_made_no_revision(lab):
    found = releases(lab.clusters["metal"])
    assert {"gpu-operator", "network-operator", "habana-ai-operator", "cert-manager", "amd-gpu-operator"} <= set(found)
    assert set(found.values()) == {1}


def test_openshift_gets_subscriptions_and_no_chart(lab):
    cluster = lab.clusters["openshift"]
    found = {item["spec"]["name"]: item["spec"] for item in cluster.api.items(f"{OLM}/subscriptions")}
    assert {name: spec["channel"] for name, spec in found.items()} == {
        "nfd": "stable",
        "gpu-operator-certified": "v26.3",
        "nvidia-network-operator": "v26.4",
        "habana-ai-operator": "1.24",
        "kernel-module-management": "stable",
        "amd-gpu-operator": "alpha",
    }
    assert {spec["installPlanApproval"] for spec in found.values()} == {"Manual"}
    assert {item["status"]["phase"] for item in cluster.api.items(f"{OLM}/clusterserviceversions")} == {"Succeeded"}
    assert releases(cluster) == {}


def test_the_olm_policy_names_the_whole_driver_image_and_keeps_the_bundles_example(lab):
    spec = gpu_policy(lab.clusters["openshift"])
    assert [spec["driver"][key] for key in ("repository", "image", "version")] == [
        "nvcr.io/nvidia",
        "driver",
        "580.173.02",
    ]
    assert spec["operator"]["use_ocp_driver_toolkit"] is True


@pytest.mark.parametrize(("name", "engine"), [("metal", "containerd"), ("openshift", "crio")])
def test_gaudi_has_one_policy_for_the_engine_that_runs(lab, name, engine):
    (policy,) = lab.clusters[name].api.items("/apis/habanalabs.habana.ai/v1/clusterpolicies")
    assert policy["spec"]["runtime"]["configuration"]["container_engine"] == engine
