"""The tests of single parts, leaves, hosts outside Kubernetes, and going on after a kill."""

import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._base.ledger import Ledger
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.leaves import leaves_of
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.surroundings import Surroundings
from ansible_collections.accel.fleet.plugins.plugin_utils._saved import progress
from ansible_collections.accel.fleet.plugins.plugin_utils._validate import jobs, validation
from ansible_collections.accel.fleet.plugins.plugin_utils._validate.campaign import Campaign
from ansible_collections.accel.fleet.plugins.plugin_utils._validate.groups import sort_nodes
from ansible_collections.accel.fleet.plugins.plugin_utils._validate.trials import Journal, Outcome, Trial

from tests.lab.cluster.workloads import collectives, figures
from tests.unit.health.fleets import RDMA, asking, group_of
from tests.unit.health.helpers import node

ALL = "smoke,diag,nic,node,pairs,scale,soak"
NAMES = [f"{leaf}{number}" for number in range(3) for leaf in "abc"]


def group(**labels):
    return group_of([node(name, resources=RDMA, labels={"accel.fleet/leaves": name[0], **labels}) for name in NAMES])


def runner(states=None, speed=lambda nodes: 400, calls=None):
    def outcome(trial):
        state = (states or {}).get(trial.nodes[0], {})
        if trial.test in ("diag", "soak"):
            level = "3" if trial.test == "diag" else "diagnostic"
            return collectives.diagnostic(state, {"LEVEL": level, "GPUS": "8"}).log
        if trial.test == "nic":
            return f"## mlx5_0:1 400 host\n{figures.perftest(state.get('gbps', 390))}"
        across = 10 if trial.test == "tcp" else speed(trial.nodes)
        return "Test PASSED\n" + figures.nccl(across if trial.nodes[1:] else 480, 8, "16G")

    def run(_what, _group, trials):
        (calls if calls is not None else []).extend(trials)
        return [Outcome(True, True, outcome(trial)) for trial in trials]

    return run


def campaign(run, nodes=None, tests=ALL):
    found = Campaign(nodes or group(), run, asking(tests=tests))
    found.carry_out()
    return found


def blamed(tests):
    own = {(name, each["check"], each["device"]) for name, node in tests.nodes.items() for each in node["findings"]}
    return own | {("", each["check"], each["device"]) for each in tests.result["findings"]}


def test_a_faulty_part_is_named_once_and_keeps_its_node_from_slowing_others():
    tests = campaign(runner({"a0": {"memory_fails": 3}, "b1": {"gbps": 355}, "c1": {"gbps": 365}}))
    assert blamed(tests) == {("a0", "diag", "GPU 3"), ("b1", "nic", "mlx5_0:1")}
    assert tests.nodes["a0"]["untested"].keys() == {"node", "pairs", "scale", "soak"}
    assert tests.nodes["b1"]["untested"].keys() == {"pairs", "scale"}
    assert tests.nodes["c1"]["ran"].keys() == set(ALL.split(","))


SPEEDS = {
    "sound": (lambda nodes: 400, set()),
    "a node": (lambda nodes: 200 if "b2" in nodes else 400, {("b2", "slow-node", "")}),
    "a leaf": (lambda nodes: 200 if any(name[0] == "b" for name in nodes) else 400, {("", "leaf", "b")}),
    "its uplinks": (lambda nodes: 200 if {"b"} < {name[0] for name in nodes} else 400, {("", "uplinks", "b")}),
    "the spines": (lambda nodes: 200 if len({name[0] for name in nodes}) > 1 else 400, {("", "uplinks", "")}),
}


@pytest.mark.parametrize(("speed", "expected"), SPEEDS.values(), ids=SPEEDS)
def test_a_bad_node_is_told_from_a_bad_switch(speed, expected):
    assert blamed(campaign(runner(speed=speed), tests="pairs,scale")) == expected


@pytest.mark.parametrize(("speed", "found"), [(200, {("b2", "slow-node", "")}), (390, set())])
def test_a_retest_with_one_partner_is_held_to_the_earlier_peers(speed, found):
    first = campaign(runner(speed=SPEEDS["a node"][0]), tests="pairs")
    pair = group()
    pair.nodes, pair.earlier = ["b1", "b2"], {"b2": validation.peers_of({"nodes": first.nodes}, "b2", None)}
    assert blamed(campaign(runner(speed=lambda nodes: speed), pair, "pairs")) == found


def test_a_retest_alone_is_held_to_the_earlier_peers():
    alone = group()
    alone.nodes, alone.earlier = ["a0"], {"a0": {"node": 600}}
    assert blamed(campaign(runner(), alone, "node")) == {("a0", "bandwidth", "")}


def test_a_clouds_own_label_wins():
    assert leaves_of({"accel.fleet/leaves": "ours", "topology.k8s.aws/network-node-layer-3": "nn-1"}) == "nn-1"


def test_a_second_run_repeats_only_what_had_not_passed_or_has_rebooted(tmp_path):
    options, calls = asking(tests="nic"), []
    first = Journal(str(tmp_path), "a")
    run = runner()

    def failing(what, nodes, trials):
        return [
            Outcome(True, t.nodes != ("a0",), each.output)
            for t, each in zip(trials, run(what, nodes, trials), strict=True)
        ]

    campaign(first.around(failing, options), tests="nic")
    Ledger().write("progress", f"{tmp_path} a", None)
    rebooted = group()
    rebooted.boots["b0"] = "another"
    tests = campaign(Journal(str(tmp_path), "a").around(runner(calls=calls), options), rebooted, "nic")
    assert {trial.nodes for trial in calls} == {("a0",), ("b0",)} and blamed(tests) == set()


def test_runs_that_share_a_folder_lose_nothing_of_each_others(tmp_path):
    ours, theirs = (progress.SavedProgress(str(tmp_path), "a") for _ in range(2))
    theirs.put(["theirs"], "nic", 1)
    theirs.save()
    ours.put(["ours"], "nic", 2)
    ours.put(["ours"], "diag", "failed", lasts=False)
    ours.save()
    assert [entry["value"] for entry in progress.read(str(tmp_path), "a").values()] == [1, 2]
    progress.forget(str(tmp_path), "a", ["theirs"])
    assert [entry["value"] for entry in progress.read(str(tmp_path), "a").values()] == [2]
    progress.forget(str(tmp_path), "a", ["ours"])
    assert (progress.SavedProgress(str(tmp_path), "a").get(["ours"], "diag"), list(tmp_path.iterdir())) == (
        "failed",
        [],
    )


@pytest.mark.parametrize("product", ["Tesla-T4", "Tesla-V100-SXM2-32GB"])
def test_an_image_without_code_for_the_model_is_not_run(product):
    tests = campaign(runner(), group(**{"nvidia.com/gpu.product": product}), "node,pairs")
    assert blamed(tests) == set() and "no code for" in tests.nodes["a0"]["untested"]["node"]
    assert tests.group.why_not("node", {"nvidia": {"image": "mine"}}) is None


def pod(nodes, trial, **given):
    return jobs.job("j", "r", trial, nodes, asking(**given) | {"runtime_class": None})["spec"]["template"]["spec"]


def variables(spec):
    return {each["name"]: each["value"] for each in spec["containers"][0]["env"]}


def test_efa_is_not_forced_to_use_rdma():
    env = variables(pod(group_of([node(resources={"vpc.amazonaws.com/efa": "4"})]), Trial("collective", ("a", "b"))))
    assert env["FI_PROVIDER"] == "efa" and "FI_EFA_USE_DEVICE_RDMA" not in env


def test_on_the_hosts_network_neither_port_22_nor_eth0_is_assumed():
    trial, host = Trial("collective", ("a0", "b0")), {"hostNetwork": True}
    spec = pod(group(), trial, pod_spec=host)
    assert "eth0" not in str(spec) and (variables(spec)["PORT"], spec["dnsPolicy"]) == (
        "22022",
        "ClusterFirstWithHostNet",
    )
    assert variables(pod(group(), trial, pod_spec=host, env={"NCCL_SOCKET_IFNAME": "=bond0"}))["INTERFACES"] == "bond0"


def test_a_cordoned_node_is_tested_when_it_is_named_and_no_other_tolerates_a_cordon():
    (nodes,), skipped = sort_nodes([node("out", unschedulable=True), node("in")], set(), Surroundings(), named=True)
    tolerated = [[each["key"] for each in pod(nodes, Trial("smoke", (name,)))["tolerations"]] for name in nodes.nodes]
    assert (skipped, tolerated) == ({}, [["node.kubernetes.io/unschedulable"], []])


def test_a_run_whose_own_tests_could_not_run_is_a_problem():
    nodes = group()
    nodes.cannot["diag"] = "no DCGM"
    tests = campaign(runner(), nodes, "diag")
    assert validation.problems({"groups": [tests.result], "nodes": tests.nodes}) == ["No node could be tested: no DCGM"]
