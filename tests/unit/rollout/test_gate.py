"""The gate's structure: no harmful write gets past it, and what it hands to operators keeps other runs out."""

import re
import threading
from types import SimpleNamespace

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._config.policy import Policy
from ansible_collections.accel.fleet.plugins.plugin_utils._disruption import leases
from ansible_collections.accel.fleet.plugins.plugin_utils._disruption.errors import Deferred, Dispossessed
from ansible_collections.accel.fleet.plugins.plugin_utils._disruption.gate import Disruption, Gate
from ansible_collections.accel.fleet.plugins.plugin_utils._fabric.planner import Move, MovePlan
from ansible_collections.accel.fleet.plugins.plugin_utils._fabric.steps import FabricRun
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.client import ApiError, Cluster, Target
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.guard import Ungated
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.nodes import read_node
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.selectors import structured

from tests.lab import PROJECT

POLICY = {"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "a"}}
HARMFUL = {
    "cordon": lambda cluster: cluster.patch("v1", "Node", "a", {"spec": {"unschedulable": True}}),
    "uncordon": lambda cluster: cluster.patch("v1", "Node", "a", {"spec": {"unschedulable": None}}),
    "label": lambda cluster: cluster.patch("v1", "Node", "a", {"metadata": {"labels": {"nvidia.com/mig.config": "x"}}}),
    "evict": lambda cluster: cluster.post("v1", "Pod", "a", "team", "eviction", {}),
    "delete-pod": lambda cluster: cluster.delete("v1", "Pod", "a", "team"),
    "apply-policy": lambda cluster: cluster.force(POLICY, "accel-fleet"),
    "delete-policy": lambda cluster: cluster.discard(POLICY),
}


class Server:
    """Knows every kind, has every object, and counts the writes."""

    def __init__(self, pages=()):
        self.writes, self.pages = 0, list(pages)

    def request(self, method, path, *arguments, **options):
        self.writes += method != "GET"
        if path.endswith("/nodes"):
            if isinstance(page := self.pages.pop(0), Exception):
                raise page
            return page
        kinds = ("Node", "Pod", "ClusterPolicy")
        return {"resources": [{"kind": kind, "name": f"{kind.lower()}s", "namespaced": False} for kind in kinds]}


def gate(fleet, holder="one", **policy):
    return Gate(fleet.client(), Policy(**{"lease_timeout": 0, **policy}), consent=True, holder=holder)


def of(fleet, *names, **how):
    return Disruption("it", [read_node(fleet.node(name)) for name in names], "gpu_operator", **how)


@pytest.mark.parametrize("write", HARMFUL.values(), ids=HARMFUL)
def test_a_harmful_write_needs_a_permit_and_confirms_it(write):
    server, confirmed = Server(), []
    cluster = Cluster(Target("/kubeconfig"), connection=server)
    with pytest.raises(Ungated):
        write(cluster)
    assert server.writes == 0
    with cluster.guard.permitting(lambda: confirmed.append(server.writes)):
        write(cluster)
    assert (confirmed, server.writes) == ([0], 1)


def test_only_the_gate_gives_permits():
    files = (path for path in (PROJECT / "plugins").rglob("*.py") if re.search(r"\.permitting\(", path.read_text()))
    assert [path.name for path in files] == ["gate.py"]


def test_no_run_takes_a_node_while_an_operator_works_for_another(fleet):
    fleet.add("a", "b")
    with gate(fleet).permit([of(fleet, "a")]), pytest.raises(FleetError, match="changing nodes for the run one"):
        gate(fleet, "two").claim({"b": "disrupt"}, 5)
    gate(fleet, "two").claim({"b": "disrupt"}, 5)
    with pytest.raises(Deferred, match="b is out"), gate(fleet).permit([of(fleet, "a")]):
        pass


def test_tests_borrow_nodes_outside_the_budget_and_never_another_runs(fleet):
    fleet.add(*"abcd")
    gate(fleet, "two").claim({"a": "disrupt"}, 1)
    with gate(fleet).borrowing("abc") as (refused, _confirm):
        assert refused == {"a": "another run is working on it"}
        with pytest.raises(FleetError, match="one"):
            gate(fleet, "three").claim({"b": "disrupt"}, 5)
        gate(fleet, "three").claim({"d": "disrupt"}, 2)
    gate(fleet, "three").claim({"b": "disrupt"}, 5)


@pytest.mark.parametrize(("budget", "waves"), [("1", ["a", "b", "d"]), ("2", ["ab", "d"])])
def test_waves_keep_the_budget_and_pass_over_busy_nodes(fleet, budget, waves):
    fleet.add(*"abcd")
    fleet.pod("train", "c", gpus=1)
    seen = []
    each = [of(fleet, name, abrupt=True) for name in "abcd"]
    withheld = gate(fleet, max_unavailable=budget).in_waves(each, lambda wave: seen.append("".join(wave)), print)
    assert (seen, list(withheld)) == (waves, ["c"])


def test_no_operator_reboots_a_control_plane_node_while_another_is_down(fleet):
    fleet.add("m1", "m2", labels={"node-role.kubernetes.io/control-plane": ""})
    fleet.set_ready("m2", False)
    assert gate(fleet).objection(of(fleet, "m1", interrupts=True)) == "the control-plane node m2 is down"


def test_a_run_that_stalled_before_its_cordon_counts_again(fleet, monkeypatch):
    fleet.add("a", "b")
    first = gate(fleet)
    first.claim({"a": "disrupt"}, 1)
    with first.turn("a", "disrupt", 1) as confirm:
        fleet.api.patch("", "Lease", "accel-fleet.a", {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})
        gate(fleet, "two").claim({"b": "disrupt"}, 1)
        monkeypatch.setattr(leases, "time", SimpleNamespace(time=lambda: 10**10))
        with pytest.raises(Dispossessed, match="and now b is out"):
            confirm()


def test_the_heartbeat_outlives_a_malformed_answer(fleet, monkeypatch):
    held, beats = leases.Leases(fleet.client(), "kube-system", "one", 0.04), threading.Semaphore(0)

    def malformed(node):
        beats.release()
        raise ValueError("no JSON")

    monkeypatch.setattr(held, "renew", malformed)
    with held.holding("a"):
        assert beats.acquire(timeout=10) and beats.acquire(timeout=10)


def test_a_fabric_takes_gpus_from_no_more_nodes_than_the_budget_has_room_for(fleet):
    fleet.add(*"abc")
    moves = [Move(None, source, "c", "") for source in ("a", None, "b", "a")]
    run = FabricRun(fleet.client(), None, Policy(), print)
    allowed = run._within_budget(MovePlan(moves), SimpleNamespace(unfinished=[]))
    assert [move.source for move in allowed.moves] == ["a", None, "a"]
    assert allowed.unmet == ["b gives its GPUs in a later run, since the disruption budget is 1"]


def test_a_listing_that_the_server_has_forgotten_starts_again():
    a, b = ({"metadata": {"uid": uid}} for uid in "ab")
    server = Server([{"metadata": {"continue": "x"}, "items": [a]}, ApiError("Gone", 410), {"items": [a, b]}])
    found = Cluster(Target("/kubeconfig"), connection=server).list("v1", "Node")
    assert [node["metadata"]["uid"] for node in found] == ["a", "b"]


def test_a_selector_as_typed_becomes_a_label_selector():
    terms = structured("tier = training, a.io/b!=c,zone notin (x, y),team in (z),!spot,index,e==")["matchExpressions"]
    assert [tuple(term.values()) for term in terms] == [
        ("tier", "In", ["training"]),
        ("a.io/b", "NotIn", ["c"]),
        ("zone", "NotIn", ["x", "y"]),
        ("team", "In", ["z"]),
        ("spot", "DoesNotExist"),
        ("index", "Exists"),
        ("e", "In", [""]),
    ]
