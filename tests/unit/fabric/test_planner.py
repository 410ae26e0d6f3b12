from collections import Counter
from dataclasses import replace

import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._fabric.composition import Block
from ansible_collections.accel.fleet.plugins.plugin_utils._fabric.planner import Demand, FabricNode, plan
from hypothesis import given, settings
from hypothesis import strategies as st


def machine(name, least=1, most=8, **more):
    return FabricNode(name, name, least, most, "h100", **more)


def blocks(places, **more):
    """A letter for each GPU's node, and a dot for a free one."""
    return [
        Block(f"/{at}", "NVIDIA H100", (f"GPU-{at}",), "Unused", None if name == "." else name, **more)
        for at, name in enumerate(places)
    ]


def wants(*gpus, on="ab"):
    return [Demand(f"pod-{at}", count, tuple(on)) for at, count in enumerate(gpus)]


def routes(result):
    return sorted(f"{move.source or '.'}{move.target or '.'}" for move in result.moves)


A, B = machine("a"), machine("b")
CASES = {
    "static-from-the-pool": ([machine("a", 3, 3)], "a...", [], [".a", ".a"]),
    "static-between-nodes": ([machine("a", 2, 2), machine("b", 1, 1)], "abbb", [], ["b.", "ba"]),
    "two-from-an-idle-node": ([A, machine("b", most=3)], "aabbb", wants(4), ["ba", "ba"]),
    "free-before-idle": ([A, B], "aabbb.", wants(4, on="a"), [".a", "ba"]),
    "the-nearest-node": ([A, B], "aabbb.", wants(4), [".b"]),
    "it-fits-already": ([A, B], "aaaab..", wants(4), []),
    "beside-running-work": ([machine("a", used=2)], "aa...", wants(2, on="a"), [".a", ".a"]),
    "never-from-a-busy-node": ([A, machine("b", used=1)], "aabbb", wants(4, on="a"), []),
    "all-or-nothing": ([A, B], "aabb", wants(4), []),
    "a-small-pod-passes-a-hopeless-one": ([A, B], "ab.", wants(8, 2, on="a"), [".a"]),
    "two-pods-share-no-gpu": ([A], "a....", wants(2, 2, on="a"), [".a", ".a", ".a"]),
    "promised-gpus-stay": ([A, machine("b", overdue=True)], "abbb", [*wants(3, on="b"), *wants(2, on="a")], []),
    "returned-after-the-grace-time": ([machine("a", 2, overdue=True), B], "aaaabb", [], ["a.", "a."]),
    "the-last-gpu-stays": ([machine("a", 0, 0)], "aa", [], ["a."]),
    "unless-another-is-built-in": ([machine("a", 0, 0, built_in=1)], "aa", [], ["a.", "a."]),
    "never-from-an-undeclared-system": ([A], "axxx", wants(2, on="a"), []),
}


@pytest.mark.parametrize(("machines", "places", "demands", "expected"), CASES.values(), ids=CASES)
def test_moves(machines, places, demands, expected):
    assert routes(plan(machines, blocks(places), demands)) == expected


@pytest.mark.parametrize(
    "unfit",
    [{"model": "NVIDIA L40S"}, {"zones": frozenset("2")}, {"blocker": "it is reserved"}, {"uuids": ("x", "y")}],
)
def test_an_unfit_block_stays_free(unfit):
    own, free = blocks("a.", zones=frozenset("1"))
    result = plan([machine("a", 2, 2, zones=frozenset("1"))], [own, replace(free, **unfit)], [])
    assert (result.moves, result.unmet) == ([], ["a has 1 of its 2 GPUs, and no more can be had"])


MACHINES = st.tuples(st.integers(1, 3), st.integers(0, 4), st.integers(0, 1), st.booleans())


@settings(max_examples=150, deadline=None)
@given(st.tuples(MACHINES, MACHINES, MACHINES), st.text("abc.", max_size=10), st.lists(st.integers(1, 5), max_size=3))
def test_no_plan_touches_a_busy_node_or_breaks_a_bound(shapes, places, gpus):
    machines = {
        name: machine(name, least, least + room, used=used, overdue=overdue)
        for name, (least, room, used, overdue) in zip("abc", shapes, strict=True)
    }
    before = Counter("abc" + places)
    after = before.copy()
    for move in plan(list(machines.values()), blocks("abc" + places), wants(*gpus, on="abc")).moves:
        assert move.source == move.block.system != move.target
        assert move.source is None or not machines[move.source].used
        after.update({move.source or ".": -1})
        after.update({move.target or ".": 1})
    for name, one in machines.items():
        assert min(before[name], one.least) <= after[name] <= max(before[name], one.most)


def test_a_node_with_only_built_in_gpus_gets_one_of_a_model_with_several_words():
    free = [Block("/0", "NVIDIA RTX PRO 6000 Blackwell", ("GPU-0",), "Unused", None)]
    assert routes(plan([replace(machine("a"), model="rtx-pro-6000")], free, [])) == [".a"]
