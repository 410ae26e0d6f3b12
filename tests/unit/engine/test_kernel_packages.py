"""Compilers, extra modules and the kernels that are too new, for each kernel that may boot."""

from types import SimpleNamespace

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine import archives, kernel_packages
from ansible_collections.accel.fleet.plugins.module_utils._engine.installers import VendorInstaller
from ansible_collections.accel.fleet.plugins.module_utils._engine.kernel_limits import KernelLimit
from ansible_collections.accel.fleet.plugins.module_utils._engine.step import Run
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._host import Host, Output
from ansible_collections.accel.fleet.plugins.module_utils._state import State

GA, HWE, LATER_HWE, SEVEN = "5.15.0-130-generic", "6.8.0-51-generic", "6.8.0-52-generic", "7.0.0-14-generic"
GCC_11 = 'CONFIG_CC_VERSION_TEXT="gcc (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0"\n'
GCC_12 = 'CONFIG_CC_VERSION_TEXT="x86_64-linux-gnu-gcc-12 (Ubuntu 12.3.0-1ubuntu1~22.04) 12.3.0"\n'
COMPILER = {"id": "compiler", "type": "packages", "kernel_compiler": True, "packages": ["gcc-99"]}
EXTRA = {"id": "extra", "type": "packages", "packages": ["extra-{kernel}"], "for_modules": {"ib_umad": True}}
UMAD = {"id": "ib_umad", "type": "kernel_module", "name": "ib_umad"}


class Running(Host):
    """A scratch root that passes for a running machine, whose modinfo finds a module by its file's name."""

    def __init__(self, root):
        super().__init__(str(root))
        files = Host(str(root))
        self.live, self.path, self.resolve, self.glob = True, files.path, files.resolve, files.glob

    def ask(self, *argv):
        *_, kernel, name = argv
        found = self.glob(f"/lib/modules/{kernel}/*/{name}.ko")
        return Output(0, f"filename: {found[-1]}\n", "") if found else Output(1, "", "not found")


def install(scratch, kernel, config="", modules=()):
    scratch.put(f"/boot/vmlinuz-{kernel}", "")
    scratch.put(f"/boot/config-{kernel}", config)
    for name in ("overlay", *modules):
        scratch.put(f"/lib/modules/{kernel}/kernel/{name}.ko", "")


def a_run(scratch, kernels, *resources, manager="apt"):
    host = Running(scratch.root)
    return Run(host, State(host), {"resources": resources, "system": {"packages": manager}}, kernels=kernels)


def wanted(run, installed=()):
    """Each package that is asked for, and whether the host must have it."""
    index = SimpleNamespace(run=run, manager=SimpleNamespace(installed=lambda: dict.fromkeys(installed, ("1",))))
    return {one["packages"][0]: "extras" not in one for one in kernel_packages.resources(index)}


def test_each_kernel_that_may_boot_gets_its_own_compiler(scratch):
    install(scratch, GA, GCC_11)
    install(scratch, HWE, GCC_12)
    assert wanted(a_run(scratch, [GA, HWE], COMPILER)) == {"gcc": True, "gcc-12": True}


def test_a_kernel_to_come_is_taken_for_its_series_or_else_as_the_recipe_says(scratch):
    install(scratch, HWE, GCC_12)
    assert wanted(a_run(scratch, [LATER_HWE], COMPILER)) == {"gcc-12": True}
    assert wanted(a_run(scratch, [SEVEN], COMPILER)) == {"gcc-99": True}


@pytest.mark.parametrize(
    ("config", "manager", "package"),
    [
        (GCC_12.replace("x86_64", "aarch64").replace('"', ""), "apt", "gcc-12"),
        ('CONFIG_CC_VERSION_TEXT="Ubuntu clang version 18.1.3"\nCONFIG_CC_IS_CLANG=y\n', "apt", "clang"),
        ('CONFIG_CC_VERSION_TEXT="gcc10-gcc (GCC) 10.5.0"\n', "dnf", "gcc10"),
    ],
)
def test_the_compilers_package_follows_from_its_name(scratch, config, manager, package):
    install(scratch, HWE, config)
    assert list(wanted(a_run(scratch, [HWE], COMPILER, manager=manager))) == [package]


def test_a_host_that_has_built_without_the_compiler_need_not_have_it(scratch):
    install(scratch, HWE, GCC_12)
    scratch.put(f"/var/lib/dkms/nvidia/580.178.04/{HWE}/x86_64/module/nvidia.ko", "")
    assert wanted(a_run(scratch, [HWE], COMPILER)) == {"gcc-12": False}
    scratch.put("/usr/local/bin/x86_64-linux-gnu-gcc-12", "").chmod(0o755)
    assert wanted(a_run(scratch, [HWE], COMPILER)) == {}


def test_a_vendors_installer_is_told_the_running_kernels_compiler(scratch, monkeypatch, tmp_path_factory):
    install(scratch, HWE, GCC_12)
    scratch.put("/proc/sys/kernel/osrelease", HWE)
    scratch.put("/usr/bin/x86_64-linux-gnu-gcc-12", "").chmod(0o755)
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(archives, "_FOLDER", str(cache))
    (cache / "driver.run").write_text(f'echo "$CC" > {cache}/compiler')
    runfile = {"component": "driver", "version": "550", "file": "driver.run", "creates": "/driver", "arguments": []}
    VendorInstaller(a_run(scratch, [HWE]), runfile, "driver").apply()
    assert (cache / "compiler").read_text() == "x86_64-linux-gnu-gcc-12\n"


def test_extra_modules_go_to_the_kernel_that_lacks_a_module(scratch):
    install(scratch, HWE)
    install(scratch, SEVEN, modules=["ib_umad"])
    assert wanted(a_run(scratch, [HWE, SEVEN], EXTRA, UMAD)) == {f"extra-{HWE}": True}
    assert wanted(a_run(scratch, [HWE], EXTRA)) == {f"extra-{HWE}": False}, "nothing loads it, so it may wait"


def test_a_new_kernel_must_have_them_only_if_its_series_does(scratch):
    install(scratch, HWE, modules=["ib_umad"])
    installed = [f"extra-{HWE}"]
    assert wanted(a_run(scratch, [LATER_HWE], EXTRA, UMAD), installed) == {f"extra-{LATER_HWE}": True}
    assert wanted(a_run(scratch, [SEVEN], EXTRA, UMAD), installed) == {f"extra-{SEVEN}": False}


def limit(run, found):
    resource = {
        "component": "driver",
        "stack": "AMD's driver",
        "version": "30.10.1",
        "found": found,
        "module": "amdgpu",
    }
    return KernelLimit(run, {**resource, "unsupported_from": "6.15", "remedy": "Move on."}, "limit")


def test_the_next_kernel_may_be_the_one_that_is_too_new(scratch):
    install(scratch, SEVEN, modules=["amdgpu"])
    assert limit(a_run(scratch, ["6.14.0-37-generic"]), None).plan() == []
    with pytest.raises(FleetError, match=f"30.10.1 supports only kernels before 6.15.* for {SEVEN}. Move on"):
        limit(a_run(scratch, [HWE, SEVEN]), "30.10.1").plan()


def test_what_is_already_built_for_such_a_kernel_is_kept(scratch):
    scratch.put(f"/lib/modules/{SEVEN}/updates/amdgpu.ko", "")
    run = a_run(scratch, [SEVEN])
    assert limit(run, "30.10.1").plan() == [] and "is kept" in run.notes[0]
    with pytest.raises(FleetError, match="supports only"):
        limit(run, "31.30").plan()
