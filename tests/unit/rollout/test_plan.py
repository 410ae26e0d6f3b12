"""The plan of a fleet in memory, and runs that are bound to it."""

import json

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._base.intents import intent, of_cluster
from ansible_collections.accel.fleet.plugins.plugin_utils._plan import clusters, document, page
from ansible_collections.accel.fleet.plugins.plugin_utils._rollout.entries import RolloutLedger
from ansible_collections.accel.fleet.plugins.plugin_utils._saved import plan as saved

from tests.unit.rollout.test_roll import Killed, states


def make_plan(fleet, cluster=None, **variables):
    fleet.run(check=True, dry_pass="plan", **variables)
    if cluster:
        RolloutLedger().write("proposals", "cluster lab", {**cluster, "target": ""})
    plan = document.assemble(RolloutLedger(), ["lab"])
    (fleet.folder / "plan.json").write_text(json.dumps(plan))
    return plan


def apply(fleet, **variables):
    return fleet.run(accel_plan=str(fleet.folder / "plan.json"), **variables)


def refused(fleet, **variables):
    """The reasons of a run that has changed nothing."""
    before = list(fleet.events), fleet.api.writes
    rows = apply(fleet, **variables)
    assert (fleet.events, fleet.api.writes) == before and fleet.failed
    return " ".join(row["reason"] for row in rows.values())


def test_another_version_is_refused_on_all_hosts_and_the_same_applies(fleet):
    last = fleet.add("a", "b")
    make_plan(fleet)
    assert fleet.events == []
    last.wanted = "595"
    assert "nvidia: 595, where the plan has: 580" in refused(fleet)
    last.wanted = "580"
    assert states(apply(fleet)) == states(apply(fleet)) == ["verified"] * 2


@pytest.mark.parametrize(
    ("planned", "given", "words"),
    [
        ({"accel_reboot": "never"}, {}, "the plan leaves it in service"),
        ({}, {"accel_max_unavailable": 2}, "accel_max_unavailable is 2, and the plan has 1"),
        ({}, {"accel_drain_force": True}, "accel_drain_force is set, unlike in the plan"),
        ({"accel_protected_selector": "tier=a"}, {}, "accel_protected_selector is unset"),
        ({}, {"accel_rollback": False}, "accel_rollback is set"),
    ],
)
def test_a_rougher_way_to_the_same_end_is_refused(fleet, planned, given, words):
    fleet.add("a", "b")
    make_plan(fleet, **planned)
    assert words in refused(fleet, **given)


@pytest.mark.parametrize("empty", ["", " \n"])
def test_an_empty_plan_is_refused(fleet, empty):
    fleet.add("a")
    assert "accel_plan is empty" in fleet.run(accel_plan=empty)["a"]["reason"] and fleet.events == []


def test_the_page_names_removed_and_edited_files_and_withheld_clusters(fleet):
    fleet.add("a")
    plan = make_plan(fleet, {**cluster([]), "pending": ["its changes are withheld"]})
    files = {"/etc/token": "remove", "/etc/environment": "edit", "/etc/a": "write", "/etc/b": "write"}
    plan["kinds"][0]["changes"] += [intent("tuning", "file", path, verb) for path, verb in files.items()]
    text = page.render(plan, "plan.json")
    assert "tuning: remove /etc/token; edit /etc/environment; 2 files" in text
    assert "1 with changes withheld" in text and "Nothing changes in" not in text


def test_less_is_fine_and_a_killed_run_resumes(fleet):
    host = fleet.add("a", "b", "c")
    make_plan(fleet, accel_max_unavailable=2, accel_drain_force=True)
    assert states(apply(fleet, accel_reboot="never")) == ["pending"] * 3
    assert states(apply(fleet, limit=["a"])) == ["verified"]
    host.faults["reboot"] = Killed()
    with pytest.raises(Killed):
        apply(fleet)
    host.faults.clear()
    for lease in fleet.api.list("", "Lease"):
        del fleet.api.objects["Lease", lease["metadata"]["name"]]
    assert states(apply(fleet)) == ["verified"] * 3


def test_a_host_that_the_plan_lacks_is_refused_only_if_it_would_change(fleet):
    fleet.add("a")
    make_plan(fleet)
    new = fleet.add("b")
    assert "no host of this name" in refused(fleet)
    new.wanted = "570"
    assert states(apply(fleet)) == ["verified"] * 2


def test_a_version_that_appears_during_the_roll_stops_it_before_the_drain(fleet):
    first, second = fleet.add("a"), fleet.add("b")
    make_plan(fleet)
    first.faults["reboot"] = lambda: setattr(second, "wanted", "580.2")
    assert "does not hold" in apply(fleet)["b"]["reason"]
    assert fleet.steps_on("b") == ["stage"]


def test_the_page_tells_what_is_hit_and_what_blocks_and_keeps_text_as_text(fleet):
    fleet.add("a", "b")
    fleet.add("plain", in_cluster=False).busy = [{"name": "<b>*x*\n# y", "pid": 7}]
    fleet.pod("web-1", "a", gpus=1)
    fleet.pod("train", "a", labels={"accel.fleet/protected": "true"})
    fleet.pod("bare", "b", owner=None)
    fleet.pod("db-1", "b", labels={"app": "db"})
    fleet.pod("agent", "b", owner="DaemonSet")
    budget = {"spec": {"selector": {"matchLabels": {"app": "db"}}}, "status": {"disruptionsAllowed": 0}}
    fleet.api.create({"kind": "PodDisruptionBudget", "metadata": {"name": "db", "namespace": "team"}, **budget})
    plan = make_plan(fleet)
    assert {each["work"].split("/")[-1]: each["fate"] for each in plan["work"] if each["host"] != "plain"} == {
        "web-1": "evicted",
        "train": "waited for",
        "bare": "blocks",
        "db-1": "blocks",
    }
    text = page.render(plan, "plan.json")
    assert "the disruption budget db allows no eviction" in text and "accel_driver_version" not in text.split("\n")[2]
    assert "It will stop at `b`" in text
    assert "\\<b>\\*x\\* # y (7), on `plain`" in text


def test_500_hosts_of_three_kinds_and_a_cluster_fit_one_page(fleet):
    for number in range(500):
        host = fleet.add(f"{('h100', 'b200', 'l4')[number % 3]}-{number:03}")
        host.gpus = (8, 4, 2)[number % 3]
        fleet.pod(f"job{number}-0", host.name, gpus=1)
    steps = [f"create ConfigMap space/name-{number}" for number in range(200)]
    changes = of_cluster("gpu_operator", steps, [], {name: {"pool": "a"} for name in fleet.hosts})
    plan = make_plan(fleet, cluster(changes), accel_max_unavailable="2%")
    assert (len(plan["kinds"]), sum(map(len, plan["order"])), len(plan["work"])) == (3, 500, 500)
    assert len(page.render(plan, "plan.json").splitlines()) < 150


def cluster(changes, first=False, **variables):
    digests = [{"name": name, "digest": value} for name, value in variables.items()]
    lists = {key: [] for key in ("overrides", "pending", "notes", "work")}
    return {"id": "uid", "first": first, "budget": "1", "variables": digests, "changes": changes, **lists}


def upgrade(version="v26.7.0", value="b"):
    step = f"upgrade the release space/op from v26.3.3 to the chart op {version}"
    diff = {"after_header": f"values of the release space/op: {step}", "before": "a: a\n", "after": f"a: {value}\n"}
    return of_cluster("op", [step, "update Deployment space/op"], [diff], {})


@pytest.mark.parametrize(
    ("now", "words"),
    [
        (cluster(upgrade()), None),
        (cluster(upgrade()[2:], unrelated="1"), None),
        (cluster(of_cluster("op", ["recover the release space/op, whose revision 2 is failed"], [], {})), None),
        (cluster(upgrade("v26.7.1")), "v26.7.1, where the plan has"),
        (cluster(upgrade(value="c"), op_values="1"), "op_values is set"),
        (cluster(of_cluster("op", ["delete Deployment space/op"], [], {})), "delete, where the plan has: update"),
        (cluster(of_cluster("op", ["restore ConfigMap space/a"], [], {})), "ConfigMap space/a: restore"),
        (cluster(of_cluster("op", ["label a"], [], {"a": {"mig": "all"}})), "label a: mig=all"),
        ({**cluster(upgrade()), "id": "other"}, "another cluster"),
    ],
)
def test_a_clusters_changes_against_its_plan(now, words):
    found = " ".join(clusters.differences(now, cluster(upgrade())))
    assert words in found if words else not found


def test_a_first_installation_binds_the_variables_and_permits_no_harm():
    planned, more = cluster([], first=True, pools="1"), of_cluster("pools", ["create Role team/member"], [], {})
    assert clusters.differences(cluster(more, pools="1"), planned) == []
    assert clusters.differences(cluster([], pools="2"), planned) == ["pools has another value than in the plan"]
    harm = intent("op", "disturbance", "its driver", "on a", needs="drain")
    assert "its driver" in clusters.differences(cluster([harm], pools="1"), planned)[0]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda text: text[:-20], "not whole JSON"),
        (lambda text: text.replace('"580"', '"595"'), "edited or damaged"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "has format 2"),
        (lambda text: text.replace("fleet/plan", "fleet/snapshot"), "not a plan"),
        (lambda text: "[]", "not a plan"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(fleet, edit, words):
    fleet.add("a")
    (fleet.folder / "plan.json").write_text(edit(json.dumps(make_plan(fleet))))
    assert words in refused(fleet)


def test_a_plan_is_the_same_however_it_was_saved_or_handed_over(fleet):
    fleet.add("a")
    plan = make_plan(fleet)
    (fleet.folder / "plan.json").write_text(json.dumps(plan, indent=4, sort_keys=True), "utf-16", newline="\r\n")
    assert saved.read(fleet.folder) == saved.read(json.dumps(plan)) == saved.read(plan) == plan
    with pytest.raises(FleetError, match="the page for people"):
        saved.read("plan.md")


def test_each_turn_says_how_far_the_roll_has_come(fleet):
    fleet.add("a", "b", "c")
    fleet.run()
    assert [turn["text"] for turn in fleet.turns[::2]] == [f"node {number} of 3" for number in (1, 2, 3)]
    assert ["left" in turn["text"] for turn in fleet.turns[1::2]] == [True, True, False]
