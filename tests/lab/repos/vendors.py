"""The repositories of DOCA, Intel Gaudi and AMD."""

from __future__ import annotations

from ..guest.files import Data
from ..guest.programs import launcher
from .distribution import RDMA_MODULES, rdma_user_space
from .package import Package, Site

DOCA = "linux.mellanox.com/public/repo/doca"
# DOCA's version, and that of the OFED in it.
DOCA_RELEASES = {"3.2.3": "25.10-2.4.1", "3.3.0": "26.01-1.0.0"}
DOCA_SYSTEMS = {
    "ubuntu-22.04": "ubuntu22.04",
    "ubuntu-24.04": "ubuntu24.04",
    "debian-12": "debian12",
    "rocky-9": "rhel9",
}
HABANA = "vault.habana.ai/artifactory"
GAUDI_RELEASES = ["1.22.0-740", "1.23.0-695", "1.24.0-1007"]
RADEON = "repo.radeon.com"
RUNC = '#!/bin/sh\nexec runc "$@"\n'

OPENIBD = """[Unit]
After=systemd-modules-load.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/sbin/openibd start
ExecStartPost=/opt/lab/bin/unit-started openibd
ExecReload=/usr/sbin/openibd restart
"""
OPENIBD_FILES = {"/usr/sbin/openibd": launcher("vendors.openibd"), "/etc/infiniband/openib.conf": "IPOIB_LOAD=yes\n"}


def ofed_modules(ofed: str) -> dict[str, Data]:
    return {key: {**module, "version": ofed, "license": "Dual BSD/GPL"} for key, module in RDMA_MODULES.items()}


def _doca(doca: str, ofed: str, manager: str) -> list[Package]:
    name, version = "mlnx-ofed-kernel" if manager == "apt" else "mlnx-ofa_kernel", ofed.partition("-")[0]
    full = f"{version}.OFED.{ofed.replace('-', '.')}-1"
    tools = Package(f"{name}-utils" if manager == "apt" else name, full, files=OPENIBD_FILES)
    info = {"/usr/bin/ofed_info": f"#!/bin/sh\necho 'OFED-internal-{ofed}:'\n"}
    parts = [
        tools.with_service("openibd", OPENIBD, enabled=True),
        Package(f"{name}-dkms", full, [tools.exactly]).with_dkms(name, version, ofed_modules(ofed)),
        Package("ofed-scripts", full, files=info),
        *rdma_user_space(manager, f"{version.replace('.', '')}.0.11-1"),
    ]
    needs = [part.exactly for part in parts]
    profiles = ("doca-ofed", "doca-roce", "doca-networking", "doca-all")
    return [*parts, *(Package(profile, f"{doca}-019000", needs) for profile in profiles)]


def doca_sites(machine: Data) -> list[Site]:
    system, found = machine["os"], []
    arch = "arm64-sbsa" if machine["arch"] == "aarch64" else "x86_64"
    for doca, ofed in DOCA_RELEASES.items() if system["name"] in DOCA_SYSTEMS else ():
        path = f"{DOCA}/{doca}/{DOCA_SYSTEMS[system['name']]}/{arch}"
        # The key was rotated: the old file no longer verifies these repositories.
        keys = {
            f"{DOCA}/GPG-KEY-Mellanox.pub": "doca-old",
            f"{DOCA}/public_keys/nvidia-doca-debian-gpg-public-key.gpg": "doca",
            f"{DOCA}/public_keys/nvidia-doca-rpm-gpg-public-key.asc": "doca",
            f"{path}/doca_keyring.gpg": "doca",
        }
        layout = "flat" if system["manager"] == "apt" else "rpm"
        found.append(Site(path, layout, "doca", _doca(doca, ofed, system["manager"]), keys))
    return found


def _gaudi(release: str, manager: str) -> list[Package]:
    full, base = release + ".el9" * (manager != "apt"), {"version": f"{release.partition('-')[0]}-0a1b2c3"}
    modules = {
        "habanalabs_compat": base,
        "habanalabs": {**base, "depends": ["habanalabs_compat"]},
        "habanalabs_cn": {**base, "depends": ["habanalabs_compat"]},
        "habanalabs_en": {**base, "depends": ["habanalabs_cn"]},
        "habanalabs_ib": {**base, "depends": ["habanalabs_cn", "ib_uverbs"]},
    }
    runtime = {
        "/usr/bin/habana-container-runtime": RUNC,
        "/etc/habana-container-runtime/config.toml": "#mount_accelerators = false\n\n[habana-container-runtime]\n",
    }
    driver = Package("habanalabs-dkms" if manager == "apt" else "habanalabs", full, ["habanalabs-firmware"])
    return [
        driver.with_dkms("habanalabs", release, modules),
        Package("habanalabs-firmware-tools", full, files={"/usr/bin/hl-smi": launcher("vendors.hl_smi")}),
        Package("habanalabs-container-runtime", full, files=runtime),
        *(Package(f"habanalabs-{part}", full) for part in ("firmware", "firmware-odm", "rdma-core", "thunk", "graph")),
    ]


def gaudi_sites(machine: Data) -> list[Site]:
    system = machine["os"]
    packages = [package for release in GAUDI_RELEASES for package in _gaudi(release, system["manager"])]
    keys = dict.fromkeys([f"{HABANA}/api/gpg/key/public", f"{HABANA}/gaudi-general/keyPairs/primary/public"], "habana")
    if system["release"]["ID"] == "ubuntu":
        return [Site(f"{HABANA}/debian", system["release"]["VERSION_CODENAME"], "habana", packages, keys)]
    return [Site(f"{HABANA}/rhel/9/9.6", "rpm", "habana", packages, keys)] if system["manager"] == "dnf" else []


def amd_sites(machine: Data) -> list[Site]:
    system, top, keys = machine["os"], f"{RADEON}/amdgpu/30.10.1", {f"{RADEON}/rocm/rocm.gpg.key": "amd"}
    modules = {"amdgpu": {"version": "6.14.14", "license": "GPL and additional rights"}}
    driver = [Package("amdgpu-dkms", "1:6.14.14.30100100-2212064").with_dkms("amdgpu", "6.14.14-2212064", modules)]
    files = {"/usr/bin/amd-ctk": launcher("vendors.amd_ctk"), "/usr/bin/amd-container-runtime": RUNC}
    toolkit = [Package("amd-container-toolkit", "1.2.0-1", files=files)]
    if system["manager"] == "apt":
        suite = system["release"]["VERSION_CODENAME"].replace("bookworm", "jammy")
        return [
            Site(f"{top}/ubuntu", suite, "amd", driver, keys),
            Site(f"{RADEON}/amd-container-toolkit/apt", suite, "amd", toolkit),
        ]
    place = "el/9.6" if system["manager"] == "dnf" else "sle/15.7"
    return [
        Site(f"{top}/{place}/main/x86_64", "rpm", "amd", driver, keys),
        Site(f"{RADEON}/amd-container-toolkit/el9/main", "rpm", "amd", toolkit),
    ]
