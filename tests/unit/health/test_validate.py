import math
import random

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.surroundings import Surroundings
from ansible_collections.accel.fleet.plugins.plugin_utils._validate import jobs, validation
from ansible_collections.accel.fleet.plugins.plugin_utils._validate.groups import images, sort_nodes
from ansible_collections.accel.fleet.plugins.plugin_utils._validate.pairing import search
from ansible_collections.accel.fleet.plugins.plugin_utils._validate.runner import Outcome

from tests.lab.cluster.workloads.collectives import nccl
from tests.unit.health.fleets import RDMA, asking, campaign, group_of
from tests.unit.health.helpers import node

EIGHT = "abcdefgh"


def blamed(tests):
    return {name: (f["check"], f["severity"]) for name, each in tests.nodes.items() for f in each["findings"]}


def paired(count, slow, seed=0):
    noise = random.Random(seed)

    def measure(pairs):
        assert len({name for pair in pairs for name in pair}) == 2 * len(pairs)
        return [(200 if slow & set(pair) else 400) * noise.uniform(0.95, 1) for pair in pairs]

    return search([str(number) for number in range(count)], measure, 0.1)


@pytest.mark.parametrize("count", range(3, 18))
def test_pairing_finds_one_slow_node_wherever_it_is(count):
    for slow in map(str, range(count)):
        found = paired(count, {slow})
        assert (set(found.slow), found.undecided) == ({slow}, [])
        assert len(found.rounds) <= 4


@pytest.mark.parametrize("seed", range(30))
def test_pairing_finds_many_in_log_n_rounds_and_blames_no_sound_node(seed):
    chance = random.Random(seed)
    count = chance.randint(8, 200)
    slow = set(map(str, chance.sample(range(count), chance.randint(0, count // 4))))
    found = paired(count, slow, seed)
    assert (set(found.slow), found.undecided) == (slow, [])
    assert len(found.rounds) <= math.ceil(math.log2(count)) + 2


def test_one_bad_run_blames_nobody():
    found = search(EIGHT, lambda pairs: [100 if set(pair) == {"a", "b"} else 400 for pair in pairs], 0.1)
    assert (found.slow, found.undecided) == ({}, [])


def test_a_sound_fleet():
    tests = campaign(EIGHT)
    steps = tests.result["scale"]
    assert (blamed(tests), tests.result["findings"], tests.floors["node"]) == ({}, [], 460)
    assert [step["nodes"] for step in steps] == [2, 4, 8]
    assert steps[2]["efficiency"] == pytest.approx(steps[2]["busbw"] / steps[0]["busbw"], abs=0.001)
    assert all(step["tcp"] < step["busbw"] / 10 for step in steps)


@pytest.mark.parametrize(
    ("state", "verdict"),
    [
        ({"network_speed": 0.5}, ("slow-node", "degraded")),
        ({"network_speed": 0}, ("slow-node", "degraded")),
        ({"link_speed": 0.6}, ("bandwidth", "degraded")),
        ({"link_speed": 0}, ("collective", "failed")),
        ({"smoke_fails": True}, ("smoke", "failed")),
    ],
)
def test_one_faulty_node_among_eight_is_named_and_left_out_of_scale_out(state, verdict):
    tests = campaign(EIGHT, {"f": state})
    assert (blamed(tests), tests.result["findings"]) == ({"f": verdict}, [])
    assert [step["nodes"] for step in tests.result["scale"]] == [2, 4, 7]


def test_a_test_that_fails_everywhere_or_never_starts_fails_no_node():
    assert set(blamed(campaign("abc", {name: {"smoke_fails": True} for name in "abc"})).values()) == {
        ("smoke", "unknown")
    }
    unpulled = campaign("ab", run=lambda trial: trial.nodes == ("a",) and Outcome(False, False, "ImagePullBackOff"))
    assert blamed(unpulled) == {"a": ("smoke", "unknown")}


@pytest.mark.parametrize(
    ("text", "severity"),
    [(nccl(470, 8, "16G").replace("0 OK", "3 FAILED"), "failed"), (nccl(470, 8, "16G")[:-70], "unknown")],
)
def test_wrong_values_fail_and_cut_output_is_unknown(text, severity):
    odd = ("collective", ("a",))
    tests = campaign("abc", run=lambda trial: (trial.test, trial.nodes) == odd and Outcome(True, True, text))
    assert blamed(tests) == {"a": ("collective", severity)}


def test_floors_catch_what_all_nodes_share():
    assert set(blamed(campaign("ab", {name: {"link_speed": 0.8} for name in "ab"}))) == {"a", "b"}
    tests = campaign("abcd", floors={"H100": {"across": "500"}})
    assert (blamed(tests), [each["summary"] for each in tests.result["findings"]]) == (
        {},
        ["The best pair is under the floor"],
    )


def test_rdma_that_fell_back_to_tcp_is_found():
    assert [each["summary"] for each in campaign("ab", rdma=False).result["findings"]] == [
        "RDMA is hardly faster than TCP"
    ]


def test_simulated_comes_from_the_output_and_marks_every_figure():
    tests = campaign(EIGHT, {"f": {"network_speed": 0.5}})
    result = {"groups": [tests.result], "nodes": tests.nodes}
    text = "\n".join(validation.summary(result) + validation.problems(result))
    assert text.count("GB/s") == text.count("GB/s (simulated)") > 5
    real = campaign("a", run=lambda _: Outcome(True, True, "Test PASSED\n" + nccl(470, 8, "16G")))
    assert real.result["simulated"] is False


def test_nodes_in_use_or_out_of_service_are_left_alone():
    nodes = [node("busy"), node("down", ready=False), node("out", unschedulable=True), node("free"), node("short", 7)]
    nodes += [node("sliced", 32, 32, labels={"nvidia.com/gpu.replicas": "4"})]
    groups, skipped = sort_nodes(nodes, {"busy"}, Surroundings())
    assert ([group.nodes for group in groups], set(skipped)) == (
        [["free"], ["short"]],
        {"busy", "down", "out", "sliced"},
    )


def test_floors_belong_to_the_machine_and_its_network():
    assert group_of([node(resources=RDMA, providerID="gce://p/z/n")]).floors({}) == {"node": 460, "across": 250}
    assert group_of([node(providerID="gce://p/z/n")]).floors({})["across"] is None
    assert group_of([node(labels={"nvidia.com/gpu.product": "NVIDIA-H100-PCIe"})]).floors({})["node"] is None


def test_a_pod_gets_every_nic_and_its_network_except_over_tcp():
    group = group_of(
        [node(resources={"nvidia.com/hostdev": "2"})], Surroundings(networks={"net/ib": "nvidia.com/hostdev"})
    )
    options = asking(env={"NOTE": "$(GPUS)"}) | {"runtime_class": None}
    rdma, tcp = (
        jobs.job("j", "r", jobs.Trial(t, ("a", "b")), group, options)["spec"]["template"] for t in ("collective", "tcp")
    )
    assert rdma["metadata"]["annotations"] == {"k8s.v1.cni.cncf.io/networks": "net/ib,net/ib"}
    assert rdma["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": 8, "nvidia.com/hostdev": 2}
    assert tcp["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": 8}
    assert {"name": "NOTE", "value": "$$(GPUS)"} in tcp["spec"]["containers"][0]["env"]


def test_the_default_images_come_from_the_registry():
    options = asking(images={"nvidia": {"image": "own.example.com/nccl"}}) | {"runtime_class": None, "registry": "r"}
    made = (jobs.job("j", "r", jobs.Trial(t, ("gpu",)), group_of([node()]), options) for t in ("smoke", "collective"))
    pulled = [job["spec"]["template"]["spec"]["containers"][0]["image"] for job in made]
    assert pulled == [f"r/{images('nvidia')[0]}", "own.example.com/nccl"]


def test_a_pod_tolerates_a_quarantine_and_not_a_later_cordon():
    group = group_of([node(taints=[{"key": "accel.fleet/quarantine"}])])
    job = jobs.job("j", "r", jobs.Trial("smoke", ("gpu",)), group, asking() | {"runtime_class": None})
    assert job["spec"]["template"]["spec"]["tolerations"] == [{"key": "accel.fleet/quarantine", "operator": "Exists"}]


def saved_after(earlier, tests, **skipped):
    left = {name: {"skipped": reason, "findings": []} for name, reason in skipped.items()}
    return validation.with_earlier({"groups": [tests.result], "nodes": tests.nodes | left}, earlier)["nodes"]


def test_a_node_keeps_its_findings_until_it_is_tested_again():
    earlier = {"nodes": {name: {"findings": [{"check": "slow-node"}]} for name in "abc"}}
    nodes = saved_after(earlier, campaign("ad", tests="pairs"), b="cordoned")
    assert {name for name, each in nodes.items() if each["findings"]} == {"b", "c"}
    assert saved_after(earlier, campaign("ad", tests="smoke"))["a"]["findings"] == earlier["nodes"]["a"]["findings"]


@pytest.mark.parametrize(
    ("state", "checks"),
    [
        ({}, ["slow-node"]),
        ({"link_speed": 0}, ["collective", "slow-node"]),
        ({"smoke_fails": True}, ["smoke", "collective", "slow-node"]),
    ],
)
def test_a_test_that_was_asked_for_and_did_not_run_clears_nothing(state, checks):
    earlier = {"nodes": {"a": {"findings": [{"check": "collective"}, {"check": "slow-node"}]}}}
    assert [item["check"] for item in saved_after(earlier, campaign("a", {"a": state}))["a"]["findings"]] == checks


def test_a_result_does_not_outlive_its_node():
    saved = {"groups": [], "nodes": {name: {"uid": name, "findings": ["slow"]} for name in "ab"}}
    assert [each["findings"] for each in validation.still_valid(saved, {"a"})["nodes"].values()] == [["slow"], []]
    assert validation.still_valid(saved, {"c"}) is None


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"tests": "smoke,pair"}, "Did you mean pairs"),
        ({"timeout": "soon"}, "accel_validate_timeout"),
        ({"tolerance": 0.1}, "whole number"),
        ({"tolerance": "100%"}, "1 to 99"),
        ({"floors": {"h100": 460}}, "node, across"),
        ({"floors": {"h100": {"node": "460 GB/s"}}}, "without a unit"),
        ({"images": {"nvidea": {"image": "x"}}}, "Did you mean nvidia"),
        ({"env": {"A B": 1}}, "environment variable"),
    ],
)
def test_bad_input_names_its_remedy(given, words):
    with pytest.raises(FleetError, match=words):
        asking(**given)
