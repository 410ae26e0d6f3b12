import json
from types import SimpleNamespace

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._base import scratch
from ansible_collections.accel.fleet.plugins.plugin_utils._base.ledger import Ledger
from ansible_collections.accel.fleet.plugins.plugin_utils._report import model, page, snapshot
from ansible_collections.accel.fleet.plugins.plugin_utils._saved import files

from tests.unit.health import fleets
from tests.unit.health.helpers import facts, node, smi


def test_outliers_come_first_and_unreachable_hosts_are_there(tmp_path):
    report = model.build(fleets.fleet(tmp_path, 8))
    order = [(row["name"][-1], row["state"]) for row in report["nodes"]]
    assert order[:6] == [
        ("1", "failed"),
        ("6", "failed"),
        ("4", "unreachable"),
        ("3", "unknown"),
        ("2", "degraded"),
        ("5", "healthy"),
    ]
    assert report["nodes"][5]["differences"] == [
        {"what": "driver", "value": "570.172.08", "usual": "580.178.04", "peers": 5}
    ]
    assert report["nodes"][2]["hardware"] == "8 x H100"
    assert len(report["layouts"]) == 1


def test_no_value_is_usual_without_a_majority_of_the_same_machine(tmp_path):
    hosts = {"a": fleets.host(tmp_path, "a"), "b": fleets.host(tmp_path, "b", xml=smi(8, driver="570.172.08"))}
    hosts["c"] = fleets.host(tmp_path, "c", machine=facts("c", product="XE9680"))
    assert [row["differences"] for row in model.build(fleets.snapshot(hosts))["nodes"]] == [[], [], []]


def test_a_node_without_ssh_is_reported_from_its_cluster():
    (row,) = model.build(fleets.snapshot({}, [node("a", allocatable=7)]))["nodes"]
    assert (row["state"], row["source"], row["counts"]) == ("failed", ["cluster"], {"allocatable": 7, "expected": 8})


@pytest.fixture
def survey(tmp_path, monkeypatch):
    """The task that writes the report, in a run that has asked all but the host `limited`."""
    monkeypatch.setattr(scratch, "constants", SimpleNamespace(DEFAULT_LOCAL_TMP=str(tmp_path)))
    groups = {"accel_nodes": ["down", "broken", "limited"], "accel_clusters": ["c"]}
    return SimpleNamespace(raw_variables_of=lambda host: {}, group=groups.get, play_hosts=["down", "broken", "c"])


def test_a_host_on_which_the_check_never_started_is_not_left_out(survey):
    assert snapshot.take(survey)["hosts"] == {}
    snapshot.remember_host("down", {"unreachable": True, "msg": "timed out"})
    seen = snapshot.take(survey)
    assert "could not start" in seen["hosts"]["broken"]["error"] and "could not start" in seen["clusters"]["c"]["error"]


def test_what_failed_to_answer_is_kept_and_what_was_not_asked_is_left_out(survey):
    snapshot.remember_host("down", {"unreachable": True, "msg": "timed out"})
    snapshot.remember_host("broken", {"failed": True, "msg": "no python"})
    snapshot.remember_cluster("c", {"failed": True, "msg": "refused"})
    report = model.build(snapshot.take(survey))
    assert [(row["name"], row["state"]) for row in report["nodes"]] == [("down", "unreachable"), ("broken", "unknown")]
    assert "c: not read: refused" in model.headlines(report)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_snapshot_gives_the_same_report(tmp_path, encoding):
    seen = fleets.fleet(tmp_path, 4)
    (tmp_path / "snapshot.json").write_text(json.dumps(seen, indent=2), encoding=encoding)
    assert page.render(model.build(snapshot.read(tmp_path))) == page.render(model.build(seen))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "Could not read"),
        ('{"kind": "accel.fleet/snap', "not whole JSON"),
        ('{"kind": "accel.fleet/report", "format": 1}', "not a snapshot"),
        ('{"kind": "accel.fleet/snapshot", "format": 2}', "has format 2"),
        ('{"kind": "accel.fleet/snapshot", "format": "1"}', "has format '1'"),
        ('{"kind": "accel.fleet/snapshot", "format": 1, "hosts": {"a": {"heat": NaN}}}', "NaN is no JSON value"),
        ('{"kind": "accel.fleet/snapshot", "format": 1, "hosts": []}', "no sound 'hosts'"),
    ],
)
def test_a_file_that_is_no_snapshot_is_refused(tmp_path, text, words):
    if text:
        files.save(str(tmp_path / "x.json"), text)
    with pytest.raises(FleetError, match=words):
        snapshot.read(tmp_path / "x.json")


@pytest.mark.parametrize("taken", ["2026-03-02 10:00:00Z", "2026-03-02T15:30:00+05:30", "2026-03-02T11:00:00+0100"])
def test_a_time_with_an_offset_is_read_as_utc(tmp_path, taken):
    files.save(str(tmp_path / "snapshot.json"), fleets.snapshot({}) | {"taken": taken})
    assert snapshot.read(tmp_path)["taken"] == "2026-03-02T10:00:00Z"


def test_a_relative_folder_is_in_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PWD", "/stale")
    assert files.folder_of(None) == str(tmp_path / "reports")


def test_data_cannot_end_its_script_element():
    html = page.render(model.build(fleets.snapshot({"</script><!--$script": {"unreachable": True}})))
    assert (html.count("</script>"), html.count("<!--")) == (2, 0)


def test_a_second_survey_in_one_run_forgets_the_first_ones_quarantine(survey):
    seen = {"nodes": [{"name": "a", "quarantine": None}], "validation": None}
    snapshot.remember_cluster("c", seen)
    Ledger().write("quarantine", "c", {"a": {"reason": "7 of 8"}})
    assert snapshot.take(survey)["clusters"]["c"]["nodes"][0]["quarantine"] == {"reason": "7 of 8"}
    snapshot.remember_cluster("c", seen)
    assert snapshot.take(survey)["clusters"]["c"]["nodes"][0]["quarantine"] is None
