"""Set kernel arguments, through grub.d, grubby or /etc/default/grub.

One argument may have several words, so that `hugepagesz=2M hugepages=8192` stays together.
"""

from __future__ import annotations

import re
from typing import Any

from .._errors import FleetError
from .._host import HEADER
from .._resources import Resource
from . import effects, grub
from .files import Edit, File
from .step import NONE, REBOOT, Deviation, HostChange, Order, Run, Step

_ARGUMENTS_FILE = f"{grub.DROP_INS}/zz-accel-fleet.cfg"
_REPEATABLE = ("console", "pci")
_APPEND = """for accel_argument in {arguments}; do
  case " $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT " in
    *" $accel_argument "*) ;;
    *) GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT $accel_argument" ;;
  esac
done
"""


def _missing(arguments: list[str], line: str) -> list[str]:
    return [argument for argument in arguments if f" {argument} " not in f" {' '.join(line.split())} "]


def _not_booted(run: Run, arguments: list[str]) -> list[str]:
    return _missing(arguments, run.host.value("/proc/cmdline"))


class _Rebooting:
    """Mixin for a boot file, whose change needs a reboot only if the running kernel's arguments would differ."""

    run: Run
    resource: Resource
    name: str

    def effects(self) -> dict[str, Any]:
        arguments = self.resource["arguments"]
        earlier = self.run.state.records.get(f"file:{self.name}", {}).get("arguments", [])
        reboot = bool(_not_booted(self.run, arguments) or set(earlier) - set(arguments))
        return {**self.undo_effects(), "reboot": reboot}

    def undo_effects(self) -> dict[str, Any]:
        return {"run": self.run.recipe["system"]["update_grub"], "reboot": True}


class _DropIn(_Rebooting, File):
    def apply(self) -> None:
        super().apply()
        self.record["arguments"] = self.resource["arguments"]
        self.run.state.save()


class _Defaults(_Rebooting, Edit):
    """Adds to the last assignment in /etc/default/grub, where there is neither grub.d nor a running grubby."""

    def _in_force(self, text: str) -> list[re.Match[str]]:
        """The last assignment of each variable."""
        return [match for name in grub.ARGUMENT_VARIABLES for match in grub.assignments(self.name, text, name)[-1:]]

    def _lacking(self, text: str) -> list[str]:
        values = " ".join(match["value"] for match in self._in_force(text))
        return _missing(self.resource["arguments"], re.sub("[\"']", " ", values))

    def wanted(self, current: str | None) -> str:
        text = current or ""
        dropped = [word for word in self.record.get("arguments", []) if word not in self.resource["arguments"]]
        missing = " ".join(self._lacking(text))
        last = self._in_force(text)[-1:]
        if not last:
            separator = "\n" if text and not text.endswith("\n") else ""
            return f'{text}{separator}{grub.ARGUMENT_VARIABLES[0]}="{missing}"\n'
        value = last[0]["value"]
        for argument in dropped:
            value = re.sub(rf" ?(?<![^\s\"']){re.escape(argument)}(?![^\s\"'])", "", value, count=1)
        if missing:
            value = grub.appended(value, missing)
        return text[: last[0].start("value")] + value + text[last[0].end("value") :]

    def intend(self, current: str | None, wanted: str | None) -> None:
        ours = [*self.record.get("arguments", []), *self._lacking(current or "")]
        super().intend(current, wanted)
        self.record["arguments"] = [argument for argument in self.resource["arguments"] if argument in ours]

    def effects(self) -> dict[str, Any]:
        dropped = set(self.record.get("arguments", [])) - set(self.resource["arguments"])
        owed = super().effects()
        return {**owed, "reboot": owed["reboot"] or bool(dropped)}


class Grubby(Step):
    """Sets arguments in the boot loader's entries. With no arguments wanted, it removes those that we added."""

    kind = "grubby"

    def _line(self) -> str:
        return grub.entry_arguments(self.host)

    def _delta(self, line: str) -> tuple[list[str], list[str]]:
        wanted = self.resource.get("arguments", [])
        return _missing(wanted, line), [ours for ours in self.record.get("added", []) if ours not in wanted]

    def plan(self) -> list[HostChange]:
        add, drop = self._delta(self._line())
        text = ", ".join(f"{verb} {' '.join(some)}" for verb, some in (("add", add), ("remove", drop)) if some)
        if not text:
            return []
        return [self.change(text, REBOOT if drop or _not_booted(self.run, add) else NONE)]

    def apply(self) -> None:
        line = self._line()
        add, drop = self._delta(line)
        record = self.remember({"added": []})
        record["added"] += [argument for argument in add if argument not in record["added"]]
        if drop or _not_booted(self.run, add):
            effects.owe_reboot(self.run, self.component, "the kernel arguments changed")
        self.run.state.save()
        for argument in drop:
            line = f" {line} ".replace(f" {argument} ", " ", 1).strip()
        # grubby replaces every argument of the same name, so the ones that stay are passed again.
        names = sorted({word.split("=")[0] for word in " ".join(add + drop).split()})
        words = [word for word in line.split() if word.split("=")[0] in names] + add
        argv = ["grubby", "--update-kernel=ALL", f"--remove-args={' '.join(names)}"]
        if words:
            argv.append(f"--args={' '.join(words)}")
        self.host.must("set the kernel arguments", argv)
        record["added"] = [argument for argument in record["added"] if argument not in drop]
        if record["added"]:
            self.run.state.save()
        else:
            self.forget()


class _CommandLine(Step):
    """Verifies that the running kernel was really given the arguments, and that the next boot would give them."""

    kind = "kernel_arguments"
    order = Order.COMMANDS

    def __init__(self, run: Run, resource: Resource, writer: Step) -> None:
        super().__init__(run, resource, "/proc/cmdline")
        self.writer = writer

    def verify(self) -> list[Deviation]:
        arguments, line = self.resource["arguments"], self.host.value("/proc/cmdline")
        state = self.run.state
        owing = [debt["component"] for debt in state.reboots.values()]
        owing += [command["component"] for command in state.commands]
        if not self.host.live or self.component in owing:
            return []
        if self.writer.plan():
            return []
        sizes = {word for word in " ".join(arguments).split() if word.startswith("hugepagesz=")}
        doubled = [size for size in sorted(sizes) if line.split().count(size) > 1]
        later = [path for path in self.host.glob(f"{grub.DROP_INS}/*.cfg") if path > _ARGUMENTS_FILE]
        suspect = ", ".join(later) or "the boot loader's configuration"
        missing = " ".join(_missing(arguments, line))
        deviations = []
        if missing:
            deviations.append(self.deviation(f"The kernel booted without {missing}. Check {suspect}"))
        elif not isinstance(self.writer, Grubby):  # That writer has planned from the boot entry itself.
            deviations += self._lost_from_menu(later)
        for size in doubled:
            deviations.append(self.deviation(f"The kernel was given {size} twice and ignores the second. Remove one"))
        return deviations

    def _lost_from_menu(self, later: list[str]) -> list[Deviation]:
        """A later drop-in or an edit by hand may have taken them out. Either is the site's, so it is only named."""
        for path, line in self.host.recall(grub.menu_arguments).items():
            if lost := " ".join(_missing(self.resource["arguments"], line)):
                update = " ".join(self.run.recipe["system"]["update_grub"])
                remedy = f"Check {', '.join(later)}, and run {update}" if later else f"Run {update}"
                return [self.deviation(f"The next boot would lack {lost}, which {path} does not have. {remedy}")]
        return []


def argument_steps(run: Run, resource: Resource) -> list[Step]:
    host, system = run.host, run.recipe["system"]
    by_grubby = system["boot"] == "grubby" and host.live
    if resource["arguments"] and by_grubby:
        _require(run, "grubby")
    arguments = _without_conflicts(run, resource, by_grubby) if resource["arguments"] else []
    if not arguments:
        return []
    resource = {**resource, "arguments": arguments}
    _refuse_other_page_counts(run, arguments)
    writer: Step
    if by_grubby:
        writer = Grubby(run, resource, "kernel arguments")
    elif system["boot"] == "grub.d":
        _require(run, system["update_grub"][0])
        content = HEADER + _APPEND.format(arguments=" ".join(f"'{argument}'" for argument in arguments))
        writer = _DropIn(run, {**resource, "path": _ARGUMENTS_FILE, "content": content})
    else:
        _require(run, system["update_grub"][0])
        writer = _Defaults(run, {**resource, "path": grub.DEFAULTS})
    return [writer, _CommandLine(run, resource, writer)]


def _our_arguments(run: Run) -> list[str]:
    return [a for record in run.state.records.values() for a in record.get("arguments") or record.get("added") or []]


def _without_conflicts(run: Run, resource: Resource, by_grubby: bool) -> list[str]:
    """The wanted arguments, less those of a profile whose key has another value in the host's own configuration."""
    host = run.host
    values = [grub.entry_arguments(host)] if by_grubby else []
    for path in (grub.DEFAULTS, *(p for p in host.glob(f"{grub.DROP_INS}/*.cfg") if p != _ARGUMENTS_FILE)):
        try:
            text = host.read(path) or ""
            values += [
                match["value"] for name in grub.ARGUMENT_VARIABLES for match in grub.assignments(path, text, name)
            ]
        except FleetError:
            # Only the main file is ever edited, so only its syntax is grounds for a refusal.
            if path == grub.DEFAULTS:
                raise
    words = set(re.sub("[\"']", " ", " ".join(values)).split()) - set(_our_arguments(run))
    words |= {f"pci={part}" for word in words if word.startswith("pci=") for part in word[4:].split(",")}
    theirs = {word.rpartition("=")[0]: word for word in sorted(words) if "=" in word}
    kept = []
    for argument in resource["arguments"]:
        key = argument.rpartition("=")[0]
        if key in theirs and key not in _REPEATABLE and argument not in {*words, *resource.get("chosen", [])}:
            run.note(f"Kept this host's {theirs[key]}. To have {argument}, list it in accel_kernel_arguments.")
        else:
            kept.append(argument)
    return kept


def _refuse_other_page_counts(run: Run, arguments: list[str]) -> None:
    """Refuse a host that already boots with another count of huge pages of the same size.

    The kernel takes the first count for a page size and ignores the second.
    """
    if run.state.reboots or any(argument.startswith("hugepagesz=") for argument in _our_arguments(run)):
        return
    for present in re.findall(r"\bhugepagesz=\S+ hugepages=\S+", run.host.value("/proc/cmdline")):
        for wanted in arguments:
            if wanted != present and wanted.split()[0] == present.split()[0]:
                raise FleetError(
                    f"This host already boots with {present}, and the profile wants {wanted}. Remove it from the boot "
                    f"loader and reboot, or keep it by listing '{present}' in accel_kernel_arguments."
                )


def _require(run: Run, program: str) -> None:
    if run.host.live and not run.host.which(program):
        raise FleetError(
            f"Kernel arguments are set through {program}, which this host lacks. Install it or, if the host does not "
            "boot by GRUB, set accel_kernel_arguments: false."
        )
