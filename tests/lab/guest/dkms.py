"""A stand-in for DKMS, after dell/dkms 793fdab: dkms.in and dkms_common.postinst.in.

A source is /usr/src/NAME-VERSION/modules.json. A build needs the kernel's headers, and a compiler no older than the
kernel's own. A module with a `last_kernel`, such as "6.14", does not compile for a later series.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from .files import Refusal, by_version, load, option, put, remove
from .kernel import Kernel, find_module, release

TREE = Path("/var/lib/dkms")


class Source:
    def __init__(self, name: str, version: str) -> None:
        self.name, self.version = name, version
        self.folder = TREE / name / version
        self.source = Path(f"/usr/src/{name}-{version}")
        self.kernel = Kernel()
        self.arch = self.kernel.machine["arch"]

    def built(self, kernel: str) -> list[Path]:
        return sorted((self.folder / kernel / self.arch / "module").glob("*.ko"))

    def kernels(self) -> list[str]:
        return [folder.name for folder in sorted(self.folder.iterdir()) if self.built(folder.name)]

    def installed(self, kernel: str) -> bool:
        built = self.built(kernel)
        return bool(built) and all(load(_target(kernel, file)) == load(file) for file in built)

    def add(self) -> None:
        if not (self.source / "modules.json").exists():
            raise Refusal(
                f"Error! Could not find module source directory.\nDirectory: {self.source} does not exist.", 2
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        if not (self.folder / "source").is_symlink():
            (self.folder / "source").symlink_to(self.source)

    def _compile_error(self, kernel: str) -> str | None:
        limits = [module.get("last_kernel", kernel) for module in load(self.source / "modules.json").values()]
        too_new = any(by_version(kernel)[:2] > by_version(limit)[:2] for limit in limits)
        if too_new or self.kernel.has_fault("build_fails", self.name, self.version, kernel):
            return "error: implicit declaration of function"
        return _compiler_error(kernel)

    def build(self, kernel: str, force: bool = False) -> None:
        self.add()
        if self.built(kernel) and not force:
            return
        if not has_headers(kernel):
            where = f"/lib/modules/{kernel}/build or /lib/modules/{kernel}/source"
            raise Refusal(f"Error! Your kernel headers for kernel {kernel} cannot be found at {where}.", 21)
        if error := self._compile_error(kernel):
            put(self.folder / "build/make.log", f"{error}\nmake: *** [modules] Error 2\n")
            raise Refusal(
                f"Error! Bad return status for module build on kernel: {kernel} ({self.arch})\n"
                f"Consult {self.folder}/build/make.log for more information.",
                10,
            )
        for name, module in load(self.source / "modules.json").items():
            module["signed"] = self.kernel.machine["dkms_key_enrolled"]
            if name == "nvidia-peermem":
                # It takes its symbols from whichever RDMA core is there when it is built.
                module["ofed"] = (find_module("ib_core", kernel) or {}).get("version")
            put(self.folder / kernel / self.arch / "module" / f"{name}.ko", json.dumps(module))
        print(f"Building module {self.name}/{self.version} for {kernel}... done.")

    def install(self, kernel: str) -> None:
        self.build(kernel)
        for file in self.built(kernel):
            put(_target(kernel, file), file.read_bytes())

    def uninstall(self, kernel: str) -> None:
        for file in self.built(kernel):
            if load(_target(kernel, file)).get("version") == load(file).get("version"):
                remove(_target(kernel, file))

    def remove(self, kernels: list[str]) -> None:
        for kernel in kernels:
            self.uninstall(kernel)
            remove(self.folder / kernel)
        if not self.kernels():
            remove(self.folder)
            if not any(self.folder.parent.iterdir()):
                self.folder.parent.rmdir()


def _compiler_error(kernel: str) -> str | None:
    """DKMS takes the compiler that the kernel's configuration names if it is there, and otherwise the default."""
    config = Path(f"/lib/modules/{kernel}/build/.config").read_text()
    built_by = re.search(r'^CONFIG_CC_VERSION_TEXT="(\S+) .* (\d+)\.\d+\.\d+"', config, re.MULTILINE)
    compiler = shutil.which(built_by[1] if built_by else "gcc") or shutil.which(os.environ.get("CC", "gcc"))
    if not compiler:
        return "/bin/sh: 1: gcc: not found"
    if built_by and int(subprocess.check_output([compiler, "-dumpversion"])) < int(built_by[2]):
        return f"{compiler}: error: unrecognized command-line option '-ftrivial-auto-var-init=zero'"
    return None


def _target(kernel: str, file: Path) -> Path:
    return Path("/lib/modules", kernel, "updates/dkms", file.name)


def has_headers(kernel: str) -> bool:
    return os.path.exists(f"/lib/modules/{kernel}/build/Makefile")


def _sources(name: str | None = None, version: str | None = None) -> list[Source]:
    links = sorted(TREE.glob(f"{name or '*'}/{version or '*'}/source"), key=lambda p: (p.parts[-3], by_version(p)))
    return [Source(*path.parts[-3:-1]) for path in links]


def _status(sources: list[Source], only: str | None) -> None:
    for source in sources:
        title = f"{source.name}/{source.version}"
        kernels = [kernel for kernel in source.kernels() if only in (None, kernel)]
        for kernel in kernels:
            print(f"{title}, {kernel}, {source.arch}: {'installed' if source.installed(kernel) else 'built'}")
        if not kernels:
            print(f"{title}: added")


def _autoinstall(kernel: str) -> None:
    failures = []
    for source in {source.name: source for source in _sources()}.values():
        try:
            source.install(kernel)
        except Refusal as refusal:
            failures.append(str(refusal))
    if failures:
        raise Refusal("\n".join([*failures, "Error! One or more modules failed to install during autoinstall."]), 11)


def dkms(args: list[str]) -> None:
    name, version, only = option(args, "-m"), option(args, "-v"), option(args, "-k")
    action, *rest = [word for word in args if not word.startswith("-")] or [""]
    name, _, in_name = (name or "".join(rest[:1])).partition("/")
    version, kernel = version or in_name, only or release()
    if action == "status":
        return _status(_sources(name, version), only)
    if action == "autoinstall":
        return _autoinstall(kernel)
    if action not in ("add", "build", "install", "uninstall", "unbuild", "remove"):
        raise Refusal(f'Error! Unknown action specified: "{action}"', 2)
    if not name or not version:
        raise Refusal("Error! Arguments <module> and <module-version> are not specified.")
    source = Source(name, version)
    if action in ("uninstall", "unbuild", "remove") and not source.folder.exists():
        raise Refusal(f"Error! The module/version combo: {name}-{version} is not located in the DKMS tree.", 3)
    kernels = source.kernels() if "--all" in args else [kernel]
    actions = {
        "add": source.add,
        "build": lambda: source.build(kernel, "--force" in args),
        "install": lambda: source.install(kernel),
        "uninstall": lambda: source.uninstall(kernel),
        "unbuild": lambda: (source.remove(kernels), source.add()),
        "remove": lambda: source.remove(kernels),
    }
    actions[action]()
    return None


def register(args: list[str]) -> None:
    """What a DKMS package does once unpacked: build for the running kernel and the newest, if they have headers."""
    source = Source(*args)
    source.add()
    images = [image.name.removeprefix("vmlinuz-") for image in Path("/boot").glob("vmlinuz-*")]
    for kernel in dict.fromkeys([release(), max(images, key=by_version)]):
        if has_headers(kernel):
            source.build(kernel, force=True)
            source.install(kernel)
        else:
            print(f"Module build for kernel {kernel} was skipped since its headers do not seem to be installed.")
