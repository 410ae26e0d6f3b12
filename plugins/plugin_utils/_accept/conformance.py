"""Hold each host's firmware and BIOS settings to the wanted values, or else to those of its peers."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._facts.rails import rails_of
from ...module_utils._health.findings import DEGRADED, NOTE, UNKNOWN, Finding, finding

_FLASH = "Bring it to that version, with the vendor's tool. This collection flashes nothing."
_YES, _NO = ("true", "yes", "on"), ("false", "no", "off")
_SWITCH = {*_YES, *_NO, "enabled", "disabled", "auto"}


@dataclass
class Conformance:
    findings: list[Finding] = field(default_factory=list)
    # By `firmware` and `bios`: what was held against anything, in words.
    compared: dict[str, list[str]] = field(default_factory=lambda: {"firmware": [], "bios": []})


@dataclass(frozen=True)
class _Value:
    """One firmware version or BIOS setting of a host.

    `check` is firmware or bios. `key` is its key in accel_firmware, if it has one, or its name in accel_bios.
    """

    check: str
    what: str
    device: str
    value: Any
    key: str = ""


def conform(hosts: Mapping[str, Mapping[str, Any]]) -> dict[str, Conformance]:
    """Each host has `facts`, `health`, `wanted`, and `bmc` or `bmc_error`. Peers are of one product and model."""
    peers: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, host in hosts.items():
        models = sorted({gpu["model"] for gpu in host["facts"]["accelerators"]})
        peers[str(host["facts"].get("product")), str(models)].append(name)
    results = {}
    for names in peers.values():
        values = {name: list(_values(hosts[name])) for name in names}
        counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for each in (value for own in values.values() for value in own):
            counts[each.check, each.what][str(each.value)] += 1
        holders = Counter(key for own in values.values() for key in {(each.check, each.what) for each in own})
        for name in names:
            results[name] = result = Conformance([*_of_bmc(hosts[name]), *_unread(hosts[name], values[name])])
            for each in values[name]:
                key = each.check, each.what
                _judge(each, hosts[name]["wanted"], counts[key] if holders[key] > 1 else None, result)
    return results


def _values(host: Mapping[str, Any]) -> Iterator[_Value]:
    facts, health, bmc = host["facts"], host["health"], host.get("bmc") or {}
    told = any(gpu.get("firmware") for gpu in health["devices"])
    for gpu in health["devices"] if told else ():
        version = gpu.get("firmware") or "not known"
        yield _Value("firmware", f"The firmware of {gpu['name']}", gpu["address"], version, "gpu")
    rails = {f"{rail['device']}:{rail['port']}" for rail in rails_of(facts)}
    for port in (each for each in health["ports"] if each["name"] in rails and each.get("firmware")):
        yield _Value("firmware", f"The firmware of NIC {port['card']}", port["name"], port["firmware"], "nic")
    if bios := facts.get("bios_version") or bmc.get("bios_version"):
        yield _Value("firmware", "The BIOS", "", bios, "bios")
    if bmc.get("bmc_version"):
        yield _Value("firmware", "The BMC's firmware", "", bmc["bmc_version"], "bmc")
    for name, version in bmc.get("firmware", {}).items():
        if version != bmc.get("bmc_version") and not str(bmc.get("bios_version")).startswith(version):
            yield _Value("firmware", name, "", version)
    for name, value in bmc.get("bios", {}).items():
        yield _Value("bios", f"The BIOS setting {name}", "", value, name)


def _judge(each: _Value, wanted: Mapping[str, Any], counts: Counter[str] | None, result: Conformance) -> None:
    action = _FLASH if each.check == "firmware" else "Change it in the BIOS, or through the BMC, and reboot the node."
    if each.key in wanted[each.check]:
        allowed = wanted[each.check][each.key]
        if not any(_same(each.value, one) for one in allowed):
            evidence = f"It is {each.value}, and accel_{each.check} wants {' or '.join(map(str, allowed))}"
            result.findings.append(_found(each, DEGRADED, "is not the wanted one", evidence, action))
    elif counts is None:
        return
    else:
        usual, count = counts.most_common(1)[0]
        if count * 2 > counts.total() and str(each.value) != usual:
            evidence = f"It is {each.value}, and {count} of {counts.total()} like it have {usual}"
            result.findings.append(_found(each, DEGRADED, "is unlike its peers'", evidence, action))
        elif count * 2 <= counts.total():
            # A setting in which all machines differ is each one's own, as a serial or a name is.
            if each.check == "bios" and count == 1 and not _SWITCH.issuperset(map(str.lower, counts)):
                return
            action = f"Name the right one in accel_{each.check}."
            evidence = f"It is {each.value}. Those like it have {', '.join(sorted(counts))}"
            result.findings.append(_found(each, UNKNOWN, "differs, and none is the usual one", evidence, action))
    result.compared[each.check].append(f"{each.key or each.what} {each.value}")


def _same(value: Any, wanted: Any) -> bool:
    """YAML makes a boolean of On and Off, and a BMC may put a date after a version."""
    text = str(value).strip().lower()
    if isinstance(wanted, bool):
        return text in (_YES if wanted else _NO)
    return str(wanted).lower() in (text, text.partition(" (")[0])


def _unread(host: Mapping[str, Any], values: list[_Value]) -> Iterator[Finding]:
    """What is wanted and could not be read has not passed."""
    for check, wanted in host["wanted"].items():
        if absent := sorted(wanted.keys() - {each.key for each in values if each.check == check}):
            action = "Check the names, and accel_bmc: only a BMC tells its own firmware and the BIOS settings."
            yield finding(check, UNKNOWN, f"Some of accel_{check} could not be read", ", ".join(absent), action)


def _of_bmc(host: Mapping[str, Any]) -> Iterator[Finding]:
    if error := host.get("bmc_error"):
        yield finding("bios", UNKNOWN, "The BMC could not be read", error, "Check accel_bmc, and the BMC's network.")
    if not (bmc := host.get("bmc")):
        return
    serials = host["facts"].get("serial"), bmc["serial"]
    if all(serials) and serials[0] != serials[1]:
        evidence = f"The host's serial is {serials[0]}, and the BMC's system has {serials[1]}"
        yield finding("bios", NOTE, "The BMC may be another machine's", evidence, "Check accel_bmc.url.")
    if bmc["health"] not in (None, "OK"):
        severity = DEGRADED if bmc["health"] == "Critical" else NOTE
        evidence = "; ".join(bmc["conditions"]) or f"HealthRollup: {bmc['health']}"
        yield finding("bmc", severity, f"The BMC reports the health {bmc['health']}", evidence, "Read the BMC's log.")
    changes = [f"{name}: {bmc['bios'].get(name)} to {value}" for name, value in bmc["pending"].items()]
    if bmc["resets_bios"]:
        changes.append("a reset to the defaults")
    changes += [f"{name} failed to apply" for name in bmc["refused"]]
    if changes:
        action = "Reboot the node or discard them, and accept it again."
        yield finding("bios", NOTE, "The next boot will change BIOS settings", "; ".join(changes), action)


def _found(each: _Value, severity: str, summary: str, evidence: str, action: str) -> Finding:
    return finding(each.check, severity, f"{each.what} {summary}", evidence, action, each.device)
