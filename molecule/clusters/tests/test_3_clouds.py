"""site.yml with nothing but kubeconfigs for EKS, GKE, AKS and RKE2."""

from pathlib import Path

import pytest

from molecule.clusters.look import discovery_workers, gpu_policy, offers, releases
from tests.lab import Lab

NAMES = ["eks", "gke", "aks", "rke2"]


@pytest.fixture(scope="module")
def clouds(lab):
    clouds = Lab(f"{lab.name}-clouds")
    clouds.down()
    clouds.up(Path(__file__).parents[1] / "clouds.yml")
    try:
        first = clouds.playbook("site.yml")
        assert (first.rc, first.states) == (0, dict.fromkeys(NAMES, "verified")), first.out
        yield clouds
    finally:
        clouds.down()


def test_a_second_run_writes_nothing(clouds):
    before = {name: cluster.writes() for name, cluster in clouds.clusters.items()}
    second = clouds.playbook("site.yml")
    assert (second.rc, second.changed) == (0, dict.fromkeys(NAMES, 0)), second.out
    assert {name: cluster.writes() for name, cluster in clouds.clusters.items()} == before


@pytest.mark.parametrize("name", NAMES)
def test_the_gpus_are_offered_and_no_other_vendors_operator_is_there(clouds, name):
    cluster = clouds.clusters[name]
    assert (offers(cluster, "gpu"), offers(cluster, "cpu")) == ({"nvidia.com/gpu": 8}, {})
    assert len(discovery_workers(cluster)) == 1
    assert not {"network-operator", "habana-ai-operator", "amd-gpu-operator", "cert-manager"} & set(releases(cluster))


@pytest.mark.parametrize(
    ("name", "driver", "toolkit"),
    [("eks", True, True), ("gke", False, True), ("aks", False, False), ("rke2", True, True)],
)
def test_the_operator_brings_only_what_the_image_lacks(clouds, name, driver, toolkit):
    spec = gpu_policy(clouds.clusters[name])
    assert (spec["driver"]["enabled"], spec["toolkit"]["enabled"]) == (driver, toolkit)
