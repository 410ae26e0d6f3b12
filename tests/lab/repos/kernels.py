"""The distributions' kernel packages, their metapackages and the compilers that built them.

Ubuntu's follow debian.master/control.d of NVIDIA/NV-Kernels: flavour-control.stub at 730c761, by which headers bring
no compiler, and generic.inclusion-list at ba3b4e3, which says what is left for linux-modules-extra. The list of
delphix/linux-kernel-aws 1168dd2 agrees on those modules; no list of a 6.17 kernel was read. Amazon's names are those in
awslabs/amazon-eks-ami 81fec2e8, install-nvidia-driver.sh.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..guest.files import Data
from .package import Package, module_files

RDMA_MODULES: dict[str, Data] = {
    "mlx5_core": {"requests": ["mlx5_ib"]},
    "mlx5_ib": {"depends": ["mlx5_core", "ib_uverbs", "ib_core"]},
    "ib_core": {},
    "ib_uverbs": {"depends": ["ib_core"]},
    "ib_umad": {"depends": ["ib_core"]},
    "rdma_ucm": {"depends": ["ib_core", "ib_uverbs"]},
}
PLAIN_MODULES = ("nouveau", "amdgpu", "tcp_bbr", "sch_fq", "overlay", "br_netfilter")
OTHER_NIC_MODULES: dict[str, Data] = {
    "efa": {"depends": ["ib_uverbs"]},
    "ib_ipoib": {},
    "bnxt_en": {"requests": ["bnxt_re"]},
    "bnxt_re": {"depends": ["bnxt_en", "ib_uverbs", "ib_core"]},
}
IN_TREE = {**RDMA_MODULES, **OTHER_NIC_MODULES, **{name: {} for name in PLAIN_MODULES}}
UBUNTU_EXTRA = ("mlx5_ib", "ib_uverbs", "ib_umad", "rdma_ucm", "efa", "nouveau", "amdgpu")


def module_tree(kernel: str, names: Iterable[str] = IN_TREE) -> dict[str, str]:
    return module_files(f"/lib/modules/{kernel}/kernel", {name: {**IN_TREE[name], "license": "GPL"} for name in names})


def _build(kernel: str) -> str:
    """DKMS's hook, which both the image and the headers run."""
    return f"if command -v dkms >/dev/null && [ -e /lib/modules/{kernel}/build ]; then dkms autoinstall -k {kernel}; fi"


def _added(kernel: str) -> str:
    return f"{_build(kernel)}\n/opt/lab/bin/kernel-install add {kernel}"


def _removed(kernel: str) -> str:
    return f"rm -f /boot/vmlinuz-{kernel}; /opt/lab/bin/kernel-install remove {kernel}"


def _header_files(kernel: str, config: str) -> dict[str, str]:
    folder = f"/usr/src/linux-headers-{kernel}"
    return {f"{folder}/Makefile": "", f"{folder}/.config": config, f"/lib/modules/{kernel}/build": f"-> {folder}"}


def _debs(system: Data, suffix: str, kernel: str) -> tuple[list[Package], list[Package]]:
    """One kernel with its metapackages: what a machine that runs it has, and the rest."""
    series, ubuntu = system["series"][suffix], system["release"]["ID"] == "ubuntu"
    version, config = series["kernels"][kernel], f'CONFIG_CC_VERSION_TEXT="{series["compiler"]}"\n'
    core = [name for name in IN_TREE if not ubuntu or name not in UBUNTU_EXTRA]
    image_files = {f"/boot/vmlinuz-{kernel}": f"Linux {kernel}\n"}
    module_set = {f"/boot/config-{kernel}": config, **module_tree(kernel, core)}
    present, rest = [], []
    if ubuntu:
        present.append(Package(f"linux-modules-{kernel}", version, files=module_set))
    else:
        image_files.update(module_set)
    needs = [package.name for package in present]
    scripts = {"after_install": _added(kernel), "before_removal": _removed(kernel)}
    present.append(Package(f"linux-image-{kernel}", version, needs, image_files, **scripts))
    if ubuntu:
        files = module_tree(kernel, UBUNTU_EXTRA)
        extra = Package(f"linux-modules-extra-{kernel}", version, [f"linux-modules-{kernel}"], files)
        (rest if series.get("slim") else present).append(extra)
    image = Package(f"linux-image-{suffix}", version, [package.name for package in present])
    headers = Package(f"linux-headers-{suffix}", version, [f"linux-headers-{kernel}"])
    files = _header_files(kernel, config)
    rest += [Package(f"linux-headers-{kernel}", version, files=files, after_install=_build(kernel)), headers]
    if ubuntu:
        rest.append(Package(f"linux-{suffix}", version, [image.exactly, headers.exactly]))
    return [*present, image], rest


def _rpms(system: Data, kernel: str) -> tuple[list[Package], list[Package]]:
    """One kernel: what a machine that runs it has, and the rest. Any gcc of the system builds for it."""
    version, vendor = system["kernels"][kernel], system["release"]["ID"]
    image_name, headers_name, many = {
        "rocky": ("kernel-core", "kernel-devel", "installonlypkg(kernel)"),
        "amzn": ("kernel", "kernel-devel", "installonlypkg(kernel)"),
        "sles": ("kernel-default", "kernel-default-devel", "multiversion(kernel)"),
    }[vendor]
    image = Package(
        image_name,
        version,
        files={f"/boot/vmlinuz-{kernel}": f"Linux {kernel}\n", **module_tree(kernel)},
        provides=[many, f"kernel-uname-r = {kernel}"] if system["manager"] == "dnf" else [many],
        after_install=_added(kernel),
        before_change=_removed(kernel),
    )
    headers = Package(
        headers_name,
        version,
        files=_header_files(kernel, ""),
        provides=[many, f"kernel-devel-uname-r = {kernel}"] if system["manager"] == "dnf" else [many],
        after_install=_build(kernel),
    )
    if vendor == "sles":
        return [image], [headers]
    rest = [headers, Package("kernel-headers", version)]
    if vendor == "amzn":
        names = ["kernel-modules-extra"]
        rest.append(Package("kernel-modules-extra-common", version))
    else:
        names = ["kernel", "kernel-modules", "kernel-modules-extra"]
        rest.append(Package("kernel-devel-matched", version, [image.exactly, headers.exactly]))
    return [image], rest + [Package(name, version, [image.exactly], provides=[many]) for name in names]


def _by_kernel(system: Data) -> dict[str, tuple[list[Package], list[Package]]]:
    if system["manager"] != "apt":
        return {kernel: _rpms(system, kernel) for kernel in system["kernels"]}
    pairs = [(suffix, kernel) for suffix, series in system["series"].items() for kernel in series["kernels"]]
    return {kernel: _debs(system, suffix, kernel) for suffix, kernel in pairs}


def preinstalled(system: Data) -> list[Package]:
    """The first kernel. On apt its metapackage comes with it, so that an upgrade brings the next."""
    return _by_kernel(system)[next(iter(system["kernels"]))][0]


def offered(system: Data) -> list[Package]:
    return [package for present, rest in _by_kernel(system).values() for package in present + rest]


def toolchain(system: Data) -> list[Package]:
    """make and gcc. On apt, gcc is only the release's default among its versions, each a package of its own."""
    make = Package("make", "1.0-1", files={"/usr/bin/make": "#!/bin/sh\n"})
    if system["manager"] != "apt":
        return [make, Package("gcc", "1.0-1", files={"/usr/bin/gcc": "#!/bin/sh\n"})]
    default = f"gcc-{system['gcc']}"
    found = [make, Package("gcc", "1.0-1", [default], {"/usr/bin/gcc": f"-> {default}"})]
    compilers = " ".join([default, *(series["compiler"] for series in system["series"].values())])
    for major in sorted(set(re.findall(r"gcc-(\d+)", compilers))):
        files = {
            f"/usr/bin/x86_64-linux-gnu-gcc-{major}": f"#!/bin/sh\necho {major}\n",
            f"/usr/bin/gcc-{major}": f"-> x86_64-linux-gnu-gcc-{major}",
        }
        found.append(Package(f"gcc-{major}", f"{major}.0-1", files=files))
    return found
