"""Install software that its vendor ships as a program to run, not as packages: vGPU runfiles, MLNX_OFED and EFA."""

from __future__ import annotations

import os
import tempfile

from .._errors import FleetError
from . import effects
from .archives import VERIFIERS, Archive
from .kernel_modules import rebuilds
from .kernel_packages import compiler_of
from .step import BUILD_SECONDS, NONE, REBOOT, HostChange, Order, Step


class _Program(Step):
    kind = "installer"
    order = Order.INSTALLERS

    def planned(self, text: str, modules: list[str]) -> list[HostChange]:
        loaded = self.run.loaded(*modules)
        return [self.change(text, REBOOT if loaded else NONE, disruptive=loaded)]

    def intend(self, modules: list[str]) -> None:
        if self.run.loaded(*modules):
            effects.owe_reboot(self.run, self.component, f"{self.name} changed under its loaded modules")
        self.run.state.save()


class VendorInstaller(_Program):
    """Runs an installer when the path `creates` is missing, or when another version than the recipe's is there."""

    def _present(self) -> bool:
        if not self.host.exists(self.resource["creates"]) or self.record.get("running"):
            return False
        found = self.resource.get("found") or self.record.get("version")
        return found in (None, self.resource["version"])

    def plan(self) -> list[HostChange]:
        if self._present():
            return []
        if not self.host.live:
            raise FleetError(f"{self.name} comes as an installer, which can't run beneath a root. Run it on the host.")
        return self.planned(f"install {self.resource['version']}", self.resource.get("modules", []))

    def programs(self) -> list[tuple[str, ...]]:
        needed: list[tuple[str, ...]] = [("sh",)]
        if self.resource.get("signing_key"):
            needed.append(VERIFIERS)
        if self.resource.get("program"):
            needed.append(("tar",))
        if self.resource["file"].endswith((".gz", ".tgz")):
            needed.append(("gzip",))
        return needed

    def dry_run(self) -> None:
        Archive(self.run, self.resource).dry_run()

    def stage(self) -> None:
        Archive(self.run, self.resource).stage()

    def _compiler(self) -> dict[str, str]:
        """An environment that names the running kernel's compiler. NVIDIA's runfiles before 565 would take `cc`."""
        program = compiler_of(self.host, self.host.value("/proc/sys/kernel/osrelease"))
        return {"CC": program} if program and self.host.which(program) else {}

    def apply(self) -> None:
        resource, path = self.resource, Archive(self.run, self.resource).path
        self.stage()
        for rebuild in rebuilds(self.run, resource):
            rebuild.mark()
        record = self.remember({"ours": not self.host.exists(resource["creates"])})
        record.update({"running": True, "uninstall": resource.get("uninstall"), "modules": resource.get("modules", [])})
        self.intend(record["modules"])
        for unit in resource.get("stop", []):
            self.host.run(["systemctl", "stop", "--", unit])
        with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as folder:
            argv = ["sh", path]
            if resource.get("program"):
                self.host.must(
                    f"unpack {resource['file']}", ["tar", "-xf", path, "-C", folder, "--strip-components=1"], 900
                )
                argv = ["sh", "-c", 'cd "$0" && exec "$@"', folder, f"./{resource['program']}"]
            self.host.must(f"install {self.name}", argv + resource["arguments"], BUILD_SECONDS, self._compiler())
        record.update({"running": False, "version": resource["version"]})
        resource["found"] = resource["version"]
        self.run.state.save()


class VendorInstallerUndo(_Program):
    order = Order.STOPS

    def _uninstall_command(self) -> list[str] | None:
        """The command that removes it, if we installed it and the host can run that command."""
        argv = self.record["uninstall"]
        return argv if self.record["ours"] and argv and self.host.live and self.host.which(argv[0]) else None

    def plan(self) -> list[HostChange]:
        if not self.record:
            return []
        if self._uninstall_command():
            return self.planned("uninstall", self.record["modules"])
        self.run.leave(f"{self.name}: remove it with its vendor's installer")
        return [self.change("forget")]

    def apply(self) -> None:
        argv = self._uninstall_command()
        if argv:
            self.intend(self.record["modules"])
            self.host.must(f"uninstall {self.name}", argv, BUILD_SECONDS)
        self.forget()
