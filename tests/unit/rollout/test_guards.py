"""What keeps running work alive, and a damaged node out of service."""

import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._disruption.cordon import read_mark
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.client import ApiError
from ansible_collections.accel.fleet.plugins.plugin_utils._rollout.owners import recorded_owners

from tests.unit.rollout.conftest import GPU, HOOK

JOB = {"pid": 7, "name": "python", "pod": False}
ANYWHERE = pytest.mark.parametrize("in_cluster", [True, False])


@pytest.mark.parametrize("reboot", ["never", "auto"])
def test_a_failed_node_that_was_mended_and_uncordoned_by_hand_keeps_its_pods(fleet, reboot):
    host = fleet.add("a")
    host.faults["devices"] = "580"
    fleet.run(accel_rollback=False)
    fleet.api.patch("v1", "Node", "a", {"spec": {"unschedulable": None}, "status": {"allocatable": {GPU: "8"}}})
    fleet.pod("train", "a", owner="Job")
    fleet.events.clear()
    assert fleet.run(accel_reboot=reboot)["a"]["state"] == "verified"
    assert not {"cordon", "evict", "reboot"} & set(fleet.steps_on("a"))
    assert not read_mark(fleet.node("a"))


def test_a_job_outside_kubernetes_keeps_its_node_from_being_drained(fleet):
    fleet.add("a").busy = [JOB]
    row = fleet.run()["a"]
    assert (row["state"], fleet.steps_on("a")) == ("pending", ["stage"])
    assert "outside Kubernetes, by python (7)" in row["reason"]


@pytest.mark.parametrize(
    ("process", "variables"),
    [({**JOB, "pod": True}, {}), ({**JOB, "name": "monitoring-agen"}, {"accel_drain_ignore": "x, monitoring-agent"})],
)
def test_a_pod_and_a_named_daemon_do_not(fleet, process, variables):
    fleet.add("a").busy = [process]
    assert fleet.run(**variables)["a"]["state"] == "verified"


@ANYWHERE
def test_a_job_that_starts_during_the_install_is_not_rebooted(fleet, in_cluster):
    host = fleet.add("a", in_cluster=in_cluster)
    host.faults["apply"] = lambda: host.busy.append(JOB)
    assert (fleet.run()["a"]["state"], host.boots, fleet.cordoned()) == ("pending", 0, ["a"] * in_cluster)
    host.faults, host.busy = {}, []
    assert (fleet.run()["a"]["state"], host.boots, fleet.cordoned()) == ("verified", 1, [])


@ANYWHERE
@pytest.mark.parametrize(
    ("loss", "said"),
    [
        ({"gpus": 0}, "0 of its 8 accelerators"),
        ({"gpus": 7}, "7 of its 8 accelerators"),
        ({"port": "down"}, "0 of its 1 active RDMA ports"),
    ],
)
def test_hardware_lost_in_the_reboot_keeps_the_host_out_until_it_is_back(fleet, in_cluster, loss, said):
    host = fleet.add("a", in_cluster=in_cluster)
    host.faults["reboot"] = lambda: vars(host).update(loss)
    for _ in range(2):
        row = fleet.run(accel_rollback=False, **HOOK)["a"]
        assert row["state"] == "failed" and said in row["reason"]
        assert not {"resume", "uncordon"} & set(fleet.steps_on("a"))
    host.gpus, host.port = 8, "active"
    assert fleet.run(**HOOK)["a"]["state"] == "verified"


def test_a_node_that_was_written_off_returns_with_what_it_has(fleet):
    host = fleet.add("a")
    host.faults["reboot"] = lambda: setattr(host, "gpus", 7)
    fleet.run(accel_rollback=False)
    fleet.steps("a", ["a"], accel_release="a").release()
    assert "Only 7 of its 8 accelerators" in fleet.run()["a"]["reason"]
    assert fleet.cordoned() == []
    assert fleet.run(accel_health_expect={"accelerators": 7})["a"]["state"] == "verified"


def test_the_api_server_may_come_back_later_than_its_host(fleet):
    host, patch, refusals = fleet.add("a"), fleet.api.patch, [ApiError("connection refused", 0)]

    def unready(api_version, kind, *arguments, **options):
        if kind == "Lease" and host.boots and refusals:
            raise refusals.pop()
        return patch(api_version, kind, *arguments, **options)

    fleet.api.patch = unready
    assert (fleet.run(accel_ready_timeout=30)["a"]["state"], refusals) == ("verified", [])


def test_owners_outlast_the_reboot_that_wipes_an_operators_traces(fleet):
    host, seen = fleet.add("a"), []
    host.faults["verify"] = lambda: seen.append(recorded_owners(fleet.steps("a", ["a"]).task, host.facts()))
    fleet.run()
    assert seen == [dict.fromkeys(("driver", "rdma", "toolkit"), "host")]


def test_a_driver_pod_that_has_yet_to_succeed_makes_the_operator_the_owner(fleet):
    host = fleet.add("a")
    fleet.pod("nvidia-driver-daemonset-x1", "a", owner="DaemonSet")
    assert recorded_owners(fleet.steps("a", ["a"]).task, host.facts()) == {"driver": "operator"}


def test_a_rollback_spares_hosts_that_the_latest_change_never_reached(fleet):
    fleet.add("new", "old", "none")
    fleet.run()
    fleet.hosts["old"].changed_at, fleet.hosts["none"].changed_at = 1, None
    rows = fleet.run(operation="rollback")
    assert [host.loaded for host in fleet.hosts.values()] == ["570", "580", "580"]
    assert "--limit" in rows["old"]["reason"] and not fleet.failed
    fleet.run(["old"], operation="rollback")
    assert fleet.hosts["old"].loaded == "570"


def test_a_slice_disrupts_no_host_outside_a_cluster(fleet):
    fleet.add("a")
    fleet.add("b", in_cluster=False)
    rows = fleet.run(accel_sliced="true")
    assert [row["state"] for row in rows.values()] == ["verified", "pending"]
    assert "unsliced job" in rows["b"]["reason"]
