import json
import time

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._diag.dcgm import read_dcgm
from ansible_collections.accel.fleet.plugins.module_utils._diag.run import DiagRequest, diagnose
from ansible_collections.accel.fleet.plugins.module_utils._diag.rvs import read_rvs
from ansible_collections.accel.fleet.plugins.module_utils._host import Host

from tests.lab.cluster.workloads import figures
from tests.unit.accept.outputs import rvs
from tests.unit.health.helpers import Scripted, facts, said, smi


def report(*results, name="memory", top="DCGM Diagnostic", **more):
    return {
        top: {
            "test_categories": [{"category": "Hardware", "tests": [{"name": name, "results": list(results), **more}]}]
        }
    }


def gpu(status, *warnings, index=1):
    return {"entity_group": "GPU", "entity_id": index, "status": status, "warnings": list(warnings)}


def warning(number, category, severity, text="said"):
    return {"error_id": number, "error_category": category, "error_severity": severity, "warning": text}


OLD = "DCGM GPU Diagnostic"
CASES = {
    "passed": (report(gpu("Pass"), gpu("Pass", index=0)), 0, "passed", []),
    "one result for both": (report({"gpu_ids": "0,1", "status": "Pass"}, top=OLD), 0, "passed", []),
    "a GPU is left out": (report(gpu("Pass")), 0, "untested", [("note", "")]),
    "a pass with no result": (report(test_summary={"status": "Pass"}), 0, "untested", [("note", "")]),
    "faulty memory": (report(gpu("Pass", index=0), gpu("Fail", warning(52, 10, 2))), 205, "failed", [("failed", "b")]),
    "a pass that could not allocate": (report(gpu("Pass", warning(56, 10, 4))), 0, "unknown", [("unknown", "b")]),
    "a narrow link is hardware": (report(gpu("Fail", warning(46, 13, 5))), 226, "failed", [("degraded", "b")]),
    "graphics processes are not": (report(gpu("Fail", warning(33, 8, 6))), 226, "misconfigured", [("degraded", "b")]),
    "skipped": (report(gpu("Skip"), gpu("Pass", index=0)), 0, "untested", [("note", "")]),
    "only the summary fails": (report(gpu("Pass"), test_summary={"status": "Fail"}), 226, "failed", [("failed", "")]),
    "an exit status without a failure": (report(gpu("Pass")), 203, "unknown", [("unknown", "")]),
    "a new word": (report(gpu("Maybe")), 0, "unknown", [("unknown", "b")]),
    "could not start": ({"DCGM Diagnostic": {"runtime_error": "busy"}}, 217, "unknown", [("unknown", "")]),
    "iterations": ({"iterations": [report(gpu("Pass")), report(gpu("Fail"))]}, 226, "failed", [("failed", "b")]),
    "DCGM 3": (
        report({"gpu_id": "1", "status": "Fail", "warnings": [warning(52, 10, 2)]}, top=OLD),
        205,
        "failed",
        [("failed", "b")],
    ),
    "DCGM 3, level 1": (
        report({"status": "Fail", "warnings": [{"warnings": "It is off"}]}, name="Persistence Mode", top=OLD),
        226,
        "misconfigured",
        [("degraded", "")],
    ),
}


@pytest.mark.parametrize(("document", "rc", "status", "found"), CASES.values(), ids=CASES)
def test_dcgm(document, rc, status, found):
    result = read_dcgm(said(json.dumps(document), rc), ["a", "b"])
    # Most of the reports leave GPU a out, which is a note.
    told = [each for each in result["findings"] if each["severity"] != "note" or status in ("passed", "untested")]
    assert (result["status"], [(each["severity"], each["device"]) for each in told]) == (status, found)


def test_a_level_that_checked_only_the_software_has_tested_nothing():
    text, _ = figures.dcgm("1", 2, {})
    assert [read_dcgm(said(text), active=active)["status"] for active in (False, True)] == ["passed", "untested"]


def test_nvbandwidth_is_repeated_alone_before_a_gpu_is_blamed(tmp_path):
    busy = report(gpu("Fail", warning(30, 13, 4, "GPU 1 has MCUTIL > 10%")), gpu("Pass", index=0), name="nvbandwidth")
    answers = {"dcgmi diag -r 3": said(json.dumps(busy), 226), "nvidia-smi": smi(2)}
    answers["dcgmi diag -r nvbandwidth"] = json.dumps(report(gpu("Pass"), gpu("Pass", index=0), name="nvbandwidth"))
    result = diagnose(Scripted(tmp_path, answers), facts(gpus=2), DiagRequest(3))
    assert (result["status"], result["findings"], result["tests"][0]["device"]) == ("passed", [], "0000:28:00.0")


@pytest.mark.parametrize(
    ("machine", "answers", "why"),
    [
        (facts(), {"dcgmi": "", "nvidia-smi": smi(8, mig="Enabled")}, "MIG"),
        (facts(), {}, "dcgmi is not on the path"),
        (facts(driver="nouveau"), {"dcgmi": ""}, "No driver"),
        (facts(vendor="intel", model="gaudi3", driver="habanalabs"), {}, "hl_qual"),
        (facts(vendor="amd", model="mi300x", driver="amdgpu"), {}, "rvs is not on the path"),
        (facts(gpus=0), {"dcgmi": ""}, "no accelerator"),
    ],
)
def test_what_cannot_run_is_untested_and_says_why(tmp_path, machine, answers, why):
    result = diagnose(Scripted(tmp_path, answers), machine, DiagRequest())
    assert result["status"] == "untested" and why in result["findings"][0]["evidence"]


def test_at_the_deadline_dcgmi_is_asked_to_stop_before_it_is_killed(tmp_path):
    program = tmp_path / "dcgmi"
    program.write_text(f"#!/bin/sh\ntrap 'touch {tmp_path}/stopped; exit 203' TERM\nsleep 600 &\nwait\n")
    program.chmod(0o755)
    result = diagnose(Host(str(tmp_path)), facts(), DiagRequest(timeout=2, dcgmi=str(program)))
    assert (result["status"], (tmp_path / "stopped").exists()) == ("unknown", True)


def test_rvs_fails_by_its_table_and_not_by_its_exit_status():
    assert read_rvs(said(rvs("PASS", "PASS")))["status"] == "passed"
    result = read_rvs(said(rvs("PASS", "FAIL")))
    assert (result["status"], [each["summary"] for each in result["findings"]]) == (
        "failed",
        ["The test action_1 failed"],
    )


def test_amds_soak_repeats_the_suite(tmp_path, monkeypatch):
    clock = iter(range(0, 1000, 10))
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    host = Scripted(tmp_path, {"rvs": rvs("PASS")})
    result = diagnose(host, facts(vendor="amd", model="mi300x", driver="amdgpu"), DiagRequest(soak=25))
    assert (result["status"], host.asked) == ("passed", ["rvs -r 3"] * 3)
