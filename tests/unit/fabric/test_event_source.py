import json
import runpy
import threading
from types import SimpleNamespace

import pytest
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.devices import knowledge

from tests.lab import PROJECT

SOURCE = SimpleNamespace(**runpy.run_path(PROJECT / "extensions/eda/plugins/event_source/cluster.py"))


def node(name, ready=True, offered="8", **metadata):
    status = {
        "conditions": [{"type": "Ready", "status": str(ready)}],
        "capacity": {"nvidia.com/gpu": "8"},
        "allocatable": {"nvidia.com/gpu": offered},
    }
    return {"metadata": {"name": name, "uid": name, "resourceVersion": "7", **metadata}, "spec": {}, "status": status}


def events(start, *states):
    """A state is a Node, or the name of one that has gone."""
    tracker = SOURCE.Tracker(SOURCE.Bursts(10, 100), nodes=True)
    tracker.listed({one["metadata"]["uid"]: SOURCE.summarise_node(one) for one in start}, 0)
    for state in states:
        gone = isinstance(state, str)
        tracker.seen(state if gone else state["metadata"]["uid"], None if gone else SOURCE.summarise_node(state), 0)
    return dict(tracker.bursts.due(10))


CASES = {
    "nothing-at-the-start": ([], {}),
    "new-once-ready": ([node("b", False), node("c", False), node("b")], {"node_added": ["b"]}),
    "removed": (["a"], {"node_removed": ["a"]}),
    "came-and-went": ([node("b"), "b"], {"node_removed": ["b"]}),
    "our-labels": ([node("a", labels={"accel.fleet/pool": "p"})], {}),
    "our-reboot": ([node("a", False), node("a", offered="0"), node("a")], {}),
    "our-move": ([node("a", offered="6", annotations={"accel.fleet/fabric": "0"})], {}),
    "unhealthy": ([node("a", offered="7")], {"gpu_unhealthy": ["a"]}),
    "its-own-check": (
        [node("a", labels={"feature.node.kubernetes.io/accel-fleet.health": "failed"})],
        {"gpu_unhealthy": ["a"]},
    ),
    "its-own-check-is-unsure": ([node("a", labels={"feature.node.kubernetes.io/accel-fleet.health": "unknown"})], {}),
    "unhealthy-for-a-moment": ([node("a", offered="7"), node("a")], {}),
    "already-quarantined": ([node("a", offered="7") | {"spec": {"taints": [{"key": "accel.fleet/quarantine"}]}}], {}),
    "released-by-hand": (
        [node("a", offered="7", annotations={"accel.fleet/quarantine": "{}"})],
        {"gpu_unhealthy": ["a"]},
    ),
}


@pytest.mark.parametrize(("states", "expected"), CASES.values(), ids=CASES)
def test_events(states, expected):
    assert events([node("a")], *states) == expected


def test_trouble_from_before_the_start_is_reported():
    assert events([node("a", offered="7")]) == {"gpu_unhealthy": ["a"]}


def test_a_burst_is_one_event_and_a_trickle_is_not_held_for_ever():
    bursts, sent = SOURCE.Bursts(quiet=10, longest=30), []
    for second in range(60):
        if second < 40:
            bursts.add("node_added", f"n{second}", second)
        sent += [(second, len(names)) for _, names in bursts.due(second)]
    assert sent == [(30, 31), (49, 9)]


def test_a_new_node_sets_off_no_change_on_the_other_hosts():
    inventory = InventoryManager(DataLoader(), "gpu-1.example.com,gpu-10,gpu-2,gpu-3,10.0.0.1,10.0.0.12,")
    event = SOURCE.event_of("node_added", ["gpu-1", "gpu-2.ec2.internal", "10.0.0.1"], True)
    inventory.subset(",".join(event["meta"]["hosts"]))
    assert [host.name for host in inventory.get_hosts()] == ["gpu-1.example.com", "gpu-2", "10.0.0.1"]
    assert "meta" not in SOURCE.event_of(
        "node_added", ["a"], SOURCE.checked({"only_new_hosts": "No"})["only_new_hosts"]
    )


def stream(*lines):
    data = "".join(json.dumps(line) + "\n" for line in lines).encode()
    return SimpleNamespace(stream=lambda **_: [data], close=lambda: None)


def listing(*names, more=None):
    page = {"items": [node(name) for name in names], "metadata": {"resourceVersion": "5", "continue": more}}
    return SimpleNamespace(data=json.dumps(page))


def test_what_happens_while_a_watch_is_expired_or_dropped_is_not_lost():
    stop, tracker = threading.Event(), SOURCE.Tracker(SOURCE.Bursts(0, 0), nodes=True)
    stop.wait = lambda _: stop.is_set()
    answers = [
        listing("a", more="page-2"),
        listing("b"),
        stream({"type": "ADDED", "object": node("c")}),
        stream({"type": "ERROR", "object": {"code": 410}}),
        listing("a", "c", "d"),
        ConnectionResetError(),
        listing("a", "c", "d", "e"),
    ]
    versions = []

    def call(**query):
        versions.append(query.get("resource_version"))
        answer = answers.pop(0)
        if not answers:
            stop.set()
        if isinstance(answer, Exception):
            raise answer
        return answer

    SOURCE.follow(call, SOURCE.summarise_node, lambda method, *details: getattr(tracker, method)(*details, 0), stop)
    assert dict(tracker.bursts.due(0)) == {"node_added": ["c", "d", "e"], "node_removed": ["b"]}
    assert versions == [None, None, "5", "7", None, "5", None]


@pytest.mark.parametrize("args", [{"quiet": 3}, {"quiet_seconds": "soon"}, {"changes": ["node_joined"]}], ids=str)
def test_bad_options(args):
    with pytest.raises(ValueError, match=r"accel\.fleet\.cluster"):
        SOURCE.checked(args)


def test_no_cluster_is_assumed(monkeypatch):
    for name in ("K8S_AUTH_KUBECONFIG", "K8S_AUTH_CONTEXT", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(ValueError, match="No cluster is named"):
        SOURCE.connect(None, None)


def test_it_follows_the_cluster_that_the_playbooks_change(monkeypatch):
    asked = []
    monkeypatch.setenv("K8S_AUTH_KUBECONFIG", "/fleet/kubeconfig")
    monkeypatch.setenv("K8S_AUTH_CONTEXT", "training")
    monkeypatch.setattr("kubernetes.config.new_client_from_config", lambda *named: asked.append(named) or object())
    SOURCE.connect(None, None)
    assert asked == [("/fleet/kubeconfig", "training")]


def test_it_knows_the_same_accelerators_as_the_pools():
    assert SOURCE.ACCELERATOR.pattern == knowledge()["accelerator_resources"]


@pytest.mark.parametrize(("labels", "unhealthy"), [({}, True), ({"nvidia.com/mig.config": "all-7g.80gb"}, False)])
def test_a_gpu_that_a_restarted_plugin_no_longer_lists_is_missed(labels, unhealthy):
    short = node("a", offered="7", labels={"accel.fleet/gpus": "8", **labels})
    short["status"]["capacity"]["nvidia.com/gpu"] = "7"
    assert ("gpu_unhealthy" in SOURCE.summarise_node(short)[1]) is unhealthy
