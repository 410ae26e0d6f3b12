"""The playbook awx with the real awx.awx modules, which check every definition against their argument specs."""

import json

import pytest

from tests.awx import rules
from tests.awx.server import Awx

TEMPLATES = {
    "plan",
    "apply",
    "upgrade",
    "validate",
    "report",
    "drift",
    "fabric",
    "slurm",
    "repair",
    "nodes",
    "clusters",
}


@pytest.fixture(scope="module")
def awx():
    server = Awx()
    try:
        loaded = server.load()
        assert loaded.rc == 0, loaded.out
        yield server
    finally:
        server.close()


def templates(awx):
    return {item["name"].removeprefix("accel.fleet "): item for item in awx.find("job_templates")}


def test_every_template_runs_the_project_in_its_image_on_the_inventory(awx):
    assert templates(awx).keys() == TEMPLATES
    homes = [awx.find(kind)[0]["id"] for kind in ("projects", "execution_environments", "inventories")]
    for item in templates(awx).values():
        assert [item["project"], item["execution_environment"], item["inventory"]] == homes
    assert awx.find("projects")[0]["scm_update_on_launch"] is False


def test_only_the_node_job_is_sliced_and_it_says_so(awx):
    sliced = {name: item for name, item in templates(awx).items() if item["job_slice_count"] != 1}
    assert {name: (item["job_slice_count"], json.loads(item["extra_vars"])) for name, item in sliced.items()} == {
        "nodes": (3, {"accel_sliced": True})
    }


def test_the_nightly_job_only_looks(awx):
    (schedule,) = awx.find("schedules")
    drift = awx.objects[schedule["unified_job_template"]]
    assert "FREQ=DAILY" in schedule["rrule"]
    assert (drift["job_type"], json.loads(drift["extra_vars"])) == ("check", {"accel_fail_on_pending": True})


def test_nothing_in_the_workflow_changes_before_the_approval(awx):
    steps = awx.steps(awx.one("workflow_job_templates", "accel.fleet rollout"))
    assert [(step["name"].split()[1], step.get("job_type")) for step in steps] == [
        ("plan", "check"),
        ("approval", None),
        ("nodes", "run"),
        ("clusters", "run"),
    ]


def test_a_survey_left_open_hides_nothing_of_how_the_fleet_is_kept(awx):
    surveyed = {awx.objects[number]["name"].split()[1] for number in awx.surveys}
    assert surveyed == {"plan", "apply", "upgrade", "validate", "report", "slurm", "repair", "rollout"}
    questions = [question for survey in awx.surveys.values() for question in survey["spec"]]
    assert {question["variable"] for question in questions if "default" in question} == {"accel_validate_tests"}
    assert not any(rules.accepts(question, "") for question in questions)


def test_a_second_load_changes_nothing_and_keeps_credentials_attached_in_awx(awx):
    plan, credential = templates(awx)["plan"], awx.add("credentials", name="SSH")
    awx.links[plan["id"], "credentials"] = [credential["id"]]
    again = awx.load()
    assert (again.rc, again.out.splitlines()[-1]) == (0, "Nothing changed."), again.out
    assert awx.linked(plan, "credentials") == [credential]


REFUSALS = {
    "no-image": ({"accel_awx_image": ""}, "Set accel_awx_image."),
    "no-slices": ({"accel_awx_slices": 0}, "accel_awx_slices is 0."),
    "unknown-inventory": ({"accel_awx_inventory": "Flet"}, "inventories under the name 'Flet'"),
    "unknown-credential": ({"accel_awx_credentials": "Gone,Too"}, "credentials under the name 'Too'"),
}


@pytest.mark.parametrize(("variables", "message"), REFUSALS.values(), ids=REFUSALS)
def test_bad_input_is_named_before_any_write(awx, variables, message):
    awx.writes.clear()
    refused = awx.load(**variables)
    assert refused.rc == 2 and message in " ".join(refused.out.split()), refused.out
    assert awx.writes == []


def test_repairs_are_scheduled_on_request(awx):
    rule = "DTSTART:20250101T000000Z RRULE:FREQ=MINUTELY;INTERVAL=15"
    assert awx.load(accel_awx_repair_schedule=rule).rc == 0
    (schedule,) = (each for each in awx.find("schedules") if each["rrule"] == rule)
    assert awx.objects[schedule["unified_job_template"]]["playbook"] == "playbooks/repair.yml"
