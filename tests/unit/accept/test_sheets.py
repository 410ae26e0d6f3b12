"""Conformance, the sheets, and their exports."""

import csv
import io
from xml.etree import ElementTree

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._health.findings import finding
from ansible_collections.accel.fleet.plugins.plugin_utils._accept import exports
from ansible_collections.accel.fleet.plugins.plugin_utils._accept.conformance import conform
from ansible_collections.accel.fleet.plugins.plugin_utils._accept.sheets import Evidence, sheet_of
from ansible_collections.accel.fleet.plugins.plugin_utils._config.acceptance import Acceptance
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.fleet import MachineHealth

from tests.unit.health.helpers import facts

BMC = {"serial": None, "health": "OK", "conditions": [], "pending": {}, "resets_bios": False, "refused": []}


def host(name, gpu="96.00.A5", bios="2.4", bmc="1.1", firmware=None, settings=None, turbo="On"):
    given = Acceptance({"accel_firmware": firmware, "accel_bios": settings}.get)
    devices = [{"address": "0000:18:00.0", "name": "H100", "firmware": gpu}]
    reading = {
        **BMC,
        "bmc_version": bmc,
        "bios_version": bios,
        "firmware": {},
        "bios": {"Turbo": turbo, "AssetTag": name},
    }
    return {
        "facts": facts(name, gpus=1, bios_version=bios),
        "health": {"devices": devices, "ports": []},
        "wanted": {"firmware": given.firmware, "bios": given.bios},
        "bmc": reading if bmc else None,
    }


def found(**hosts):
    return {(name, each["summary"], each["severity"]) for name, own in conform(hosts).items() for each in own.findings}


def test_the_minority_is_named_and_a_setting_of_each_machines_own_is_not():
    assert found(a=host("a"), b=host("b", turbo="Off"), c=host("c", gpu="96.00.74", bmc="1.0")) == {
        ("b", "The BIOS setting Turbo is unlike its peers'", "degraded"),
        ("c", "The firmware of H100 is unlike its peers'", "degraded"),
        ("c", "The BMC's firmware is unlike its peers'", "degraded"),
    }


def test_wanted_values_win_over_the_majority_however_they_are_typed():
    wanted = {"firmware": {"gpu": "96.00.a5", "bios": ["P79 v1.45", "2.5"]}, "settings": {"Turbo": True}}
    hosts = {name: host(name, bios="2.4", **wanted) for name in "ab"} | {
        "c": host("c", bios="P79 v1.45 (12/06/2017)", **wanted)
    }
    assert found(**hosts) == {(name, "The BIOS is not the wanted one", "degraded") for name in "ab"}


@pytest.mark.parametrize("values", [("On", "Off"), ("C1", "C1", "C6", "C6")])
def test_a_setting_that_is_split_evenly_is_unknown(values):
    hosts = {f"n{at}": host(f"n{at}", turbo=value) for at, value in enumerate(values)}
    summary = "The BIOS setting Turbo differs, and none is the usual one"
    assert found(**hosts) == {(name, summary, "unknown") for name in hosts}


def test_what_cannot_be_told_has_not_passed():
    assert {severity for *_, severity in found(a=host("a"), b=host("b", bios="2.5"))} == {"unknown"}
    assert found(a=host("a", bmc=None, settings={"Turbo": "On"})) == {
        ("a", "Some of accel_bios could not be read", "unknown")
    }
    assert conform({"a": host("a")})["a"].compared == {"firmware": [], "bios": []}


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"accel_bmc": {"url": "http://bmc", "username": "a", "password": "s3cret"}}, "accel_bmc.url must be like"),
        ({"accel_bmc": {"url": "a:s3cret@bmc", "username": "a", "password": "s3cret"}}, "holds a user name"),
        ({"accel_bmc": {"url": "bmc", "user": "a", "password": "s3cret"}}, "Did you mean username"),
        ({"accel_bmc": "{url: bmc, password: s3cret"}, "must be a map"),
        ({"accel_bmc": {"url": "bmc", "username": "a"}}, "password is missing"),
        ({"accel_firmware": {"bios": 2.50}}, "put it in quotes"),
        ({"accel_firmware": {"vbios": "1"}}, "gpu, nic, bios, bmc"),
    ],
)
def test_bad_variables_name_their_remedy_and_no_password(variables, words):
    with pytest.raises(FleetError, match=words) as refusal:
        Acceptance(variables.get).checked()
    assert "s3cret" not in str(refusal.value)


def sheet(tested, findings=(), **machine):
    seen = {"facts": facts(gpus=2, nics=0, **machine), "health": {"ports": []}}
    return sheet_of(MachineHealth("a", host=seen, findings=list(findings)), Evidence(tested))


def diag(*statuses):
    tests = [{"name": "memory", "device": f"GPU {at}", "status": status} for at, status in enumerate(statuses)]
    return {"ran": {"smoke": "", "diag": ""}, "untested": {}, "diag": tests}


def test_a_verdict_is_no_better_than_its_worst_row():
    unplaced = finding("nvswitch", "failed", "Broken", "line", "Mend it.", "0000:05:00.0")
    assert [
        sheet(diag("passed", "passed"))["verdict"],
        sheet(diag("passed", "untested"))["verdict"],
        sheet(diag("passed"))["verdict"],
        sheet({"skipped": "busy"})["verdict"],
        sheet(diag("passed", "passed"), [{**unplaced, "severity": "unknown"}])["verdict"],
        sheet(diag("passed", "passed"), [unplaced])["verdict"],
        sheet(diag("passed", "passed"), [{**unplaced, "severity": "note"}])["verdict"],
    ] == ["passed", "partly tested", "partly tested", "untested", "unknown", "failed", "passed"]


def test_what_was_not_asked_for_or_needs_ssh_has_not_passed():
    tested = {"ran": {"smoke": ""}, "untested": {}}
    over_ssh = MachineHealth("a", host={"facts": facts(gpus=2, nics=0), "health": {"ports": []}})
    sheets = [sheet_of(over_ssh, Evidence(tested, left_out=["soak"])), sheet_of(MachineHealth("a"), Evidence(tested))]
    assert [each["verdict"] for each in sheets] == ["partly tested"] * 2


HOSTILE = ["=cmd|' /C calc'!A0", " +1", "@SUM(1)", "-2", "MF0;=1+1", '"]]></failure><x a="&amp;\x00\x1b\n=1,=2\ufffe']


@pytest.mark.parametrize("text", HOSTILE)
def test_text_from_hosts_and_switches_stays_text_in_the_csv_and_the_xml(text):
    sheets = [
        {**sheet(diag("passed"), [finding("cable-slow", "degraded", text, text, text)], serial=text), "name": text}
    ]
    written = exports.as_csv(sheets)
    rows = list(csv.reader(io.StringIO(written)))
    assert len(rows) == len(written.splitlines()) == len(sheets[0]["rows"]) + 1 and {len(row) for row in rows} == {8}
    cells = [piece for row in rows for cell in row for piece in cell.split(";")]
    assert [cell for cell in cells if cell.strip(' "').startswith(("=", "+", "-", "@"))] == []
    root = ElementTree.fromstring(exports.as_junit(sheets, "2026-01-01T00:00:00Z"))
    assert {each.tag for each in root.iter()} <= {
        "testsuites",
        "testsuite",
        "properties",
        "property",
        "testcase",
        "failure",
        "skipped",
        "system-out",
    }
    assert root.find(".//failure").text == root[0].get("name") == exports.plain_line(text)
