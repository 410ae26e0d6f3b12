"""Find the site's settings that keep a module from loading at the next boot. None of them is ever edited.

A plain blacklist stops udev and systemd-modules-load, but not a modprobe by name, so a module of ours is then loaded by
name. The other settings stop that too, and are refused. The rules are those of kmod's libkmod-config.c.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Iterable, Iterator

from .._errors import FleetError
from .._host import HEADER, Host
from .._resources import Resource
from . import grub
from .files import File
from .step import REBOOT, Deviation, HostChange, Order, Run, Step

# A file overrides those of the same name in earlier folders. /run is left out, since it does not outlast a boot.
_FOLDERS = ("/lib/modprobe.d", "/usr/lib/modprobe.d", "/usr/local/lib/modprobe.d", "/etc/modprobe.d")
# Whether each parameter stops even a modprobe by name.
_PARAMETERS = {"module_blacklist": True, "modprobe.blacklist": False, "rd.driver.blacklist": False}
_DOES_NOTHING = re.compile(r"(\S*/)?(true|false|exit|:|echo|logger)(\s[^;&|`$]*)?$")
_LOADS_AT_BOOT = "systemd-modules-load.service"
_BOOT_SCRIPTS = ("/etc/systemd/system/*.wants/*.service", "/etc/rc.local", "/etc/rc.d/rc.local", "/etc/rc[35].d/S*")
_CRONTABS = ("/etc/crontab", "/etc/cron.d/*", "/var/spool/cron/root", "/var/spool/cron/crontabs/root")


@dataclass(frozen=True)
class Ban:
    """One setting that keeps one module from loading. An `absolute` one stops a modprobe by name too."""

    module: str
    setting: str
    place: str
    absolute: bool

    def __str__(self) -> str:
        return f"`{self.setting}` in {self.place}"


def _kernel_spelling(module: str) -> str:
    """A module's name as the kernel spells it."""
    return module.replace("-", "_")


def _modprobe_lines(host: Host) -> Iterator[tuple[str, list[str]]]:
    """The words of each of the site's lines in modprobe.d, with its file, in the order in which kmod reads them."""
    files = {os.path.basename(path): path for folder in _FOLDERS for path in host.glob(f"{folder}/*.conf")}
    for name, path in sorted(files.items()):
        # Our own files are skipped, since this run brings them in line with the recipe.
        text = "" if name.startswith("accel-fleet-") else host.value(path).lstrip("\ufeff")
        for words in (line.split() for line in re.sub(r"\\\r?\n", "", text).splitlines()):
            if len(words) > 1:
                yield path, words


def _in_files(host: Host) -> list[Ban]:
    bans, commands = [], set()
    for path, words in _modprobe_lines(host):
        verb, module, rest = words[0], _kernel_spelling(words[1]), " ".join(words[2:])
        # Of a module's install commands only the first counts.
        replaced = verb == "install" and module not in commands and _DOES_NOTHING.match(rest)
        if verb == "install":
            commands.add(module)
        if verb == "blacklist":
            bans.append(Ban(module, " ".join(words[:2]), path, absolute=False))
        elif replaced or (verb, rest) == ("alias", "off"):
            bans.append(Ban(module, " ".join(words), path, absolute=True))
    return bans


def ids_for_guests(host: Host) -> dict[str, str]:
    """The PCI ids that vfio-pci or pci-stub is told to take at the next boot, each with the place that says so."""
    settings = [(place, word) for place, line in grub.next_arguments(host).items() for word in line.split()]
    for path, (verb, module, *options) in _modprobe_lines(host):
        if verb == "options":
            settings += [(path, f"{module}.{option}") for option in options]
    found: dict[str, str] = {}
    for place, setting in settings:
        parameter, _equals, entries = setting.replace('"', "").partition("=")
        if _kernel_spelling(parameter) in ("vfio_pci.ids", "pci_stub.ids"):
            for entry in entries.lower().split(","):
                found.setdefault(":".join(entry.split(":")[:2]), place)
    return found


def _on_command_line(line: str, place: str) -> list[Ban]:
    bans = []
    for word in line.replace('"', "").split():
        parameter, _equals, modules = word.partition("=")
        absolute = _PARAMETERS.get(parameter.replace("-", "_"))
        if absolute is not None:
            bans += [Ban(_kernel_spelling(module), word, place, absolute) for module in modules.split(",")]
    return bans


def _all_bans(host: Host) -> list[Ban]:
    lines = grub.next_arguments(host)
    return _in_files(host) + [ban for place, line in lines.items() for ban in _on_command_line(line, place)]


def bans_of(host: Host, module: str) -> list[Ban]:
    """The settings that keep a module from loading at the next boot.

    An absolute ban on a module that it needs counts too. A plain blacklist of such a module does not stop it.
    """
    bans = host.recall(_all_bans)
    module = _kernel_spelling(module)
    return [ban for ban in bans if ban.module == module or (ban.absolute and module in _dependents(host, ban.module))]


def _dependents(host: Host, module: str) -> set[str]:
    """The loaded modules that need this one, directly or through others."""
    holders = {os.path.basename(path) for path in host.glob(f"/sys/module/{module}/holders/*")}
    return holders.union(*(_dependents(host, holder) for holder in holders))


def _loader(host: Host, module: str, loaded_by: Iterable[str] = ()) -> str | None:
    """The site's own unit, script or cron job that loads a module at boot, as images with a blacklist often have.

    `loaded_by` are the programs beside modprobe that load it.
    """
    name = re.escape(_kernel_spelling(module)).replace("_", "[_-]")
    programs = "".join(rf"|\b{re.escape(program)}\b" for program in loaded_by)
    loads = re.compile(rf"^[^#\n]*(\bmodprobe(?![^\n;&|]*\s(-r|--remove)\b)[^\n;&|]*\s{name}(?![\w-]){programs})", re.M)
    texts = {path: host.value(path) for pattern in _BOOT_SCRIPTS for path in host.glob(pattern)}
    for path in (path for pattern in _CRONTABS for path in host.glob(pattern)):
        texts[path] = "\n".join(re.findall(r"^@reboot.*", host.value(path), re.MULTILINE))
    for path, text in texts.items():
        if path.endswith(".service"):
            text = "\n".join(re.findall(r"^ExecStart\w*\s*=.*", text, re.MULTILINE))
        called = [host.value(script) for script in re.findall(r"(?<![\w/])/[\w./+-]+", text) if host.which(script)]
        if any(loads.search(one) for one in [text, *(one for one in called if one.startswith("#!"))]):
            return path
    return None


class LoadedByName(File):
    """Loads a component's modules by name at boot, where the site blacklists one and does not load it itself."""

    def __init__(self, run: Run, modules: list[Resource]) -> None:
        owner: Resource = {"type": "kernel_module", "component": modules[0]["component"]}
        path = f"/etc/systemd/system/{_LOADS_AT_BOOT}.d/accel-fleet-{owner['component']}.conf"
        super().__init__(run, {**owner, "path": path})
        self.modules = [module["name"] for module in modules]

    def _names(self) -> list[str]:
        """The modules to load by name, in their order, or none if no blacklist is in the way."""
        banned = [module for module in self.modules if bans_of(self.host, module)]
        theirs = [module for module in banned if _loader(self.host, module)]
        return [module for module in self.modules if module not in theirs] if banned != theirs else []

    def claims(self) -> list[str]:
        return super().claims() if self._names() else []

    def wanted(self, current: str | None) -> str:
        return f"{HEADER}[Service]\nExecStartPre=-modprobe -a {' '.join(self._names())}\n"

    def plan(self) -> list[HostChange]:
        return super().plan() if self._names() else []


class NextBoot(Step):
    """Notes the settings that block a module, and refuses a host that would boot without it."""

    kind = "blacklist"
    order = Order.STOPS

    def __init__(self, run: Run, resource: Resource, name: str) -> None:
        """`resource` is a kernel_module, which we load, or a probe.

        A probe's module is loaded by the image or by udev, and we only check it.
        """
        super().__init__(run, resource, resource.get("module", name))
        self.ours = resource["type"] == "kernel_module"

    def _problem(self) -> str | None:
        """Describe a ban that the site must remove, if there is one. A harmless ban gets a note instead."""
        bans = bans_of(self.host, self.name)
        if not bans:
            return None
        ban = max(bans, key=lambda one: one.absolute)
        loader = None if ban.absolute else _loader(self.host, self.name, self.resource.get("loaded_by", []))
        if loader:
            self.run.note(f"{self.name} is blacklisted by {ban}, and left to {loader}, which loads it at boot.")
        elif self.ours and not ban.absolute and self._is_masked():
            return (
                f"{ban} keeps udev from loading {self.name} at the next boot, and {_LOADS_AT_BOOT}, which would load "
                "it by name, is masked. Remove the blacklist, or unmask that unit"
            )
        elif self.ours and not ban.absolute:
            self.run.override(
                f"{self.name} is blacklisted by {ban}. That stays, and the module is loaded by name at boot."
            )
        elif self.resource.get("optional") or not (self.ours or self.run.loaded(self.name)):
            self.run.note(f"{ban} keeps {self.name} from loading.")
        else:
            remedy = "Remove it there"
            if "/modprobe.d/" not in ban.place:
                remedy += " and update the boot loader"
            if not ban.absolute:
                remedy += f" or, if something of yours loads it, delete {self.resource['id']} in accel_layers"
            return f"{ban} keeps the module {self.name} from loading at the next boot. {remedy}"
        return None

    def _is_masked(self) -> bool:
        return self.host.resolve(f"/etc/systemd/system/{_LOADS_AT_BOOT}") == "/dev/null"

    def plan(self) -> list[HostChange]:
        problem = self._problem()
        if problem and not self.run.recipe.get("rollback"):
            raise FleetError(f"{problem}.")
        return []

    def verify(self) -> list[Deviation]:
        """Check again, since a package may have brought a setting after the plan was made."""
        problem = self._problem()
        if problem:
            return [self.deviation(problem)]
        booted_with = _on_command_line(self.host.value("/proc/cmdline"), "")
        lingers = any(ban.absolute and ban.module == _kernel_spelling(self.name) for ban in booted_with)
        if lingers and self.ours and not self.resource.get("optional") and not self.run.loaded(self.name):
            return [self.deviation(f"The running kernel was started with {self.name} in module_blacklist", REBOOT)]
        return []
