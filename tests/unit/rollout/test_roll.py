"""Whole rollouts, step by step as the playbook orders them."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._base.ledger import Ledger
from ansible_collections.accel.fleet.plugins.plugin_utils._base.task import Unreachable
from ansible_collections.accel.fleet.plugins.plugin_utils._disruption.cordon import read_mark
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.record import read_record

from tests.unit.rollout.conftest import HOOK

UPGRADE = ["stage", "cordon", "evict", "apply", "reboot", "verify", "uncordon"]


class Killed(BaseException):
    pass


def states(rows):
    return [row["state"] for row in rows.values()]


def test_the_order_is_cordon_drain_change_reboot_verify_uncordon(fleet):
    fleet.add("a")
    fleet.pod("web", "a")
    rows = fleet.run()
    assert fleet.steps_on("a") == UPGRADE
    assert rows["a"] == {
        "hardware": "8 x h100, 4 x nvswitch, 8 x connectx-7",
        "driver": "580",
        "state": "verified",
        "reason": "",
    }
    assert not read_mark(fleet.node("a"))
    assert not fleet.api.list("", "Lease")


def test_the_node_gets_its_record_and_a_second_run_only_plans(fleet):
    host = fleet.add("a")
    fleet.run()
    record = read_record(fleet.node("a"))
    assert record["owners"] == dict.fromkeys(("driver", "rdma", "toolkit", "tuning"), "host")
    assert [record[key] for key in ("model", "accelerators", "rdma", "driver", "state")] == [
        *("h100", 8, "infiniband", "580", "verified")
    ]
    host.calls.clear()
    writes = fleet.api.writes
    assert states(fleet.run()) == ["verified"]
    assert (host.calls, fleet.api.writes) == (["plan"], writes)


def test_a_refusal_on_the_last_host_changes_none(fleet):
    fleet.add("a", "b", "c").faults["plan"] = FleetError("Gentoo is not supported.")
    writes = fleet.api.writes
    rows = fleet.run()
    assert [row["reason"] for row in rows.values()] == ["halted: c was refused"] * 2 + ["Gentoo is not supported."]
    assert (fleet.events, fleet.api.writes, fleet.failed) == ([], writes, ["c"])


def test_a_misspelt_intent_is_said_once_and_reaches_no_host(fleet):
    host = fleet.add("a", "b")
    assert states(fleet.run(accel_intent="inferance")) == ["failed", "failed"]
    assert "".join(fleet.said).count("Did you mean inference?") == 1
    assert host.calls == []


def test_a_host_that_is_down_fails_alone(fleet):
    fleet.add("a").faults["plan"] = Unreachable("Unreachable: no route")
    fleet.add("b")
    assert states(fleet.run()) == ["failed", "verified"]


def test_a_bug_still_ends_in_the_table(fleet):
    fleet.add("a").faults["apply"] = KeyError("oops")
    assert "KeyError('oops')" in fleet.run()["a"]["reason"]
    assert fleet.cordoned() == ["a"]


def test_check_mode_reports_drift_and_writes_nothing(fleet):
    fleet.add("a")
    writes = fleet.api.writes
    row = fleet.run(check=True)["a"]
    assert row["reason"] == "1 change to make, with a reboot"
    assert row["plan"] == ["driver: packages nvidia: 580 [reboot]"]
    assert fleet.plans["a"]["changed"]
    assert Ledger().read("planned_record", "a")["labels"]["accel.fleet/driver-owner"] == "host"
    assert (fleet.events, fleet.api.writes, fleet.failed) == ([], writes, [])
    fleet.run(check=True, accel_fail_on_pending="yes")
    assert fleet.failed == ["a"]


@pytest.mark.parametrize(
    ("variables", "why"),
    [
        ({"accel_reboot": ""}, "accel_reboot is never"),
        ({"ansible_connection": "local"}, "control machine"),
        ({"accel_kubeconfig": None}, "no cluster is named"),
        ({"accel_node_name": "b"}, "another boot id"),
    ],
)
def test_reboots_are_opt_in_and_need_a_node_that_can_be_drained(fleet, variables, why):
    fleet.add("a", "b")
    row = fleet.run(["a"], **variables)["a"]
    assert row["state"] == "pending"
    assert row["reason"].startswith("reboot pending") and why in row["reason"]
    assert (fleet.steps_on("a"), fleet.failed) == (["stage"], [])


def test_the_control_machine_is_known_over_ssh_too(fleet, tmp_path):
    host = fleet.add("a")
    (tmp_path / "boot_id").write_text("a-0\n")
    assert "control machine" in fleet.run()["a"]["reason"]
    assert host.boots == 0


def test_an_earlier_cordon_is_kept(fleet):
    fleet.add("a")
    fleet.api.patch("v1", "Node", "a", {"spec": {"unschedulable": True}})
    assert fleet.run()["a"]["reason"] == "someone else's cordon is kept"
    assert fleet.cordoned() == ["a"]
    assert not read_mark(fleet.node("a"))


@pytest.mark.parametrize(
    "metadata",
    [
        {"annotations": {"nodewright.nvidia.com/cordon_tuning": "true"}},
        {"annotations": {"skyhook.nvidia.com/cordon_tuning": "true"}},
        {"managedFields": [{"manager": "kubectl", "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}]},
    ],
)
def test_a_cordon_claimed_meanwhile_is_kept(fleet, metadata):
    fleet.add("a").faults["reboot"] = lambda: fleet.api.patch("v1", "Node", "a", {"metadata": metadata})
    assert states(fleet.run()) == ["verified"]
    assert fleet.cordoned() == ["a"]


def test_a_blocked_drain_stops_the_roll_and_frees_the_node(fleet):
    fleet.add("a", "b")
    fleet.pod("web", "a")
    fleet.api.budgeted.add("web")
    rows = fleet.run()
    assert "team/web cannot be evicted: The disruption budget web needs 1" in rows["a"]["reason"]
    assert rows["b"]["reason"] == "halted: a failed"
    assert (fleet.steps_on("a"), fleet.steps_on("b")) == (["stage", "cordon", "uncordon"], ["stage"])
    assert states(fleet.run(accel_drain_force=True)) == ["verified", "verified"]
    assert not fleet.api.list("v1", "Pod")


def test_a_node_without_its_devices_is_not_uncordoned(fleet):
    fleet.add("a").faults["devices"] = "580"
    assert "it offers 0 of 8 nvidia.com/gpu" in fleet.run(accel_rollback=False)["a"]["reason"]
    # The next run remembers how many there were.
    assert "it offers 0 of 8" in fleet.run(accel_rollback=False)["a"]["reason"]
    assert fleet.cordoned() == ["a"]


def test_a_first_install_waits_for_no_devices(fleet):
    fleet.add("a").faults["devices"] = "580"
    fleet.api.patch("v1", "Node", "a", {"status": {"allocatable": {"nvidia.com/gpu": None}}})
    assert states(fleet.run()) == ["verified"]


def test_daemon_and_static_pods_stay_and_a_bare_pod_blocks_all_evictions(fleet):
    fleet.add("a")
    fleet.pod("plugin", "a", owner="DaemonSet")
    fleet.pod("etcd", "a", owner="Node", annotations={"kubernetes.io/config.mirror": "x"})
    fleet.pod("web", "a")
    fleet.pod("notebook", "a", owner=None)
    assert "team/notebook has no controller" in fleet.run()["a"]["reason"]
    assert len(fleet.api.list("v1", "Pod")) == 4
    fleet.run(accel_drain_force=True)
    assert [pod["metadata"]["name"] for pod in fleet.api.list("v1", "Pod")] == ["plugin", "etcd"]


@pytest.mark.parametrize(
    "metadata",
    [
        {"labels": {"accel.fleet/protected": "true"}},
        {"annotations": {"accel.fleet/protected": "Yes"}},
        {"labels": {"tier": "training"}},
    ],
)
def test_a_protected_pod_leaves_its_node_pending_even_under_force(fleet, metadata):
    fleet.add("a", "b")
    fleet.pod("train", "a", **metadata)
    fleet.pod("web", "a")
    rows = fleet.run(accel_protected_selector="tier=training", accel_drain_force=True)
    assert states(rows) == ["pending", "verified"]
    assert "team/train" in rows["a"]["reason"]
    assert fleet.steps_on("a") == ["stage", "cordon", "uncordon"]


def test_a_failed_verification_halts_the_roll_and_reboots_only_once(fleet):
    host = fleet.add("a")
    host.faults["broken"] = "580"
    fleet.add("b")
    rows = fleet.run()
    assert rows["a"]["reason"] == (
        "Fabric Manager does not start. The earlier versions are installed again; "
        "the rollback playbook reboots into them. The node stays cordoned."
    )
    assert (host.installed, host.boots, fleet.cordoned(), fleet.steps_on("b")) == ("570", 1, ["a"], ["stage"])
    assert read_mark(fleet.node("a"))["reason"] == "Fabric Manager does not start."
    assert read_record(fleet.node("a"))["state"] == "failed"
    assert states(fleet.run(["a"], operation="rollback")) == ["verified"]
    assert (host.loaded, fleet.cordoned()) == ("570", [])


@pytest.mark.parametrize(
    ("faults", "rollback", "boots"),
    [
        ({"broken": "580"}, True, 2),
        ({"apply": FleetError("No build.", changed=True, can_roll_back=True, mid_change=True)}, False, 0),
    ],
)
def test_a_rolled_back_node_returns_to_service_and_the_run_still_fails(fleet, faults, rollback, boots):
    host = fleet.add("a")
    host.faults.update(faults)
    assert "rolled back and verified" in fleet.run(accel_rollback_reboot=rollback)["a"]["reason"]
    assert (host.loaded, host.boots, fleet.cordoned(), fleet.failed) == ("570", boots, [], ["a"])


@pytest.mark.parametrize(("changed", "cordoned"), [(False, []), (True, ["a"])])
def test_a_failure_never_rolls_back_an_earlier_upgrade_that_was_verified(fleet, changed, cordoned):
    host = fleet.add("a")
    host.faults["apply"] = FleetError("The repository is down.", changed=changed, can_roll_back=True, mid_change=False)
    assert states(fleet.run()) == ["failed"]
    assert ("undo" in host.calls, fleet.cordoned()) == (False, cordoned)


@pytest.mark.parametrize("step", ["stage", "apply", "reboot", "verify"])
def test_a_killed_run_resumes_with_its_node_first_and_one_reboot_in_all(fleet, step):
    fleet.add("a")
    host = fleet.add("b")
    host.faults[step] = Killed()
    with pytest.raises(Killed):
        fleet.run(["b"])
    host.faults.clear()
    assert states(fleet.run()) == ["verified", "verified"]
    assert fleet.batches == ([["a"], ["b"]] if step == "stage" else [["b"], ["a"]])
    assert (host.boots, fleet.cordoned()) == (1, [])


def test_a_node_left_down_counts_until_it_is_released(fleet):
    host = fleet.add("a")
    host.faults["reboot"] = Unreachable("The host did not come back.")
    fleet.add("b")
    fleet.run(["a"])
    assert "-e accel_write_off=a" in fleet.run(["b"])["b"]["reason"]
    with pytest.raises(FleetError, match="No run has left 'b' out"):
        fleet.steps("a", ["a"], accel_release="a, b").release()
    assert fleet.steps("a", ["a"]).release()["released"] == []
    assert "a: out since" in fleet.said[-1] and "did not come back" in fleet.said[-1]
    assert fleet.steps("a", ["a"], accel_write_off="a").release()["released"] == ["a"]
    assert states(fleet.run(["b"])) == ["verified"]
    assert fleet.cordoned() == ["a"]
    host.faults.clear()
    fleet.run()
    assert fleet.cordoned() == []


def test_a_run_that_loses_its_lease_does_not_reboot(fleet):
    host = fleet.add("a")
    stolen = {"spec": {"holderIdentity": "another"}}
    host.faults["apply"] = lambda: fleet.api.patch("", "Lease", "accel-fleet.a", stolen)
    assert "lost its Lease" in fleet.run()["a"]["reason"]
    assert (fleet.steps_on("a")[-1], len(fleet.api.list("", "Lease"))) == ("apply", 1)
    with pytest.raises(FleetError, match="another is still working on a"):
        fleet.steps("a", ["a"], accel_release=["a"]).release()


def test_uninstall_removes_the_record(fleet):
    fleet.add("a")
    fleet.run()
    fleet.run(operation="uninstall")
    assert fleet.node("a")["metadata"]["labels"] == fleet.node("a")["metadata"]["annotations"] == {}


def test_an_owner_changes_on_the_node_only_once_the_host_is_verified(fleet):
    fleet.add("a")
    fleet.api.patch("v1", "Node", "a", {"metadata": {"labels": {"accel.fleet/driver-owner": "operator"}}})
    fleet.run(accel_reboot="never")
    assert read_record(fleet.node("a"))["owners"]["driver"] == "operator"
    fleet.run()
    assert read_record(fleet.node("a"))["owners"]["driver"] == "host"


def test_off_kubernetes_a_busy_host_is_left_pending(fleet):
    fleet.add("a", in_cluster=False).busy = [{"pid": 42, "name": "python"}]
    fleet.add("b", in_cluster=False)
    rows = fleet.run()
    assert states(rows) == ["pending", "verified"]
    assert "in use by python (42)" in rows["a"]["reason"]
    assert fleet.steps_on("a") == ["stage"]


@pytest.mark.parametrize(
    ("faults", "state", "steps"),
    [
        ({}, "verified", ["apply", "reboot", "verify", "resume"]),
        ({"drain status": 75}, "pending", ["resume"]),
        ({"drain status": 1}, "failed", ["resume"]),
        ({"broken": "580"}, "failed", ["apply", "reboot", "verify", "undo"]),
    ],
)
def test_the_hook_drains_and_resumes_only_a_sound_host(fleet, faults, state, steps):
    fleet.add("a", in_cluster=False).faults.update(faults)
    assert states(fleet.run(**HOOK)) == [state]
    assert fleet.steps_on("a") == ["stage", "drain", *steps]


def test_a_run_killed_before_the_resume_hook_is_finished_by_the_next(fleet):
    host = fleet.add("a", in_cluster=False)
    host.faults["verify"] = Killed()
    with pytest.raises(Killed):
        fleet.run(**HOOK)
    host.faults.clear()
    fleet.run(**HOOK)
    assert (host.calls[-1], host.drained, host.boots) == ("resume", False, 1)


@pytest.mark.parametrize(
    ("budget", "forks", "sizes"), [(1, 5, [1] * 7), (3, 5, [1, 3, 3]), ("50%", 5, [1, 3, 3]), (9, 4, [1, 4, 2])]
)
def test_one_canary_then_batches_within_the_budget(fleet, budget, forks, sizes):
    fleet.add(*"abcdefg")
    assert set(states(fleet.run(accel_max_unavailable=budget, ansible_forks=forks))) == {"verified"}
    assert [len(batch) for batch in fleet.batches] == sizes


def test_a_percentage_is_of_the_whole_cluster_also_under_limit(fleet):
    fleet.add(*"abcdefgh")
    fleet.run(list("abcd"), accel_max_unavailable="40%")
    assert fleet.batches == [["a"], ["b", "c", "d"]]


def test_batches_keep_to_a_rack_and_the_control_plane_goes_singly_and_last(fleet):
    fleet.add("m1", "m2", labels={"node-role.kubernetes.io/control-plane": "", "rack": "1"})
    for name, rack in zip("abcdef", "121212", strict=True):
        fleet.add(name, labels={"rack": rack})
    fleet.run(accel_max_unavailable=4, accel_batch_label="rack")
    assert fleet.batches == [["a"], ["c", "e"], ["b", "d", "f"], ["m1"], ["m2"]]


def test_the_record_remembers_a_gpu_that_has_left_the_bus(fleet):
    host = fleet.add("a")
    fleet.run()
    for gpus, before in ((7, 8), (7, 8), (8, None)):
        host.gpus = gpus
        fleet.run()
        record = read_record(fleet.node("a"))
        assert (record["accelerators"], record.get("accelerators_before")) == (gpus, before)
