"""Judge the output of `dcgmi diag -j`, of DCGM 3 and 4."""

from __future__ import annotations

import json
import re
from typing import Any, Iterator, Mapping, Sequence

from .._health import findings as health
from .._health.findings import Finding, finding, unreadable
from .._host import Output
from .verdict import FAILED, MISCONFIGURED, PASSED, UNKNOWN, UNTESTED, Diagnosis, DiagTest, diagnosis, unknown, worst

_COMMAND = "dcgmi diag"
_TOPS = ("DCGM Diagnostic", "DCGM GPU Diagnostic")
_STATUSES = {"pass": PASSED, "fail": FAILED, "warn": FAILED, "skip": UNTESTED, "not run": UNTESTED}
# dcgm_errors.h: the severities of a warning, and its categories.
_ISOLATE, _CONFIGURATION, _RESET = 2, 5, 6
_PCIE, _XID = 13, 5
_HARDWARE = (1, 2, _XID, 9, 10, 11, 12, _PCIE, 14, 15)
_SOFTWARE = (3, 4, 6, 8)
# The error of a test that could not have the memory that it would test.
_NOT_ALLOCATED = 56
# The checks of level 1 that are about settings, in releases whose warnings have no severity.
_SETTINGS = re.compile(r"Denylist|Library|Permissions|Persistence|Environment|Graphics Processes", re.IGNORECASE)
_SKIPPED = (
    "DCGM skips a test that the model lacks, and all on a model that it does not know. "
    "For such a model, pass the parameter TEST.is_allowed=true."
)


def command(program: str, tests: str, parameters: Sequence[str]) -> list[str]:
    """The command line of a diagnostic. `tests` is a level, or the names of tests."""
    return [program, "diag", "-r", tests, "-j", *(["-p", ";".join(parameters)] if parameters else [])]


def soak_parameters(seconds: int) -> list[str]:
    return [f"diagnostic.test_duration={seconds}", "diagnostic.is_allowed=true"]


def read_dcgm(output: Output, addresses: Sequence[str] = (), active: bool = True) -> Diagnosis:
    """Judge the output of a diagnostic.

    `addresses` are the GPUs' in DCGM's order. An `active` run must do more than check the software.
    """
    if output.rc is None:
        action = "Drain and reboot the node, and run it again. If it only needs longer, raise the time-out."
        return unknown(finding("diag", health.UNKNOWN, "dcgmi diag passed its deadline", output.reason, action))
    try:
        # Complaints may stand before and after the JSON.
        document, end = json.JSONDecoder().raw_decode(output.out, output.out.index("{"))
        if any(top in output.out[end:] for top in _TOPS):
            raise ValueError("a second report")
        tops = [next(run[key] for key in _TOPS if key in run) for run in document.get("iterations") or [document]]
        if errors := [str(top["runtime_error"]) for top in tops if "runtime_error" in top]:
            action = "Check that nvidia-dcgm.service runs, and that no other diagnostic does."
            return unknown(finding("diag", health.UNKNOWN, "dcgmi diag could not run", errors[0], action))
        groups = [group for top in tops for group in top["test_categories"]]
        judged = [pair for group in groups for test in group["tests"] for pair in _judge(test, addresses)]
        stressed = any(group["category"] != "Deployment" for group in groups)
    except (ValueError, LookupError, TypeError, AttributeError, StopIteration, RecursionError):
        judged = []
    if not judged:
        said = (output.out or output.err)[-300:]
        return unknown(unreadable(_COMMAND, f"Not a whole report (exit status {output.rc}). It ends: {said}"))
    tests = [test for test, _found in judged]
    tests += _left_out(tests, addresses)
    found = list({(item["device"], item["evidence"]): item for _test, some in judged for item in some}.values())
    more = []
    skipped = sorted({test["name"] for test in tests if test["status"] == UNTESTED})
    if skipped or (active and not stressed):
        names = ", ".join(skipped) or "all but software"
        found.append(finding("diag-skipped", health.NOTE, f"Untested, since DCGM skipped: {names}", names, _SKIPPED))
        more.append(UNTESTED)
    if not output.ok and worst(test["status"] for test in tests) in (PASSED, UNTESTED):
        evidence = f"No test failed, but the exit status is {output.rc}. {output.err}"
        found.append({**unreadable(_COMMAND, evidence), "check": "diag"})
        more.append(UNKNOWN)
    return diagnosis(tests, found, *more)


def needs_second_try(result: Diagnosis) -> bool:
    """Whether nvbandwidth refused a GPU that the test before it had left busy."""
    return any(re.search("MCUTIL|memory copy utilization", item["evidence"]) for item in result["findings"])


def _left_out(tests: list[DiagTest], addresses: Sequence[str]) -> list[DiagTest]:
    """A test that has results for some of the GPUs has not tested the others."""
    had = {(test["name"], test["device"]) for test in tests}
    names = dict.fromkeys(test["name"] for test in tests if test["device"] in addresses)
    absent = [(name, device) for name in names for device in addresses if (name, device) not in had]
    return [{"name": name, "device": device, "status": UNTESTED, "info": ""} for name, device in absent]


def _judge(test: Mapping[str, Any], addresses: Sequence[str]) -> Iterator[tuple[DiagTest, list[Finding]]]:
    name, results = str(test["name"]), list(test.get("results") or [])
    summary = test.get("test_summary") or {}
    # The summary repeats the results' warnings, and alone has those that concern no one GPU.
    told = [warning for result in results for warning in _warnings(result)]
    own = [warning for warning in _warnings(summary) if warning not in told]
    unexplained = summary.get("status") == "Fail" and all(result["status"] != "Fail" for result in results)
    if own or unexplained:
        results.append({"status": "Fail" if unexplained else "Pass", "warnings": own})
    elif not results:
        results.append({"status": "Skip" if summary["status"] == "Pass" else summary["status"]})
    # Early releases of DCGM 3 give one result for the GPUs that fared alike.
    results = [{**each, "gpu_ids": one} for each in results for one in str(each.get("gpu_ids", "")).split(",")]
    for result in results:
        status = _STATUSES.get(str(result["status"]).lower(), UNKNOWN)
        device, warnings = _device(result, addresses), _warnings(result)
        found: list[tuple[str, Finding]] = []
        if status != UNTESTED:
            warnings = warnings or ([] if status == PASSED else [{"warning": str(result["status"])}])
            found = [_warning(name, device, str(result["status"]), warning) for warning in warnings]
        info = result.get("info") or []
        text = " ".join(" ".join([info] if isinstance(info, str) else info).split())
        status = worst(each for each, _item in found) if found else status
        yield {"name": name, "device": device, "status": status, "info": text}, [item for _each, item in found]


def _warnings(result: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """A result's warnings. Early releases of DCGM 3 give bare text."""
    given = result.get("warnings") or []
    return [
        {"warning": each} if isinstance(each, str) else each for each in ([given] if isinstance(given, str) else given)
    ]


def _device(result: Mapping[str, Any], addresses: Sequence[str]) -> str:
    index = str(result.get("entity_id", result.get("gpu_id", result.get("gpu_ids", ""))))
    group = result.get("entity_group", "GPU")
    if group == "GPU" and re.fullmatch("[0-9]{1,3}", index) and int(index) < len(addresses):
        return addresses[int(index)]
    return f"{group} {index}" if index else ""


def _warning(test: str, device: str, said: str, warning: Mapping[str, Any]) -> tuple[str, Finding]:
    """The status that a warning gives its test, also one that has passed, and the finding."""
    text = str(warning.get("warning") or warning.get("warnings") or "")
    severity, category = warning.get("error_severity"), warning.get("error_category")
    evidence = f"{text} (error {warning['error_id']})" if "error_id" in warning else f"{test}: {text}"
    grave = severity in (_ISOLATE, _RESET)
    # DCGM calls a narrow PCIe link a matter of configuration.
    setting = (severity == _CONFIGURATION and category != _PCIE) or (grave and category in _SOFTWARE)
    if setting or (severity is None and _SETTINGS.search(test)):
        summary, action = f"A setting fails the test {test}", "Mend the setting. The hardware is not at fault."
        return MISCONFIGURED, finding("diag-setting", health.DEGRADED, summary, evidence, action, device)
    hardware = category in _HARDWARE or (category is None and said.lower() in ("fail", "warn"))
    if grave or (hardware and warning.get("error_id") != _NOT_ALLOCATED):
        level = health.FAILED if grave or (said.lower() == "fail" and severity != _CONFIGURATION) else health.DEGRADED
        action = (
            "Keep the node out of service, and send the vendor this output." if severity == _ISOLATE else health.RESET
        )
        return FAILED, finding("diag", level, f"The test {test} failed", evidence, action, device)
    action = "Mend what the evidence names, and run it again on idle GPUs."
    return UNKNOWN, finding("diag", health.UNKNOWN, f"The test {test} proved nothing", evidence, action, device)
