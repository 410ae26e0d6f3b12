import json

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._health.findings import status_of
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.fleet import machines
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.nodes import observe
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.record import QUARANTINE
from ansible_collections.accel.fleet.plugins.plugin_utils._monitoring import quarantine

from tests.unit.health.fleets import campaign, host, snapshot
from tests.unit.health.helpers import facts, node, xid


def planned(hosts, nodes, maximum=None, tests=None):
    return quarantine.plan(machines(snapshot(hosts, nodes, tests)), maximum)


def names(fleet):
    return [machine.node["name"] for machine in fleet]


def held(machine, **state):
    """The machine's Node after it was quarantined."""
    raw = node(machine.node["name"], taints=[{"key": QUARANTINE, "effect": "NoSchedule"}], **state)
    raw["metadata"]["annotations"] = {QUARANTINE: json.dumps(quarantine.mark_of(machine))}
    return raw


@pytest.mark.parametrize(
    ("raw", "status"),
    [
        (node(), "healthy"),
        (node(allocatable=7), "failed"),
        (node(allocatable=7, capacity=7), "failed"),
        (node(allocatable=0), "unknown"),
        (node(allocatable=0, capacity=0), "degraded"),
        (node(ready=False), "unknown"),
        (node(allocatable=32, capacity=32, labels={"nvidia.com/gpu.replicas": "4"}), "healthy"),
        (node(allocatable=0, capacity=0, resources={"nvidia.com/mig-7g.80gb": "4"}), "healthy"),
        (node(allocatable=0, resources={"nvidia.com/gpu.shared": "32"}), "healthy"),
        (node(labels={"nvidia.com/gpu-driver-upgrade-state": "upgrade-failed"}), "degraded"),
    ],
)
def test_what_the_cluster_knows(raw, status):
    assert status_of(observe(raw)["findings"]) == status


def test_a_node_whose_gpus_are_being_moved_has_not_failed():
    raw = node(allocatable=6, capacity=6)
    raw["metadata"]["annotations"] = {"accel.fleet/fabric": "0"}
    assert status_of(observe(raw)["findings"]) == "unknown"


def test_xid_79_quarantines_and_an_application_xid_does_not(tmp_path):
    hosts = {"a": host(tmp_path, "a", log=xid(79)), "b": host(tmp_path, "b", log=xid(31)), "c": {"unreachable": True}}
    assert names(planned(hosts, map(node, "abc"), "100%").taint) == ["a"]


def test_a_plugin_restart_is_no_repair():
    (failed,) = planned({}, [node("a", allocatable=7)]).taint
    assert planned({}, [held(failed)]).release == []
    assert planned({}, [held(failed, boot="new", allocatable=7)]).release == []
    assert names(planned({}, [held(failed, boot="new")]).release) == ["a"]


def test_a_fault_seen_over_ssh_is_released_only_by_a_healthy_check_over_ssh(tmp_path):
    (failed,) = planned({"a": host(tmp_path, "a", log=xid(79))}, [node("a")]).taint
    nodes = [held(failed, boot="new")]
    for hosts in ({}, {"a": {"unreachable": True}}, {"a": host(tmp_path, "a", slow_port=1)}):
        assert planned(hosts, nodes).release == []
    assert names(planned({"a": host(tmp_path, "a")}, nodes).release) == ["a"]


def test_a_failed_smoke_test_holds_until_one_passes():
    (failed,) = planned({}, [node("a"), node("b")], tests=campaign("ab", {"a": {"smoke_fails": True}})).taint
    assert planned({}, [held(failed)]).release == []
    assert names(planned({}, [held(failed)], tests=campaign("a")).release) == ["a"]


def test_a_smoke_test_does_not_clear_a_failed_all_reduce():
    (failed,) = planned({}, [node("a"), node("b")], tests=campaign("ab", {"a": {"link_speed": 0}})).taint
    assert planned({}, [held(failed)], tests=campaign("a", tests="smoke")).release == []
    assert names(planned({}, [held(failed)], tests=campaign("a")).release) == ["a"]


def test_a_taint_set_by_hand_stays():
    plan = planned({}, [node("a", taints=[{"key": QUARANTINE}])])
    assert (plan.release, plan.kept[0][1]) == ([], "someone set the taint by hand")


def test_a_bad_rule_cannot_empty_the_fleet():
    nodes = [node(f"n{number:02}", allocatable=7) for number in range(20)]
    seen = snapshot({}, nodes[:10])
    seen["clusters"]["other"] = snapshot({}, nodes[10:])["clusters"]["training"]
    first = quarantine.plan(machines(seen), None)
    assert (len(first.taint), len(first.withheld)) == (2, 18)
    again = planned({}, [*(held(each, allocatable=7) for each in first.taint), *nodes[:10]], 2)
    assert again.taint == []


@pytest.mark.parametrize(("value", "cap"), [("", 3), (" 25 %", 7), ("1%", 1), ("0%", 0), (0, 0), ("4", 4)])
def test_the_cap(value, cap):
    assert quarantine.cap_of(value, 30) == cap


@pytest.mark.parametrize("value", [-1, 0.5, "150%", True, "half"])
def test_a_cap_that_means_nothing_is_refused(value):
    with pytest.raises(FleetError, match="accel_quarantine_max"):
        quarantine.cap_of(value, 30)


def test_a_host_never_quarantines_a_node_that_only_shares_its_name(tmp_path):
    stranger = host(tmp_path, "a", machine=facts("elsewhere"), log=xid(79))
    assert planned({"a": stranger}, [node("a")]).taint == []
    assert names(planned({"alias": host(tmp_path, "a", log=xid(79))}, [node("a")]).taint) == ["a"]


def test_a_gpu_that_a_later_rollout_did_not_find_is_still_missed():
    raw = node(allocatable=7, capacity=7, labels={"nvidia.com/gpu.count": "7"})
    raw["metadata"]["annotations"] = {"accel.fleet/node": '{"format": 1, "accelerators": 7, "accelerators_before": 8}'}
    assert [item["summary"] for item in observe(raw)["findings"]] == ["7 of 8 accelerators are allocatable"]


def test_a_dead_rdma_device_is_named():
    raw = node(resources={"rdma/shared": "63"})
    raw["status"]["allocatable"]["rdma/shared"] = "0"
    assert [item["check"] for item in observe(raw)["findings"]] == ["rdma-allocatable"]


def test_a_node_whose_gpus_are_being_moved_is_not_quarantined():
    raw = node("a")
    raw["metadata"]["annotations"] = {"accel.fleet/fabric": "{}"}
    moving = snapshot({}, [raw], None)
    (cluster,) = moving["clusters"].values()
    cluster["nodes"][0]["findings"][0]["severity"] = "failed"
    fleet = machines(moving)
    assert fleet[0].state == "failed" and quarantine.plan(fleet, None).taint == []
