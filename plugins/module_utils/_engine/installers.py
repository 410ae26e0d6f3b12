"""Software that its vendor ships as a program to run, not as packages: vGPU runfiles, MLNX_OFED and EFA."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile

from .._errors import FleetError
from . import download, effects
from .kernel_modules import rebuilds
from .step import BUILD_SECONDS, CACHE, NONE, REBOOT, Change, Order, Step


class _Program(Step):
    kind = "installer"
    order = Order.INSTALLERS

    def planned(self, text: str, modules: list[str]) -> list[Change]:
        loaded = self.run.loaded(*modules)
        return [self.change(text, REBOOT if loaded else NONE, disruptive=loaded)]

    def intend(self, modules: list[str]) -> None:
        if self.run.loaded(*modules):
            effects.owe_reboot(self.run, self.component, f"{self.name} changed under its loaded modules")
        self.run.state.save()


class Installer(_Program):
    """Runs when `creates` is missing, or when the recipe's version is not the one that is there."""

    def _present(self) -> bool:
        if not self.host.exists(self.resource["creates"]) or self.record.get("running"):
            return False
        found = self.resource.get("found") or self.record.get("version")
        return found in (None, self.resource["version"])

    def plan(self) -> list[Change]:
        if self._present():
            return []
        if not self.host.live:
            raise FleetError(f"{self.name} comes as an installer, which can't run beneath a root. Run it on the host.")
        return self.planned(f"install {self.resource['version']}", self.resource.get("modules", []))

    def foresee(self) -> None:
        if self.resource.get("url") and not os.path.exists(self._path()):
            download.fetch_to(self.resource["url"], None)

    def _path(self) -> str:
        return f"{CACHE}/installers/{self.resource['file']}"

    def stage(self) -> None:
        resource, path = self.resource, self._path()
        if not os.path.exists(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            if resource.get("url"):
                with open(f"{path}.part", "wb") as file:
                    download.fetch_to(resource["url"], file)
            elif resource.get("upload"):
                shutil.copyfile(resource["upload"], f"{path}.part")
            else:
                raise FleetError(f"{resource['file']} is no longer in {CACHE}. Name it again and run site.yml.")
            self._check(f"{path}.part")
            os.replace(f"{path}.part", path)

    def _check(self, path: str) -> None:
        resource = self.resource
        if resource.get("sha256"):
            digest = hashlib.sha256()
            with open(path, "rb") as file:
                for block in iter(lambda: file.read(1 << 20), b""):
                    digest.update(block)
            if digest.hexdigest() != resource["sha256"]:
                raise FleetError(f"{resource['file']} has SHA-256 {digest.hexdigest()}, not {resource['sha256']}.")
        if resource.get("signing_key"):
            with tempfile.TemporaryDirectory() as folder:
                with open(f"{folder}/key.gpg", "wb") as key, open(f"{folder}/sig", "wb") as signature:
                    key.write(download.keyring(resource["signing_key"], download.fetch(resource["signing_key"])))
                    download.fetch_to(f"{resource['url']}.sig", signature)
                argv = ["gpgv", "--keyring", f"{folder}/key.gpg", f"{folder}/sig", path]
                self.host.must(f"verify the signature of {resource['file']}", argv)

    def apply(self) -> None:
        resource, path = self.resource, self._path()
        self.stage()
        for rebuild in rebuilds(self.run, resource):
            rebuild.mark()
        record = self.remember(ours=not self.host.exists(resource["creates"]))
        record.update(running=True, uninstall=resource.get("uninstall"), modules=resource.get("modules", []))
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
            self.host.must(f"install {self.name}", argv + resource["arguments"], BUILD_SECONDS)
        record.update(running=False, version=resource["version"])
        resource["found"] = resource["version"]
        self.run.state.save()


class InstallerUndo(_Program):
    order = Order.STOPS

    def _removable(self) -> bool:
        argv = self.record["uninstall"]
        return bool(self.record["ours"] and argv and self.host.live and self.host.which(argv[0]))

    def plan(self) -> list[Change]:
        if not self.record:
            return []
        if self._removable():
            return self.planned("uninstall", self.record["modules"])
        self.run.leave(f"{self.name}: remove it with its vendor's installer")
        return [self.change("forget")]

    def apply(self) -> None:
        if self._removable():
            self.intend(self.record["modules"])
            self.host.must(f"uninstall {self.name}", self.record["uninstall"], BUILD_SECONDS)
        self.forget()
