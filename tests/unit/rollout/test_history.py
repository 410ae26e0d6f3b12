"""Rollouts on a fleet where other things happen too: other mechanisms, other runs, nodes that are down."""

import json

import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._disruption.cordon import read_mark
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.client import ApiError

from tests.unit.rollout.conftest import HOOK

MASTER = {"node-role.kubernetes.io/control-plane": ""}
OFED = "nvidia.com/ofed-driver-upgrade-state"
TAKEN = {"spec": {"holderIdentity": "another"}}


class Killed(BaseException):
    pass


def change(fleet, node, **parts):
    spec = parts.pop("spec", {})
    fleet.api.patch("v1", "Node", node, {"metadata": parts, "spec": spec})


def raising(error):
    def strike():
        raise error

    return strike


def test_our_mark_does_not_vouch_for_a_node_with_another_uuid(fleet):
    host = fleet.add("a")
    change(fleet, "a", labels={"accel.fleet/out": "rollout"}, annotations={"accel.fleet/cordon": '{"host": "a"}'})
    fleet.api.patch("v1", "Node", "a", {"status": {"nodeInfo": {"systemUUID": "other", "bootID": "other"}}})
    writes = fleet.api.writes
    assert "cannot be drained" in fleet.run()["a"]["reason"]
    assert (host.boots, fleet.api.writes) == (0, writes)


def test_no_control_plane_node_goes_while_another_is_down(fleet):
    fleet.add("m1", "m2", "m3", labels=MASTER)
    fleet.add("worker")
    fleet.set_ready("m3", False)
    rows = fleet.run(["m1", "worker"])
    assert (rows["m1"]["state"], rows["worker"]["state"], fleet.steps_on("m1")) == ("pending", "verified", ["stage"])
    assert "the control-plane node m3 is down" in rows["m1"]["reason"]
    assert any("not counted against the budget: m3" in line for line in fleet.said)


def test_a_control_plane_node_is_not_rebooted_if_another_goes_down_during_its_change(fleet):
    fleet.add("m2", labels=MASTER)
    host = fleet.add("m1", labels=MASTER)
    host.faults["apply"] = lambda: fleet.set_ready("m2", False)
    assert "m2 is down. The node stays cordoned." in fleet.run(["m1"])["m1"]["reason"]
    assert host.boots == 0


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ({"labels": {OFED: "drain-required"}}, "Network Operator is upgrading the driver of other"),
        ({"labels": {OFED: "upgrade-failed"}, "spec": {"unschedulable": True}}, f"{OFED}=upgrade-required"),
        ({"annotations": {"skyhook.nvidia.com/cordon_tuning": "true"}}, "Nodewright is interrupting other"),
        ({"labels": {"nvidia.com/mig.config.state": "rebooting"}}, "MIG manager is dividing other"),
        ({"spec": {"taints": [{"key": "amd-gpu-driver-upgrade"}]}}, "AMD's operator is upgrading"),
        (
            {"annotations": {"accel.fleet/fabric": "0"}, "spec": {"taints": [{"key": "accel.fleet/fabric"}]}},
            "Run the fabric playbook",
        ),
    ],
    ids=["ofed", "failed-ofed", "nodewright", "mig", "amd", "fabric"],
)
def test_a_node_that_anything_else_has_out_takes_the_budget(fleet, parts, said):
    fleet.add("other")
    change(fleet, "other", **parts)
    host = fleet.add("a")
    assert (said in fleet.run(["a"])["a"]["reason"], host.boots) == (True, 0)


def test_a_node_that_is_stuck_takes_only_one_place(fleet):
    fleet.add("other", "a")
    change(fleet, "other", labels={OFED: "upgrade-failed"}, spec={"unschedulable": True})
    assert fleet.run(["a"], accel_max_unavailable=2)["a"]["state"] == "verified"


def test_a_node_that_goes_down_during_the_run_counts_and_one_that_was_down_does_not(fleet):
    fleet.add("early", "late", "b")
    fleet.set_ready("early", False)
    fleet.add("a").faults["reboot"] = lambda: fleet.set_ready("late", False)
    rows = fleet.run(["a", "b"])
    assert (rows["a"]["state"], fleet.hosts["b"].boots) == ("verified", 0)
    assert "late has gone down since this run began" in rows["b"]["reason"]


def test_a_node_whose_gpus_are_moving_is_not_drained(fleet):
    host = fleet.add("a")
    change(fleet, "a", annotations={"accel.fleet/fabric": "0"})
    assert ("Run the fabric playbook" in fleet.run()["a"]["reason"], host.boots) == (True, 0)


def test_each_batch_under_serial_plans_from_fresh_nodes(fleet):
    fleet.add("a", "b")
    fleet.steps("a", ["a"]).plan()
    fleet.hosts["b"].reboot()
    steps = fleet.steps("b", ["b"])
    steps.plan()
    assert steps.ledger.entry("b").blocker is None


@pytest.mark.parametrize(("gpus", "state"), [(0, "verified"), (1, "failed")])
def test_a_pod_that_keeps_coming_back_is_evicted_once(fleet, gpus, state):
    fleet.add("a")
    fleet.pod("agent-0", "a", gpus=gpus)
    fleet.api.after_eviction = lambda: fleet.pod(f"agent-{fleet.api.version}", "a", gpus=gpus)
    row = fleet.run(accel_drain_timeout=1)["a"]
    assert (row["state"], fleet.steps_on("a").count("evict")) == (state, 1)
    assert ("tolerates the taint" in row["reason"]) == bool(gpus)


def test_one_machine_under_two_names_gets_one_turn(fleet):
    fleet.add("first", in_cluster=False)
    fleet.hosts["alias"] = fleet.add("a", in_cluster=False)
    rows = fleet.run(accel_max_unavailable=2)
    assert (fleet.batches, rows["alias"]["reason"]) == ([["first"], ["a"]], "it is the same machine as a")


def test_a_run_that_loses_its_claim_in_the_drain_evicts_no_more(fleet):
    fleet.add("a")
    fleet.pod("one", "a")
    fleet.pod("two", "a")
    fleet.api.after_eviction = lambda: fleet.api.patch("", "Lease", "accel-fleet.a", TAKEN)
    assert "lost its Lease" in fleet.run()["a"]["reason"]
    assert fleet.steps_on("a") == ["stage", "cordon", "evict"]


def test_a_run_that_has_lost_its_claim_lifts_no_cordon(fleet):
    fleet.add("a")
    fleet.pod("one", "a")
    fleet.pod("held", "a")
    fleet.api.budgeted.add("held")
    fleet.api.after_eviction = lambda: fleet.api.patch("", "Lease", "accel-fleet.a", TAKEN)
    fleet.run()
    assert (fleet.cordoned(), bool(read_mark(fleet.node("a")))) == (["a"], True)


def test_a_node_that_was_uncordoned_during_its_change_is_not_rebooted(fleet):
    host = fleet.add("a")
    host.faults["apply"] = lambda: change(fleet, "a", spec={"unschedulable": None})
    assert ("no longer cordoned" in fleet.run()["a"]["reason"], host.boots) == (True, 0)


def test_a_protected_pod_that_comes_after_the_drain_is_not_rebooted(fleet):
    host = fleet.add("a")
    host.faults["apply"] = lambda: fleet.pod("train", "a", labels={"accel.fleet/protected": "true"})
    assert ("team/train" in fleet.run()["a"]["reason"], host.boots) == (True, 0)


@pytest.mark.parametrize(
    ("in_cluster", "variables"), [(True, {}), (False, {"accel_health_expect": {"accelerators": 8}})]
)
def test_a_host_that_has_lost_a_gpu_is_not_verified(fleet, in_cluster, variables):
    host = fleet.add("a", in_cluster=in_cluster)
    fleet.run()
    host.gpus = 7
    for _ in range(2):
        row = fleet.run(**variables)["a"]
        assert (row["state"], "Only 7 of its 8 accelerators" in row["reason"], fleet.failed) == ("failed", True, ["a"])


@pytest.mark.parametrize("in_cluster", [True, False])
def test_a_plain_run_returns_a_host_that_a_killed_run_had_only_drained(fleet, in_cluster):
    host = fleet.add("a", in_cluster=in_cluster)
    fleet.pod("web", "a")
    fleet.api.after_eviction = host.faults["drain"] = raising(Killed())
    with pytest.raises(Killed):
        fleet.run(**HOOK)
    assert fleet.cordoned() or host.drained
    assert fleet.run(accel_reboot="never", **HOOK)["a"]["reason"] == "reboot pending: accel_reboot is never"
    assert (fleet.cordoned(), host.drained, host.boots) == ([], False, 0)


def test_a_plain_run_leaves_a_half_changed_node_out_and_says_so(fleet):
    fleet.add("a").faults["reboot"] = Killed()
    with pytest.raises(Killed):
        fleet.run()
    assert fleet.run(accel_reboot="never")["a"]["reason"].endswith("The node stays cordoned.")
    assert fleet.cordoned() == ["a"]


def test_a_token_that_is_revoked_in_the_drain_leaves_a_row_that_names_the_cordon(fleet, monkeypatch):
    fleet.add("a")
    fleet.pod("web", "a")

    def revoke():
        for method in ("get", "list", "patch"):
            monkeypatch.setattr(fleet.api, method, lambda *_, **__: raising(ApiError("Unauthorized", 401))())

    fleet.api.after_eviction = revoke
    assert "The node was cordoned" in fleet.run()["a"]["reason"]


def test_a_run_without_the_hook_that_drained_a_host_says_that_it_is_out(fleet):
    host = fleet.add("a", in_cluster=False)
    host.faults["verify"] = Killed()
    with pytest.raises(Killed):
        fleet.run(**HOOK)
    host.faults.clear()
    row = fleet.run()["a"]
    assert (row["state"], "Set accel_drain_hook" in row["reason"], "stays drained" in row["reason"]) == (
        "pending",
        True,
        True,
    )


def test_the_releases_drain_mark_still_holds_a_host_to_its_devices(fleet):
    host = fleet.add("a", in_cluster=False)
    host.installed = host.loaded = "580"
    host.drained, host.gpus = json.dumps({"accelerators": 8}), 7
    assert "7 of its 8 accelerators" in fleet.run(**HOOK)["a"]["reason"]
    host.gpus = 8
    assert (fleet.run(**HOOK)["a"]["state"], host.drained) == ("verified", False)


def test_a_newer_releases_drain_mark_is_refused(fleet):
    fleet.add("a", in_cluster=False).drained = '{"format": 3}'
    assert "newer release" in fleet.run(**HOOK)["a"]["reason"]


def test_a_converged_node_that_someone_has_cordoned_says_so(fleet):
    fleet.add("a")
    fleet.run()
    change(fleet, "a", spec={"unschedulable": True})
    assert fleet.run()["a"]["reason"] == "Someone else has cordoned the node."


def test_a_converged_node_that_is_not_ready_says_so(fleet):
    fleet.add("a")
    fleet.run()
    fleet.set_ready("a", False)
    assert fleet.run()["a"]["reason"] == "Its Node was not Ready when the run began."


def test_the_others_roll_when_the_first_host_never_plans(fleet):
    fleet.add("a", "b")
    steps = fleet.steps("b", ["a", "b"])
    for step in (steps.plan, steps.stage, steps.schedule, steps.disrupt):
        step()
    assert fleet.hosts["b"].boots == 1


def test_a_drain_stops_when_someone_uncordons_the_node(fleet):
    host = fleet.add("a")
    fleet.pod("one", "a")
    fleet.pod("held", "a")
    fleet.api.budgeted.add("held")
    fleet.api.after_eviction = lambda: change(fleet, "a", spec={"unschedulable": None})
    assert ("its drain has stopped" in fleet.run(accel_drain_timeout=5)["a"]["reason"], host.boots) == (True, 0)
