"""Run every check on one machine. It changes nothing but its memory of the last check."""

from __future__ import annotations

import json
import re
import time
from dataclasses import replace
from typing import Any, Iterator

from .._claim import DRAINED
from .._errors import FleetError
from .._facts import ownership
from .._facts.rails import rails_of
from .._facts.shapes import Device, Facts
from .._hardware.models import model_named
from .._hardware.vendors import VENDORS
from .._host import Host, Output
from .._last_survey import IDENTITY, LastSurvey
from .._nvidia_smi import find_program
from .._repair_files import LAST_RESET
from . import optics, pcie
from .census import built_with
from .companions import companion_findings
from .counters import check_reading, counter_findings, port_counts
from .findings import DEGRADED, FAILED, NOTE, RESEAT, UNKNOWN, Finding, finding, unanswered
from .logs import fabric_manager_findings, flap_findings, kernel_findings, without_xids_up_to
from .nvidia import read_nvidia
from .nvlink import nvlink_findings
from .rdma import Port, address_findings, cabled, port_findings, read_ports
from .readers import READERS
from .readings import Readings

_NETWORK_LOG = ["journalctl", "--boot", "--since=-24h", "--unit=systemd-networkd", "--output=cat", "--quiet"]
_LOG_TAIL = 4 * 1024 * 1024


class Checkup:
    """All checks of one machine.

    `options` are the module's: nvidia_smi, timeout, expect, ignore, since, and the controller's knowledge of vendors.
    """

    def __init__(self, host: Host, facts: Facts, options: dict[str, Any]) -> None:
        self.host, self.facts, self.options = host, facts, options
        self.expect = options["expect"]
        self.knowledge = options["knowledge"]
        self.last = LastSurvey.read(host, facts.get("system_uuid"))
        # A guest may be given fewer between two boots.
        self.keeps_its_cards = facts["bare_metal"] or self.last.boot_id == facts.get("boot_id")
        self.nics = [nic["address"] for nic in facts["nics"] if not nic.get("virtual_function")]
        check_reading(options.get("since"))
        self.devices = ownership.own_devices(facts)
        reasons = {device["address"]: device["reason"] for device in ownership.left_alone(facts)}
        # A second vendor's accelerators are not ours to set up, but where the site has, they can fail as any other.
        second = [
            device
            for device in facts["accelerators"]
            if reasons.get(device["address"]) == ownership.OTHER_VENDOR
            and device["driver"] == VENDORS[device["vendor"]].module
        ]
        self.own = self.devices["accelerators"] + second
        self.left_alone = [d for d in facts["accelerators"] if d not in self.own]
        # A guest's GPU is missed when it leaves the bus, and a display card makes up for none.
        self.on_bus = self.own + [d for d in self.left_alone if reasons[d["address"]] == ownership.GUEST]

    def run(self) -> dict[str, Any]:
        vendors = {device["vendor"] for device in self.own} | ({"nvidia"} if self.options["nvidia_smi"] else set())
        expected, basis = self.expected()
        # The log comes first: it often holds the reason why the next query hangs.
        found = list(self.logs()) if vendors or expected else []
        readings = [self.read(vendor) for vendor in sorted(vendors)]
        found += [item for reading in readings for item in reading.findings]
        answers = [reading.count for reading in readings if reading.count is not None]
        counts = {
            "expected": expected,
            "bus": len(self.on_bus),
            "driver": sum(answers) if len(answers) == len(readings) else None,
        }
        devices = [device for reading in readings for device in reading.devices]
        ports = read_ports(self.host)
        found += [*self.missing(counts, basis, devices), *port_findings(ports, self.expect), *self.acs()]
        found += [
            *self.skew(vendors, devices, cabled(ports)),
            *self.unchecked(),
            *address_findings(rails_of(self.facts)),
        ]
        found += [*self.optics(ports), *self.left_out()]
        found += companion_findings(self.host, self.facts, {str(device["driver"]) for device in self.own})
        found += pcie.link_findings(self.host, self.own, self.rail_cards(), devices)
        counters, garbled = self.counters(ports)
        found += [*garbled, *self.rises(counters), *self.missing_nics()]
        self.identify(devices)
        driver = next((reading.driver for reading in readings if reading.driver), None)
        return {
            "findings": found,
            "counts": counts,
            "devices": devices,
            "ports": ports,
            "driver": driver,
            "counters": counters,
            "identities": self._hardware().accelerators,
        }

    def remember(self, result: dict[str, Any]) -> None:
        """Keep for the next check what this one has read."""
        boot_id, when, counts = (result["counters"][key] for key in ("boot_id", "time", "counts"))
        if (now := self._hardware()).accelerators or counts:
            replace(now, boot_id=boot_id, time=when, counters=counts).save(self.host)

    def remember_hardware(self) -> None:
        """The same without the counters, whose rise since the last report is the next one's to tell."""
        if (now := self._hardware()) != self.last and now.accelerators:
            now.save(self.host)

    def _hardware(self) -> LastSurvey:
        """The last survey with the devices of this one. A missing accelerator's identity stays."""
        present = {
            gpu["address"]: {key: gpu.get(key) for key in ("pci_id", *IDENTITY)} for gpu in self.facts["accelerators"]
        }
        count = self.expect.get("accelerators", max(len(self.on_bus), self.had()))
        known = {**self.last.accelerators, **present} if len(self.on_bus) < count else present
        counters = self.last.counters if self.last.boot_id == self.facts.get("boot_id") else {}
        nics = max(self.nics, self.had_nics(), key=len)
        return LastSurvey(self.last.machine, self.facts.get("boot_id"), count, known, self.last.time, counters, nics)

    def identify(self, devices: list[dict[str, Any]]) -> None:
        """Put what the vendor's tool says now in the facts, in place of what was remembered."""
        answering = {device["address"]: device for device in devices if device.get("uuid") or device.get("serial")}
        for gpu in (each for each in self.facts["accelerators"] if each["address"] in answering):
            now = answering[gpu["address"]]
            gpu.update({"uuid": now.get("uuid"), "serial": now.get("serial"), "seat": now.get("seat")})

    def had(self) -> int:
        """The most accelerators that earlier checks saw."""
        return self.last.count if self.keeps_its_cards else 0

    def had_nics(self) -> list[str]:
        return self.last.nics if self.keeps_its_cards and "rdma_ports" not in self.expect else []

    def rail_cards(self) -> list[Device]:
        rails = {rail["address"] for rail in rails_of(self.facts)}
        return [nic for nic in self.devices["nics"] if nic["address"] in rails]

    def missing_nics(self) -> Iterator[Finding]:
        if len(self.nics) < len(had := self.had_nics()):
            summary = f"{len(self.nics)} of {len(had)} NICs are on the bus"
            evidence = f"Missing since an earlier check: {', '.join(sorted(set(had) - set(self.nics)))}"
            action = (
                "Power the node off and reseat it. If it was taken out for good, set rdma_ports in accel_health_expect."
            )
            yield finding("count-nics", DEGRADED, summary, evidence, action)

    def counters(self, ports: list[Port]) -> tuple[dict[str, Any], list[Finding]]:
        counts, garbled = port_counts(self.host, cabled(ports), self.facts.get("rdma_links") or [])
        counts.update(pcie.error_counts(self.host, [*self.own, *self.rail_cards()]))
        return {"boot_id": self.facts.get("boot_id"), "time": time.time(), "counts": counts}, garbled

    def rises(self, now: dict[str, Any]) -> Iterator[Finding]:
        before = self.options.get("since")
        if before is None:
            before = {"boot_id": self.last.boot_id, "time": self.last.time, "counts": self.last.counters}
        counts = before.get("counts", {}) if before.get("boot_id") == now["boot_id"] else {}
        return counter_findings(now["counts"], counts, max(0, now["time"] - before.get("time", 0)))

    def optics(self, ports: list[Port]) -> Iterator[Finding]:
        """Ask the rails' cards. The tool needs registers that a guest, or a locked-down kernel, does not give it."""
        program = next(filter(self.host.which, optics.PROGRAMS), None) if self.host.live else None
        locked = self.facts.get("secure_boot", {}).get("lockdown") in ("integrity", "confidentiality")
        if not program or locked or not self.facts["bare_metal"] or "optics" in (self.options.get("ignore") or ()):
            return
        rails = {f"{rail['device']}:1" for rail in rails_of(self.facts) if rail["vendor"] == "mellanox"}
        down = {item["device"] for item in port_findings(ports, self.expect) if item["check"] == "rdma-down"}
        for port in (each for each in ports if each["name"] in rails):
            # A port that is down and not missed has no cable to judge.
            if port["state"].startswith("active") or port["name"] in down:
                output = self.ask(optics.command(program, port["name"][:-2]))
                port["optics"], found = optics.read_optics(port["name"], output)
                yield from found
                if output.rc is None:
                    return

    def left_out(self) -> Iterator[Finding]:
        try:
            for_tests = json.loads(self.host.value(DRAINED)).get("for_tests")
        except (ValueError, AttributeError):
            return
        if for_tests and not self.facts["stack"].get("testing"):
            action = "Run the playbook accept, validate or nodes on it. Each returns it to service."
            yield finding("left-out", DEGRADED, "A test run that did not end has left it drained", DRAINED, action)

    def ask(self, argv: list[str]) -> Output:
        try:
            return self.host.run(argv, self.options["timeout"])
        except FleetError as error:
            return Output(1, "", str(error))

    def ask_if_installed(self, argv: list[str]) -> Output | None:
        return self.ask(argv) if self.host.live and self.host.which(argv[0]) else None

    def logs(self) -> Iterator[Finding]:
        log = self.ask(["dmesg"]) if self.host.live else Output(0, self.tail("/var/log/dmesg"), "")
        reset = json.loads(self.host.value(LAST_RESET) or "{}")
        yield from kernel_findings(without_xids_up_to(log.out, reset), self.knowledge["xids"])
        if not log.ok:
            yield unanswered("dmesg", log)
        booted = re.search(r"^btime ([0-9]+)", self.host.value("/proc/stat"), re.MULTILINE)
        yield from fabric_manager_findings(self.tail("/var/log/fabricmanager.log"), int(booted[1]) if booted else 0)
        if self.host.glob("/sys/class/net/ib*") and (journal := self.ask_if_installed(_NETWORK_LOG)):
            yield from flap_findings(journal.out) if journal.ok else [unanswered("journalctl", journal)]

    def tail(self, path: str) -> str:
        """The end of a log that may be absent, and may be a gigabyte long."""
        try:
            with open(self.host.path(path), "rb") as file:
                file.seek(max(0, file.seek(0, 2) - _LOG_TAIL))
                return file.read().decode("utf-8", "replace")
        except FileNotFoundError:
            return ""
        except OSError as error:
            raise FleetError(f"Could not read {path}: {error.strerror}. Run with become: true.") from error

    def nvidia(self) -> Readings:
        program = self.nvidia_smi()
        if program is None:
            if not self.bound("nvidia"):
                return Readings(count=0)
            action = "Install it, or name it with the option nvidia_smi or the variable accel_health_nvidia_smi."
            return Readings([finding("query", UNKNOWN, "nvidia-smi was not found", "It is not on the path.", action)])
        output = self.ask([*program, "-q", "-x"])
        readings = read_nvidia(output)
        links = self.nvlinks([device for device in readings.devices if device["address"] not in self.small_cards()])
        # A second query would only hang or fail as the first did.
        if output.ok and links != 0 and not any(item["check"] == "lost" for item in readings.findings):
            output = self.ask([*program, "nvlink", "-s"])
            readings.findings += nvlink_findings(output, readings.devices, links, self.small_cards())
        return readings

    def nvidia_smi(self) -> list[str] | None:
        if self.options["nvidia_smi"]:
            return [self.options["nvidia_smi"]]
        return find_program(self.host) if self.host.live else None

    def nvlinks(self, devices: list[dict[str, Any]]) -> int | None:
        """Active links that each GPU must have: none on a card, and None where only its neighbours can tell."""
        if "nvlinks" in self.expect:
            return int(self.expect["nvlinks"])
        cards = self.knowledge["nvlink"]["cards"]
        if len(self.own) < 2 or not devices or any(re.search(cards, device["name"]) for device in devices):
            return 0
        model = model_named(self.own[0]["model"])
        # On a board that is shared with guests, the site's partitions decide which links are up.
        if not model.board or ownership.board_is_shared(self.facts):
            return 0
        return model.nvlinks if self.facts["nvswitches"] else None

    def small_cards(self) -> list[str]:
        """The addresses of the GPUs that sit beside those of the main model, and so on no baseboard."""
        return [device["address"] for device in self.own if device["model"] != self.own[0]["model"]]

    def unchecked(self) -> Iterator[Finding]:
        if self.left_alone:
            evidence = ", ".join(f"{d['address']} (driver: {d['driver'] or 'none'})" for d in self.left_alone)
            action = "None. The fact left_alone says why."
            yield finding("left-alone", NOTE, "Some accelerators are not the host's to check", evidence, action)

    def read(self, vendor: str) -> Readings:
        """One vendor's readings. NVIDIA's are taken here, since its links are judged by the whole board."""
        if vendor == "nvidia":
            return self.nvidia()
        return READERS[vendor](self.host, self.bound(VENDORS[vendor].module), self.ask_if_installed)

    def bound(self, driver: str) -> list[str]:
        return [device["address"] for device in self.own if device["driver"] == driver]

    def expected(self) -> tuple[int | None, str]:
        if "accelerators" in self.expect:
            return self.expect["accelerators"], "accel_health_expect says so"
        count, basis = built_with(self.facts, self.knowledge)
        if not count and self.had() > len(self.on_bus):
            return self.had(), "it had that many at an earlier check"
        return count or None, basis

    def missing(self, counts: dict[str, Any], basis: str, devices: list[dict[str, Any]]) -> Iterator[Finding]:
        by_board = "accelerators" not in self.expect and built_with(self.facts, self.knowledge)[0]
        beside_board = self.small_cards() if by_board else []
        addresses = sorted(device["address"] for device in self.on_bus if device["address"] not in beside_board)
        if counts["expected"] and len(addresses) < counts["expected"]:
            summary = f"{len(addresses)} of {counts['expected']} accelerators are on the bus"
            present = ", ".join(addresses) or "none"
            evidence = f"{counts['expected']} are expected: {basis}. Present: {present}"
            gone = {at: each for at, each in self.last.accelerators.items() if at not in addresses + beside_board}
            for at, each in gone.items():
                labels = "".join(f", {key} {each[key]}" for key in IDENTITY if each.get(key))
                evidence += f". Missing: {at}{labels}"
            action = f"{RESEAT} If it was taken out for good, set accelerators in accel_health_expect."
            yield finding("count-bus", FAILED, summary, evidence, action)
        if counts["driver"] is not None and counts["driver"] < len(self.own):
            answering = {device["address"] for device in devices}
            absent = [d for d in self.own if (d["address"] not in answering if answering else not d["driver"])]
            evidence = ", ".join(f"{d['address']} (driver: {d['driver'] or 'none'})" for d in absent or self.own)
            summary = f"The driver has {counts['driver']} of the {len(self.own)} accelerators on the bus"
            action = RESEAT if counts["driver"] else "Run the playbook site, which installs and loads the driver."
            device = absent[0]["address"] if len(absent) == 1 else ""
            yield finding("count-driver", FAILED, summary, evidence, action, device)

    def acs(self) -> Iterator[Finding]:
        """Findings on PCIe ACS. Virtual machines need ACS, and only GPUDirect suffers from it."""
        acs, must_be_off = self.facts["acs"], self.expect.get("acs") is False
        if not must_be_off and not (self.facts["bare_metal"] and self.devices["nics"] and self.own):
            return
        if acs["state"] == "on":
            action = "For GPUDirect RDMA, turn ACS off on these bridges, in the firmware or through the tuning."
            summary = "ACS redirects peer-to-peer traffic through the CPU"
            yield finding("acs", DEGRADED if must_be_off else NOTE, summary, ", ".join(acs["bridges"]), action)
        elif acs["state"] == "unknown":
            evidence = "The bridges' extended configuration space could not be read."
            severity = UNKNOWN if must_be_off else NOTE
            yield finding("acs", severity, "The state of ACS is unknown", evidence, "Run with become: true.")

    def skew(self, vendors: set[str], devices: list[dict[str, Any]], ports: list[Port]) -> Iterator[Finding]:
        for module in (VENDORS[vendor].module for vendor in sorted(vendors)):
            loaded = self.host.value(f"/sys/module/{module}/version")
            on_disk = self.ask_if_installed(["modinfo", "-F", "version", module]) if loaded else None
            # No module on disk means an operator's driver.
            if on_disk and on_disk.ok and on_disk.out.strip() not in ("", loaded):
                evidence = f"{module}: {loaded} loaded, {on_disk.out.strip()} on disk"
                summary = "The loaded driver is not the installed one"
                yield finding("version-skew", DEGRADED, summary, evidence, "Drain and reboot the node.")
        parts = [(device["name"], device.get("firmware")) for device in devices]
        parts += [(f"NICs of the type {port['card']}", port["firmware"]) for port in ports]
        for name in sorted({name for name, _version in parts}):
            versions = sorted({version for kind, version in parts if kind == name and version})
            if len(versions) > 1:
                action = "Bring them to one firmware version at the next maintenance."
                yield finding("firmware-skew", NOTE, f"Firmware differs among {name}", ", ".join(versions), action)
