"""The steps of the playbook accept, beside the tests and the survey that it shares with validate and report."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from ...module_utils._cabling.judge import group_of_hosts
from ...module_utils._errors import FleetError
from ...module_utils._facts.ownership import own_devices
from ...module_utils._health.findings import NOTE
from .._base.ledger import Ledger
from .._base.nested import dig, plain
from .._base.phrases import abridged
from .._base.redfish import RedfishService
from .._base.task import Task, TaskError
from .._config.acceptance import Acceptance
from .._config.health import Health, Reporting
from .._config.policy import Policy
from .._config.roles.validate import TESTS
from .._diagnosis import cabling
from .._diagnosis.fleet import MachineHealth, machines
from .._disruption.schedulers.hook import load_hook
from .._kube.client import Cluster
from .._kube.objects import Object
from .._report import snapshot
from .._rollout.cluster_rows import read_row
from .._saved import files, progress
from .._validate import options as validation_options
from .._validate import sweeps
from .._validate.in_cluster import owner_of, validate_cluster
from .._validate.over_ssh import misnamed
from . import exports
from .bmc import read_bmc
from .conformance import conform
from .labels import label_leaves
from .sheets import FAILED, UNKNOWN, UNTESTED, VERDICTS, Evidence, Sheet, fabric_sheet, run_sheet, sheet_of

Result = dict[str, Any]
_COUNTERS = "counters"
_BMC_SECONDS = 60
_MOST_LINES = 20
# A node with one of these would only slow its partners, and be blamed a second time.
_SLOWS_PARTNERS = (
    "pcie-width",
    "pcie-speed",
    "rdma-down",
    "rdma-rate",
    "cable-crossed",
    "cable-missing",
    "cable-slow",
    "cable-mtu",
)
_NOTHING = "Nothing was tested: --limit, accel_validate_nodes and the selector leave no node with an accelerator."
_NOT_TESTED = "it runs a kubelet, so its cluster must be in this run to test it"


class AcceptSteps:
    """One method for each step of accel_accept."""

    def __init__(self, task: Task) -> None:
        self.task, self.ledger, self.host = task, Ledger(), task.host
        self.folder = Reporting(task.variable).report_dir

    def check(self) -> Result:
        """Refuse bad variables and an unusable folder, before anything is asked or tested."""
        self.task.check_names()
        validation_options.of_variables(self.task.variable, accepting=True)
        for group in (Acceptance, Health, Policy):
            group(self.task.variable).checked()
        load_hook(Policy(self.task.variable))
        self.ledger.once("accept", self._begin)
        return {}

    def look(self) -> Result:
        """Read the host's health, its counters, its cables and its BMC, before any test."""
        try:
            # What the counters did before this run, as while cables were plugged in, is not held against it.
            seen = self.task.run_other("accel.fleet.accel_health", {"since": {}}, self.task.check_mode)
            if "findings" not in seen:
                raise FleetError(str(seen.get("msg")))
            facts = seen["ansible_facts"]["accel"]
            before = {"facts": facts, "findings": seen["findings"], "counters": seen["counters"]}
            self.ledger.write("before", self.host, plain({**before, **self._bmc(facts)}))
            if own_devices(facts)["accelerators"]:
                cabling.survey_host(self.task, self.ledger)
        except (FleetError, TaskError) as error:
            self.task.remark(f"not read: {error}")
        return {}

    def cables(self) -> Result:
        """Judge the cabling. Runs on one host only."""
        path, hosts = files.cabling_path(self.folder), self.task.play_hosts
        found = cabling.judge_fabric(self.ledger, hosts, files.load_if_there(path, "cabling") or {})
        self.ledger.write("acceptance", "cabling", found)
        if found["cables"] and not self.task.check_mode:
            files.save(path, files.stamped("cabling", found))
        before = self._before(hosts)
        self.ledger.write("acceptance", "hosts", hosts)
        self._prepare_tests(before, found)
        asked = {"", *hosts}
        faults = [item for item in found["findings"] if item["severity"] != NOTE and item["host"] in asked]
        unknown = Counter(why for name, why in found["unknown"].items() if name in asked)
        lines = [f"{item['host'] or 'fabric'}: {item['summary']}. {item['action']}" for item in faults[:_MOST_LINES]]
        lines += [f"not known for {count} hosts: {why}" for why, count in unknown.items()]
        plugged = sum("switch" in cable and cable["host"] in asked for cable in found["cables"])
        self.task.say("\n".join(f"  {line}" for line in [*lines, f"Cables: {plugged} seen, {len(faults)} faults"]))
        problems = [f"Faults in the cabling: {len(faults)}."] if faults else [] if plugged else ["No cable was seen."]
        if unread := [name for name in hosts if name not in before]:
            problems.append(f"Not read: {abridged(unread, 5, ', ')}.")
        self.ledger.write("acceptance", "problems", problems)
        return {}

    def label(self) -> Result:
        """Label this cluster's Nodes with their groups of leaves."""
        found = self.ledger.read("acceptance", "cabling") or {"groups": []}
        groups = group_of_hosts(found["groups"])
        cluster = Cluster.named(self.task)
        return {"changed": bool(groups and label_leaves(cluster, groups, self._nodes(cluster)))}

    def keep_counters(self) -> Result:
        """Keep the counters against which each host is judged after the tests. Runs on one host only."""
        earlier = progress.SavedProgress(self.folder, _COUNTERS)
        for name in self.task.play_hosts:
            if counters := dig(self.ledger.read("before", name), "counters"):
                # The tests of a killed run count, and so must the errors that they caused.
                if not earlier.get([name], counters["boot_id"]):
                    earlier.put([name], counters["boot_id"], counters)
                self.ledger.write("counters", name, earlier.get([name], counters["boot_id"]))
        if not self.task.check_mode:
            earlier.save()
        return {}

    def test(self) -> Result:
        """Test this cluster's Nodes. Under a --limit that picks hosts, only theirs."""
        options = validation_options.of_variables(self.task.variable, accepting=True)
        nodes = {host: node["metadata"]["name"] for host, node in self._nodes(Cluster.named(self.task)).items()}
        asked = self.ledger.read("acceptance", "hosts") or []
        if asked and len(asked) < len(self.task.group("accel_nodes")) and not (options["nodes"] or options["selector"]):
            if not nodes:
                return {}
            options["nodes"] = list(nodes.values())
        held = {node: why for host, node in nodes.items() if (why := dig(self.ledger.read("leaves", host), "held"))}
        for line in validate_cluster(self.task, options, held)["lines"]:
            self.task.remark(line)
        return {}

    def sheets(self) -> Result:
        """Write each node's sheet, from the survey after the tests. Runs on one host only."""
        found = self.ledger.read("acceptance", "cabling") or {"cables": [], "findings": [], "unknown": {}}
        evidence = self._evidence(self._before(self.task.group("accel_nodes")), found)
        seen = snapshot.take(self.task, self.folder)
        results = {name: self.ledger.read("validated", name or "") for name in (None, *seen["clusters"])}
        options = validation_options.of_variables(self.task.variable, accepting=True)
        left_out = [test for test in TESTS if test not in ("smoke", *options["tests"])]
        sheets = [
            sheet_of(machine, Evidence(tested, left_out=left_out, **evidence.get(machine.name, {})))
            for machine in machines(seen)
            if (tested := self._tested(machine, results, options)) is not None
        ]
        shared: list[Any] = [item for item in found["findings"] if not item["host"]]
        groups = [group for result in results.values() if result for group in result["groups"]]
        shared += [
            {**item, "device": item["device"] or group["name"]} for group in groups for item in group["findings"]
        ]
        troubles = self.ledger.read("campaign", "troubles") or []
        rows = {name: read_row(self.ledger, name) for name in self.task.group("accel_clusters")}
        troubles += [f"{name}: {row['reason']}" for name, row in rows.items() if row.get("state") == "failed"]
        sheets += filter(None, [fabric_sheet(shared), run_sheet(troubles or ([] if sheets else [_NOTHING]))])
        sheets.sort(key=lambda sheet: (VERDICTS.index(sheet["verdict"]), sheet["name"]))
        if not self.task.check_mode:
            self._save(sheets)
        self.ledger.write("acceptance", "sheets", sheets)
        return {}

    def verdict(self) -> Result:
        """Print what failed, and fail if anything did or if a node went untested. Runs on one host only."""
        sheets: list[Sheet] | None = self.ledger.read("acceptance", "sheets")
        problems: list[str] = []
        if sheets is None:
            of_cables = self.ledger.read("acceptance", "problems")
            problems += ["No cable was checked: that takes hosts in accel_nodes."] if of_cables is None else of_cables
        elif not self.task.check_mode:
            self.task.say("\n".join(self._closing(sheets)))
            counts = Counter(sheet["verdict"] for sheet in sheets)
            bad = [f"{counts[verdict]} {verdict}" for verdict in (FAILED, UNKNOWN, UNTESTED) if counts[verdict]]
            problems += [f"Not accepted: {', '.join(bad)}."] if bad else []
        return {"failed": True, "msg": abridged(problems, 10, "\n")} if problems else {}

    def _begin(self) -> None:
        self.ledger.write("acceptance", "begun", True)
        self.ledger.write("acceptance", "afresh", not Acceptance(self.task.variable).accept_resume)
        if error := misnamed(self.task):
            raise FleetError(error)
        # A damaged file is refused now, and not after an hour of tests.
        files.load_if_there(files.cabling_path(self.folder), "cabling")
        files.load_if_there(files.acceptance_path(self.folder), "acceptance")
        for owner in self._owners().values():
            progress.read(self.folder, owner)
        progress.read(self.folder, _COUNTERS)
        if not self.task.check_mode:
            files.check_writable(files.cabling_path(self.folder))

    def _owners(self) -> dict[str, str]:
        """Whose progress the tests keep, by cluster. The hosts' is under no name."""
        return {"": sweeps.OWNER, **{name: owner_of(name) for name in self.task.group("accel_clusters")}}

    def _bmc(self, facts: dict[str, Any]) -> dict[str, Any]:
        given = Acceptance(self.task.variable)
        found: dict[str, Any] = {"wanted": {"firmware": given.firmware, "bios": given.bios}}
        if not given.bmc:
            return found
        try:
            with RedfishService(given.bmc, _BMC_SECONDS) as service:
                return {**found, "bmc": read_bmc(service, facts["system_uuid"], facts["serial"])}
        except FleetError as error:
            return {**found, "bmc_error": str(error)}
        except (LookupError, TypeError, AttributeError) as error:
            return {**found, "bmc_error": f"Its answers are not as Redfish has them: {error!r}"}

    def _before(self, hosts: Iterable[str]) -> dict[str, Any]:
        """What was read before the tests, of those of these hosts that answered."""
        return {name: seen for name in hosts if (seen := self.ledger.read("before", name))}

    def _prepare_tests(self, before: dict[str, Any], found: dict[str, Any]) -> None:
        """Give each host its group of leaves, and say which may not be tested with others."""
        groups = group_of_hosts(found["groups"])
        faults = _by_host(found["findings"])
        for name, seen in before.items():
            found_here = [*seen["findings"], *faults[name]]
            slowing = [item for item in found_here if item["check"] in _SLOWS_PARTNERS and item["severity"] != NOTE]
            held = f"it would slow its partners: {slowing[0]['summary']}" if slowing else None
            self.ledger.write("leaves", name, {"name": groups.get(name), "held": held})

    def _nodes(self, cluster: Cluster) -> dict[str, Object]:
        """The Nodes of this run's hosts, by host. Only a boot id says for sure that two are one machine."""
        hosts = self.ledger.read("acceptance", "hosts") or []
        boots = {dig(self.ledger.read("before", name), "facts", "boot_id"): name for name in hosts}
        nodes = ((dig(node, "status", "nodeInfo", "bootID"), node) for node in cluster.each("v1", "Node"))
        return {boots[boot]: node for boot, node in nodes if boot and boot in boots}

    def _evidence(self, before: dict[str, Any], found: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """The fields of each host's Evidence. Its findings on cables and firmware go to the ledger, for the report."""
        after = {name: each for name in before if "health" in (each := self.ledger.read("health", name) or {})}
        conformance = conform({name: {**before[name], **each} for name, each in after.items()})
        faults, cables = _by_host(found["findings"]), _by_host(found["cables"])
        evidence = {}
        for name, each in conformance.items():
            self.ledger.write("accept_findings", name, [*faults[name], *each.findings])
            counters = self.ledger.read("counters", name) or {}
            same_boot = counters.get("boot_id") == after[name]["facts"]["boot_id"]
            evidence[name] = {
                "cables": cables[name],
                "cabling_unknown": found["unknown"].get(name),
                "compared": each.compared,
                "reads_bios": "bmc" in before[name],
                "counted": frozenset(counters.get("counts", ()) if same_boot else ()),
            }
        return evidence

    def _tested(
        self, machine: MachineHealth, results: dict[str | None, Any], options: dict[str, Any]
    ) -> dict[str, Any] | None:
        """The machine's part of this run's tests, or None if it gets no sheet."""
        over_ssh = dig(results[None], "nodes", machine.name) if machine.host else None
        as_node = dig(results[machine.cluster], "nodes", machine.node["name"]) if machine.cluster else None
        if tested := over_ssh or as_node:
            return dict(tested)
        facts = machine.host.get("facts")
        sound_without = facts is not None and not own_devices(facts)["accelerators"] and machine.state == "healthy"
        if not machine.host or sound_without:
            return None
        if facts is None:
            return {"skipped": "it did not answer"}
        kubelet = facts["kubelet"]["running"] and not machine.cluster
        if not kubelet and (options["nodes"] or options["selector"]):
            return None
        return {"skipped": _NOT_TESTED if kubelet else "no test reached it"}

    def _save(self, sheets: list[Sheet]) -> None:
        saved = files.stamped("acceptance", {"sheets": sheets})
        files.save(files.acceptance_path(self.folder), saved)
        files.save(os.path.join(self.folder, "acceptance.csv"), exports.as_csv(sheets))
        files.save(os.path.join(self.folder, "acceptance.xml"), exports.as_junit(sheets, saved["taken"]))
        for cluster, owner in self._owners().items():
            tested = dig(self.ledger.read("validated", cluster), "nodes", default={})
            progress.forget(self.folder, owner, [name for name, node in tested.items() if "ran" in node])
        progress.forget(self.folder, _COUNTERS, [sheet["name"] for sheet in sheets])

    def _closing(self, sheets: list[Sheet]) -> list[str]:
        rows = [(sheet["name"], row) for sheet in sheets for row in sheet["rows"]]
        bad = [(name, row) for name, row in rows if row["result"] in (FAILED, UNKNOWN)]
        lines = [
            f"{name}: {row['part']}: {row['test']} {row['result']}: {row['detail']}" for name, row in bad[:_MOST_LINES]
        ]
        lines += [f"and {len(bad) - _MOST_LINES} more"] if bad[_MOST_LINES:] else []
        skipped: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for name, row in rows:
            if row["result"] == UNTESTED:
                skipped[row["test"], row["detail"]][name] = None
        lines += [
            f"Untested: {test} of {abridged(list(names), 3, ', ')}: {why}"
            for (test, why), names in list(skipped.items())[:_MOST_LINES]
        ]
        counts = Counter(sheet["verdict"] for sheet in sheets)
        lines.append(f"Sheets: {', '.join(f'{counts[each]} {each}' for each in VERDICTS if counts[each])}")
        lines.append(f"In {self.folder}: report.html, acceptance.csv and acceptance.xml")
        return [exports.plain_line(line)[:400] for line in lines]


def _by_host(items: list[Any]) -> dict[str, list[Any]]:
    found = defaultdict(list)
    for item in items:
        found[item["host"]].append(item)
    return found
