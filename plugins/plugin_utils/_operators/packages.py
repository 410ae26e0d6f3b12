"""The Nodewright packages that tune one kind of node: NVIDIA's, or our recipe rendered for the base tuning package."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from posixpath import dirname
from typing import Any, cast

from ...module_utils._errors import FleetError
from ...module_utils._resources import Resource
from .._kube.objects import Object

REBOOT = {"type": "reboot"}
OPTIONAL_SYSCTLS = "/etc/sysctl.d/999-accel-fleet-optional.conf"


class TuningPackages:
    """Builds the packages for one kind of node. `traits` are its service, accelerator, intent and os."""

    def __init__(self, data: Mapping[str, Any], traits: Mapping[str, str | None], registry: str | None = None) -> None:
        self._known = data["packages"]
        self._registry = f"{registry}/{data['registry']}" if registry else data["registry"]
        self._traits = traits
        self.notes: list[str] = []

    def lacks(self, name: str) -> str | None:
        """Say which trait the pinned version of that package has no profile for, or return None."""
        entry = self._known[name]
        for trait, value in self._traits.items():
            if trait in entry and value not in entry[trait]:
                offered = ", ".join(filter(None, entry[trait]))
                return (
                    f"{name} {entry['version']} has no profile for the {trait} {value or '(unset)'}, only for {offered}"
                )
        return None

    def nvidia_tuned(self, setup: bool) -> dict[str, Object]:
        where = {key: self._traits[key] for key in ("service", "accelerator")}
        config = {**where, "intent": self._traits["intent"] or "performance"}
        tuned = self._package("nvidia-tuned", config, interrupt=REBOOT, env=_env(INTERRUPT="true"))
        if not setup:
            return {"nvidia-tuned": tuned}
        limits = self._known["nvidia-setup"]["resources"]
        first = _env(NVIDIA_SETUP_INSTALL_KERNEL="true", NVIDIA_SETUP_KERNEL_ALLOW_NEWER="false")
        kernel = self._package("nvidia-setup", where, env=first, resources=limits)
        rest = self._package("nvidia-setup", where, env=_env(NVIDIA_SETUP_INSTALL_KERNEL="false"), resources=limits)
        return {
            "nvidia-setup-kernel": kernel,
            "nvidia-tuned": {**tuned, "dependsOn": {"nvidia-setup-kernel": kernel["version"]}},
            "nvidia-setup-full": {**rest, "interrupt": REBOOT, "dependsOn": {"nvidia-tuned": tuned["version"]}},
        }

    def nvidia_gke(self) -> dict[str, Object]:
        """NVIDIA's tuning package for GKE.

        It never reboots: COS applies its packages again at each boot, so that would loop.
        """
        config = {key: self._traits[key] for key in ("intent", "accelerator")}
        restart = {"type": "service", "services": ["systemd-sysctl"]}
        return {"tuning": self._package("nvidia-tuning-gke", config, interrupt=restart)}

    def no_op(self) -> dict[str, Object]:
        return {"no-op": self._package("shellscript", {"apply.sh": "#!/bin/bash\necho 'Nothing to tune.'\n"})}

    def recipe(self, resources: Sequence[Resource], system: Mapping[str, Any]) -> dict[str, Object]:
        """Render a recipe's tuning resources as packages.

        Live settings get a package of their own, so that they need not wait for a reboot to be allowed.
        """
        sysctls: dict[str, Any] = {}
        arguments: list[str] = []
        units: dict[str, str] = {}
        files: dict[str, str] = {}
        for item in resources:
            if item["type"] == "sysctl":
                optional = cast("list[str]", item.get("optional", []))
                for key, value in self._known_values(item["settings"]).items():
                    # The package fails on a key that the kernel lacks. systemd skips one that has a minus.
                    if any(fnmatchcase(key, pattern) for pattern in optional):
                        files[OPTIONAL_SYSCTLS] = files.get(OPTIONAL_SYSCTLS, "") + f"-{key}={value}\n"
                    else:
                        sysctls[key] = value
            elif item["type"] == "kernel_arguments":
                arguments += item["arguments"]
            elif item["type"] == "limit":
                key = f"service_{str(item['unit']).removesuffix('.service')}.conf"
                units[key] = units.get(key, "[Service]") + f"\nLimit{item['limit']}={item['value']}"
            else:
                for path, line in _as_files(item).items():
                    files[path] = files.get(path, "") + line
        if arguments and (system["immutable"] or system["family"] != "debian"):
            self._left_out("the kernel arguments", "the tuning package sets them with update-grub alone")
            arguments = []
        if files and system["immutable"]:
            self._left_out(", ".join(files), "they are read at boot, and this system is immutable")
            files = {}

        packages = {}
        live = {"sysctl.conf": "\n".join(f"{key}={value}" for key, value in sysctls.items())} if sysctls else {}
        boot = {"grub.conf": "\n".join(map(_for_grub, arguments))} if arguments else {}
        if system["immutable"]:
            live.update(units)
        else:
            boot.update(units)
        if live:
            packages["accel-live"] = self._package("tuning", live)
        if files:
            packages["accel-files"] = self._package("shellscript", _scripts(files), interrupt=REBOOT)
        if boot:
            packages["accel-boot"] = self._package("tuning", boot, interrupt=REBOOT)
        for package in packages.values():
            if "interrupt" in package:
                package["configInterrupts"] = dict.fromkeys(package["configMap"], REBOOT)
        return packages

    def _known_values(self, settings: Mapping[str, str]) -> dict[str, str]:
        """The sysctls whose values are known, with a note about the others.

        Gaudi's huge pages depend on the processors, which a Node object does not tell. Its operator sets them.
        """
        unknown = [key for key, value in settings.items() if value in ("", "None")]
        self._left_out(", ".join(unknown), "a Node object does not tell enough")
        return {key: value for key, value in settings.items() if key not in unknown}

    def _left_out(self, what: str, why: str) -> None:
        if what:
            self.notes.append(f"Not delivered through Nodewright, since {why}: {what}")

    def _package(self, name: str, config: Mapping[str, Any], **more: Any) -> Object:
        if lack := self.lacks(name):
            raise FleetError(f"{lack}. Set nodewright_tuning to auto or recipe, and nodewright_setup to false.")
        return {
            "image": f"{self._registry}/{name}",
            "version": self._known[name]["version"],
            "configMap": dict(config),
            **more,
        }


def _env(**variables: str) -> list[Object]:
    return [{"name": name, "value": value} for name, value in variables.items()]


def _for_grub(argument: str) -> str:
    """Return a kernel argument, or refuse one with unsafe characters.

    The package pastes it between double quotes in a shell file.
    """
    if not re.fullmatch(r"[\w.,:=/@%+ -]+", argument):
        raise FleetError(
            f"The kernel argument {argument} has a character that Nodewright's tuning package cannot pass on."
        )
    return argument


def _as_files(item: Resource) -> dict[str, str]:
    """Render a resource that the base package cannot deliver as files that systemd reads at boot."""
    if item["type"] == "kernel_module":
        given = item.get("options") or ""
        options = " ".join(f"{key}={value}" for key, value in given.items()) if isinstance(given, dict) else given
        files = {"/etc/modules-load.d/accel-fleet-tuning.conf": f"{item['name']}\n"}
        if options:
            files["/etc/modprobe.d/accel-fleet-tuning.conf"] = f"options {item['name']} {options}\n"
        return files
    if item["type"] == "attribute":
        return {"/etc/tmpfiles.d/accel-fleet-tuning.conf": f"w {item['glob']} - - - - {item['value']}\n"}
    if item["type"] == "file":
        return {item["path"]: item["content"]}
    raise FleetError(f"Nodewright cannot deliver a tuning resource of the type {item['type']}.")


def _scripts(files: Mapping[str, str]) -> dict[str, str]:
    """The shellscript package's scripts that write, check and remove these files.

    The config step runs at first, and again whenever the scripts change.
    """
    write, check, remove = [], [], []
    for path, content in files.items():
        text, target = f"printf %s {shlex.quote(content)}", shlex.quote(path)
        write += [f"mkdir -p {shlex.quote(dirname(path))}", f"{text} > {target}"]
        check.append(f"{text} | cmp - {target}")
        remove.append(f"rm -f {target}")
    steps = {"config.sh": write, "config_check.sh": check, "uninstall.sh": remove}
    return {name: "\n".join(["#!/bin/bash", "set -e", *lines, ""]) for name, lines in steps.items()}
