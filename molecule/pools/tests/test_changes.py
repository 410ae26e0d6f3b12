"""Changing, dividing and removing pools and teams, and what the report shows of them."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._pools.division import Divider
from ansible_collections.accel.fleet.plugins.plugin_utils._pools.usage import read_usage

from molecule.pools.fleet import POOL, declared, deployment, job, pod
from tests.lab.cluster.api import ApiError

CAROL = {"users": ["carol"], "pools": {"small": 2, "notebooks": 4}, "default_pool": "small"}


def uids(pods):
    return sorted(one["metadata"]["uid"] for one in pods)


def test_a_converged_run_and_a_plan_write_nothing(fleet):
    before = len(fleet.lab.writes())
    assert fleet.converge(*declared()).changes == []
    plan = fleet.converge(*declared(gaudi={"select": {"model": "gaudi2"}}, speech=None), check_mode=True)
    assert {"label Nodes gaudi", "delete RoleBinding speech/accel-members"} <= set(plan.changes)
    assert len(fleet.lab.writes()) == before


def test_overlapping_pools_are_refused_before_any_write(fleet):
    before = len(fleet.lab.writes())
    with pytest.raises(FleetError, match="production and big select h100-1, h100-2, h100-3, and 1 more"):
        fleet.converge(*declared(big={"select": {"memory_gb": 80, "rdma": True}}))
    assert len(fleet.lab.writes()) == before


def test_drift_is_repaired(fleet):
    fleet.lab.kubectl("label", "node", "gaudi", f"{POOL}=production", "--overwrite")
    fleet.api.patch(
        "/api/v1/namespaces/speech/resourcequotas/accel-gaudi", {"spec": {"hard": {"requests.habana.ai/gaudi": 8}}}
    )
    fleet.api.delete("/apis/networking.k8s.io/v1/namespaces/speech/networkpolicies/accel-isolation")
    assert fleet.converge(*declared()).changes == [
        "update ResourceQuota speech/accel-gaudi",
        "create NetworkPolicy speech/accel-isolation",
        "label Nodes gaudi",
    ]


def test_removing_a_pool_and_a_team_evicts_nothing_and_frees_finalizers(fleet):
    held = pod("held")
    held["metadata"]["finalizers"] = ["example.com/keep"]
    fleet.create("speech", held)
    fleet.create("vision", pod(pool="experimental"))
    before = uids(fleet.running("speech", 1) + fleet.running("vision", 1))

    # The lender's nodes go to the borrower, whose class must then be made anew.
    vision = {"groups": ["vision"], "pools": {"experimental": 1}}
    fleet.converge(
        *declared(gaudi=None, speech=None, production=None, experimental={"select": {"model": "h100"}}, vision=vision)
    )

    assert uids(fleet.running("speech", 1) + fleet.running("vision", 1)) == before
    assert POOL not in fleet.labels("gaudi") and fleet.labels("h100-1")[POOL] == "experimental"
    assert fleet.api.get("/apis/scheduling.k8s.io/v1/priorityclasses/accel-experimental")["value"] == 1000
    assert fleet.api.get("/api/v1/namespaces/speech")["status"]["phase"] == "Active"
    assert fleet.api.get("/apis/networking.k8s.io/v1/namespaces/speech/networkpolicies/accel-isolation")
    with pytest.raises(ApiError, match='User "bob" cannot'):
        fleet.create("speech", pod())
    with pytest.raises(ApiError, match="Its pools: none"):
        fleet.api.post("/api/v1/namespaces/speech/pods", pod(resource="habana.ai/gaudi"))
    fleet.api.patch("/api/v1/namespaces/speech/pods/held", {"metadata": {"finalizers": None}})


def test_a_busy_gpu_is_never_repartitioned(fleet):
    assert fleet.offers("a100") == {
        "nvidia.com/mig-1g.10gb": 4,
        "nvidia.com/mig-2g.20gb": 2,
        "nvidia.com/mig-3g.40gb": 2,
    }
    fleet.create("carol", pod(pool="small"))
    before = uids(fleet.running("carol", 1))
    halves = declared(small={"select": {"model": "a100", "memory_gb": 80}, "mig": "3g.40gb"}, carol=CAROL)

    (pending,) = fleet.converge(*halves).pending
    assert pending == "a100 becomes mig-3g.40gb once it is idle: its GPUs are used by carol/work"
    assert (fleet.labels("a100")["nvidia.com/mig.config"], fleet.labels("a100")[POOL]) == ("all-balanced", "small")
    assert uids(fleet.running("carol", 1)) == before

    fleet.api.delete("/api/v1/namespaces/carol/pods/work")
    fleet.wait(lambda: not fleet.api.items("/api/v1/namespaces/carol/pods"), "the pod to end")
    assert fleet.converge(*halves).pending == []
    assert fleet.offers("a100") == {"nvidia.com/mig-3g.40gb": 4}
    # The label is what the MIG manager restores the layout from, at each boot.
    assert (fleet.labels("a100")["nvidia.com/mig.config"], fleet.labels("a100")[POOL]) == ("all-3g.40gb", "small")


def test_a_failed_partition_keeps_the_node_out_and_the_next_run_finishes(fleet, monkeypatch):
    sevenths = declared(small={"select": {"model": "a100"}, "mig": "1g.10gb"}, carol=CAROL)
    fleet.converge(*declared(carol=CAROL))
    fleet.lab.set_node("a100", faults=["mig"])
    divide = Divider.divide
    try:
        with monkeypatch.context() as patch, pytest.raises(FleetError, match="the nodes to be divided: a100"):
            # The option `timeout` would also hurry the wait for the policies, which a busy machine needs.
            patch.setattr(Divider, "divide", lambda divider, _timeout: divide(divider, 3))
            fleet.converge(*sevenths)
        assert POOL not in fleet.labels("a100")
    finally:
        fleet.lab.set_node("a100", faults=[])
    fleet.converge(*sevenths)
    assert (fleet.offers("a100"), fleet.labels("a100")[POOL]) == ({"nvidia.com/mig-1g.10gb": 14}, "small")


def test_a_new_slice_count_rolls_the_plugin_and_keeps_the_work(fleet):
    assert fleet.offers("l4") == {"nvidia.com/gpu.shared": 8}
    fleet.create("carol", pod(pool="notebooks"))
    before = uids(fleet.running("carol", 1))

    outcome = fleet.converge(*declared(notebooks={"select": {"model": "l4"}, "time_slices": 6}))

    assert fleet.offers("l4") == {"nvidia.com/gpu.shared": 12}
    assert sum("delete Pod gpu-operator/nvidia-device-plugin" in change for change in outcome.changes) == 1
    assert any("Slices share the GPU's memory" in note for note in outcome.notes)
    assert uids(fleet.running("carol", 1)) == before


def test_usage_shows_capacity_use_and_why_work_waits(fleet):
    fleet.create("vision", pod("big", 8))
    fleet.create("speech", pod("borrower", 2, pool="experimental"))
    fleet.create("default", pod("stray", 1, "nvidia.com/gpu", nodeSelector={POOL: "production"}))
    fleet.create("vision", pod("huge", 9))
    fleet.create("vision", deployment("wrong", 1, pool="racks"))
    fleet.create("speech", job("greedy", gpus=5))

    def settled():
        usage = read_usage(fleet.client())
        reasons = {one["name"]: (one["state"], one["reason"]) for one in usage["waiting"]}
        return (
            reasons.keys() == {"huge", "wrong", "greedy"} and "Insufficient" in reasons["huge"][1] and (usage, reasons)
        )

    usage, reasons = fleet.wait(settled, "the waiting work")
    assert reasons["wrong"] == (
        "refused",
        "Team vision has no quota in the pool 'racks'. Its pools: experimental, production.",
    )
    assert reasons["greedy"][0] == "refused" and reasons["greedy"][1].startswith("exceeded quota: accel-gaudi")
    pools = {one["name"]: (one["capacity"], one["used"], one["borrowed"]) for one in usage["pools"]}
    assert (pools["production"], pools["experimental"], pools["gaudi"]) == ((32, 9, 2), (32, 2, 0), (8, 0, 0))
    assert [(one["name"], one["gpus"]) for one in usage["outsiders"]] == [("stray", 1)]
    (vision,) = (team for team in usage["teams"] if team["name"] == "vision")
    assert {"pool": "production", "resource": "nvidia.com/gpu", "used": 17, "limit": 32} in vision["quotas"]


def test_no_pools_leaves_only_the_namespaces_and_their_work(fleet):
    fleet.create("vision", pod())
    before = uids(fleet.running("vision", 1))

    fleet.converge([], [])

    assert uids(fleet.running("vision", 1)) == before
    kinds = (
        "priorityclasses,validatingadmissionpolicies,mutatingadmissionpolicies,clusterroles,quota,netpol,rolebindings"
    )
    assert "accel-" not in fleet.lab.kubectl("get", kinds, "-A", "-o", "name").stdout
    for node in fleet.api.items("/api/v1/nodes"):
        assert not {POOL, "accel.fleet/division", "accel.fleet/nvlink"} & node["metadata"]["labels"].keys()
        assert "taints" not in node["spec"]
    assert fleet.offers("a100") == fleet.offers("l4") == {"nvidia.com/gpu": 2}
    assert fleet.converge([], []).changes == []
