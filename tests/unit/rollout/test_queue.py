"""The budget stays full. Hosts wait for each other's steps here, so a host that is held up fails its test."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._base.ledger import Ledger
from ansible_collections.accel.fleet.plugins.plugin_utils._rollout import queue

PROTECTED = {"labels": {"accel.fleet/protected": "true"}}
RACK = {"accel_batch_label": "rack"}


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    monkeypatch.setattr(queue, "_LOOK_SECONDS", 0.1)


def once(fleet, *events, then=lambda: None):
    """A step that lasts until these have happened."""

    def step():
        deadline = time.monotonic() + 30
        while not set(events) <= set(fleet.events):
            if time.monotonic() > deadline:
                raise FleetError(f"{events} never came")
            time.sleep(0.01)
        then()

    return step


def out_together(fleet):
    """Each set of Nodes that was cordoned at one time."""
    out, seen = set(), []
    for step, name in fleet.events:
        if step in ("cordon", "uncordon"):
            out ^= {name}
            seen.append(set(out))
    return seen


def order_of(fleet, wanted="reboot"):
    return "".join(name for step, name in fleet.events if step == wanted)


def states(rows):
    return {name: row["state"] for name, row in rows.items() if row["state"] != "verified"}


def test_the_rest_pass_a_slow_node_within_the_budget(fleet):
    fleet.add(*"abcdef")
    fleet.hosts["b"].faults["apply"] = once(fleet, ("uncordon", "f"))
    assert states(fleet.run(forks=3, accel_max_unavailable=2)) == {}
    assert order_of(fleet) == "acdefb"
    assert out_together(fleet)[:2] == [{"a"}, set()] and max(map(len, out_together(fleet))) == 2


def test_the_budget_holds_where_no_lease_counts(fleet):
    fleet.add(*"abcdef", in_cluster=False)
    fleet.hosts["b"].faults["apply"] = once(fleet, ("verify", "f"))
    assert states(fleet.run(forks=6, accel_max_unavailable=2)) == {}
    turns = [(step, name) for step, name in fleet.events if step in ("apply", "verify") and name != "b"]
    assert turns == [(step, name) for name in "acdef" for step in ("apply", "verify")]


def test_idle_nodes_go_first_and_protected_work_last(fleet):
    fleet.add(*"abcd")
    fleet.pod("train", "a", gpus=8, **PROTECTED)
    fleet.pod("serve", "b", gpus=1)
    fleet.pod("web", "c")
    assert states(fleet.run(forks=4)) == {"a": "pending"}
    assert order_of(fleet, "cordon") == "cdba"


def test_the_first_failure_stops_new_starts_and_lets_the_begun_end(fleet):
    fleet.add(*"abcde")

    def fail():
        raise FleetError("The module does not build.")

    fleet.hosts["b"].faults["apply"] = once(fleet, ("apply", "c"), then=fail)
    fleet.hosts["c"].faults["apply"] = once(fleet, ("apply", "b"), then=lambda: time.sleep(0.5))
    rows = fleet.run(forks=5, accel_max_unavailable=2)
    assert states(rows) == {"b": "failed", "d": "pending", "e": "pending"}
    assert rows["d"]["reason"] == "halted: b failed" and order_of(fleet, "cordon") == "abc"


def test_only_one_rack_is_out_at_a_time_and_the_control_plane_goes_alone(fleet):
    fleet.add("m", labels={"rack": "1", "node-role.kubernetes.io/control-plane": ""})
    fleet.add(*"abc", labels={"rack": "1"})
    fleet.add(*"xy", labels={"rack": "2"})
    fleet.hosts["b"].faults["apply"] = once(fleet, ("uncordon", "c"), then=lambda: time.sleep(0.5))
    fleet.hosts["x"].faults["apply"] = once(fleet, ("cordon", "y"))
    assert states(fleet.run(forks=6, accel_max_unavailable=3, **RACK)) == {}
    assert all(out <= set("abc") or out <= set("xy") or out == {"m"} for out in out_together(fleet))
    assert order_of(fleet)[-1] == "m"


@pytest.mark.parametrize("variables", [{}, {"accel_max_unavailable": 2, **RACK}], ids=["the only place", "its rack"])
def test_a_node_that_waits_for_protected_work_gives_way(fleet, variables):
    fleet.add(*"ab", labels={"rack": "1"})
    fleet.add("c", labels={"rack": "2"})
    fleet.hosts["a"].faults["apply"] = lambda: fleet.pod("train", "b", gpus=8, **PROTECTED)
    fleet.hosts["c"].faults["verify"] = lambda: fleet.api.objects.pop(("Pod", "train"))
    assert states(fleet.run(forks=3, accel_protected_timeout=30, **variables)) == {}
    assert (order_of(fleet, "cordon"), order_of(fleet), order_of(fleet, "evict")) == ("abcb", "acb", "")
    assert max(map(len, out_together(fleet))) == 1
    assert [turn["done"] for turn in fleet.turns if turn["ended"]] == [1, 2, 3]


def test_of_two_with_protected_work_the_one_whose_work_ends_goes_first(fleet):
    fleet.add(*"ab")
    fleet.pod("week", "a", gpus=8, **PROTECTED)
    fleet.pod("minute", "b", gpus=8, **PROTECTED)
    fleet.hosts["a"].faults["plan"] = lambda: fleet.hosts["a"].calls[2:] and fleet.api.objects.pop(("Pod", "minute"), 0)
    rows = fleet.run(forks=2, accel_protected_timeout=4)
    assert (states(rows), order_of(fleet, "cordon"), fleet.cordoned()) == ({"a": "pending"}, "aba", [])
    assert "team/week" in rows["a"]["reason"]


def test_a_place_that_another_has_taken_meanwhile_is_not_used(fleet):
    fleet.add(*"abcde")
    fleet.hosts["a"].faults["verify"] = lambda: fleet.set_ready("e", False)
    fleet.hosts["b"].faults["apply"] = lambda: time.sleep(0.5)
    assert states(fleet.run(list("abcd"), forks=4, accel_max_unavailable=2)) == {}
    assert max(map(len, out_together(fleet))) == 1


def test_hosts_that_end_together_may_write_the_same_entry_of_the_ledger(fleet):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _turn: Ledger().write("proven", "kind", True), range(100)))
    assert Ledger().values("proven") == [True]
