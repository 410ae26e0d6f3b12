import json

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._health.findings import finding
from ansible_collections.accel.fleet.plugins.module_utils._health.logs import (
    kernel_findings,
    last_xid,
    without_xids_up_to,
)
from ansible_collections.accel.fleet.plugins.plugin_utils._config.repair import Repair
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis import remedies
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.history import Case, History, RemedyStep
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.knowledge import knowledge
from ansible_collections.accel.fleet.plugins.plugin_utils._repair.decision import (
    Act,
    Situation,
    decide,
    objection,
    review,
)

from tests.unit.health.helpers import check, facts, smi, xid

ALL = ("restart", "reset", "reboot", "power-cycle")
NOW, DAY = 2_000_000_000, 86400


def of_log(log):
    return kernel_findings(log, knowledge()["xids"])


def faults(*codes):
    return remedies.faults_among(of_log("\n".join(xid(code, "text") for code in codes)))


def steps(*names):
    return [RemedyStep(name, NOW, "boot", "done") for name in names]


def case(*names, serial="1", **more):
    return Case(NOW, [], [{"address": "a", "serial": serial, "seat": None}], ["1", "2"], "boot", steps(*names), **more)


@pytest.mark.parametrize(
    ("codes", "remedy"),
    [
        *(([code], "reset") for code in (46, 62, 64, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158)),
        *(([code], "reboot") for code in (79, 151, 48, 74)),
        ([54], "person"),
        ([119, 79], "reboot"),
    ],
)
def test_an_xid_gets_the_first_action_of_nvidias_catalogue(codes, remedy):
    assert remedies.choose(faults(*codes), [], ALL, 2).remedy == remedy


def test_an_applications_xid_and_what_is_unknown_or_slow_are_no_faults():
    others = [finding("query", "unknown", "hangs", "", ""), finding("daemon", "degraded", "nvidia-dcgm is not", "", "")]
    assert remedies.faults_among([*of_log(xid(13, "text") + xid(78, "text")), *others]) == []


def test_the_nodes_short_count_does_not_make_a_reboot_of_a_reset():
    short = finding("allocatable", "failed", "7 of 8", "", "")
    assert remedies.choose(remedies.faults_among([short, *faults(119)]), [], ALL, 2).remedy == "reset"
    assert remedies.choose(remedies.faults_among([short]), [], ALL, 2).remedy == "reboot"


def test_a_failed_remap_needs_a_person_and_a_host_without_a_driver_the_playbook_site(tmp_path):
    found = remedies.faults_among(check(tmp_path, facts(), xml=smi(8, failure="Yes"))["findings"])
    assert decide(Situation(found, means=ALL, attempts_left=2)) == (Act.HAND_OVER, "no software mends it")
    bare = [finding("count-driver", "failed", "The driver has 0 of the 8 accelerators on the bus", "", "")]
    assert decide(Situation(bare, means=ALL, attempts_left=2)).act is Act.LEAVE


@pytest.mark.parametrize(
    ("given", "means", "left", "choice"),
    [
        ([], ("restart", "reboot"), 2, ("reboot", "")),
        (["reset"], ALL, 1, ("reboot", "")),
        (["reset", "reboot"], ALL, 1, ("power-cycle", "")),
        (["reset", "reboot"], ALL, 0, ("person", "accel_repair_attempts")),
        (["reboot"], ALL[:3], 1, ("person", "no accel_bmc")),
        (["reboot", "power-cycle"], ALL, 5, ("person", "outlasts a power-cycle")),
        ([], (), 2, ("person", "only SSH")),
    ],
)
def test_the_next_remedy(given, means, left, choice):
    remedy, why = remedies.choose(faults(119), steps(*given), means, left)
    assert remedy == choice[0] and choice[1] in why


def test_attempts_count_for_three_days_and_follow_the_part():
    history = History([case("reset", ended=NOW), case("reboot", serial="2", ended=NOW)])
    assert [history.attempts(NOW + days * DAY, ["1", "2"]) for days in (2.9, 3.1)] == [2, 0]
    assert history.attempts(NOW, ["new", "2"]) == 1
    history.cases[0].serviced = True
    assert history.attempts(NOW, ["1", "2"]) == 1


@pytest.mark.parametrize(
    ("seen", "act", "state"),
    [
        ({"boot_id": "next"}, Act.KEEP, "handed over"),
        ({"serials": ["2"]}, Act.KEEP, "handed over"),
        ({"serials": ["new", "2"]}, Act.MEND, "handed over"),
        ({"vouched": True}, Act.MEND, "handed over"),
        ({"vouched": True, "faults": faults(119)}, Act.MEND, "serviced"),
        ({"vouched": True, "another": "someone has cordoned it"}, Act.LEAVE, "handed over"),
        ({"held": False}, Act.NOTHING, "returned by hand"),
    ],
)
def test_what_brings_a_handed_over_node_back(seen, act, state):
    history = History([case("reboot", state="handed over")])
    known = {
        "faults": [],
        "held": True,
        "serials": ["1", "2"],
        "boot_id": "boot",
        "means": ALL,
        "attempts_left": 1,
        **seen,
    }
    review(Situation(case=history.current, **known), NOW)
    assert (decide(Situation(case=history.current, **known)).act, history.cases[0].state) == (act, state)


@pytest.mark.parametrize(
    ("failed", "out", "fleet", "stops"),
    [(1, 0, 1, False), (2, 0, 2, True), (4, 4, 16, False), (5, 0, 16, True), (1, 5, 16, True), (0, 5, 16, False)],
)
def test_too_many_at_once(failed, out, fleet, stops):
    assert bool(objection(["n"] * failed, out, fleet, "25%")) == stops


def test_a_history_is_bounded_and_a_damaged_or_newer_one_is_refused():
    text = History([case("reset", ended=NOW + at) for at in range(30)], "run").text()
    again = History.parse(text, "FILE")
    assert (len(again.cases), again.cases[-1]) == (20, case("reset", ended=NOW + 29))
    for bad, message in (
        (text[:-9], "FILE is damaged"),
        (json.dumps({"format": 2}), "newer release"),
        ("[]", "damaged"),
    ):
        with pytest.raises(FleetError, match=message):
            History.parse(bad, "FILE")


@pytest.mark.parametrize("stamp", ["[  12.5] ", ""])
def test_only_the_xids_from_before_a_reset_stop_counting(stamp):
    line = f"{stamp}NVRM: Xid (PCI:0000:18:00): 119, pid=1"
    before = f"{line.replace('119', '120')}\n{line}\n{line}"
    place = last_xid(before)
    assert of_log(without_xids_up_to(before, place)) == []
    (new,) = of_log(without_xids_up_to(f"{before}\n{line.replace('12.5', '99.1')}", place))
    assert new["summary"].startswith("Xid 119 once")
    assert len(of_log(without_xids_up_to(line.replace("119", "79"), place))) == 1


@pytest.mark.parametrize("url", ["hooks.example.com/s3cret", "file:///s3cret", "https://me:s3cret@example.com/"])
def test_a_bad_webhook_is_refused_and_not_quoted(url):
    with pytest.raises(FleetError, match="must be like") as refusal:
        Repair.parse({"accel_repair_webhook": url})
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    "damage",
    [{"serials": 7}, {"ended": "x"}, {"faults": ["x"]}, {"steps": [{"remedy": "reset", "time": "a", "boot_id": ""}]}],
)
def test_a_history_with_a_wrong_type_is_called_damaged(damage):
    stored = json.loads(History([case("reset")]).text())
    stored["cases"][0] |= damage
    with pytest.raises(FleetError, match="is damaged"):
        History.parse(json.dumps(stored), "The history")
