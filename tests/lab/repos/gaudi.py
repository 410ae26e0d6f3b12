"""Intel's repositories for Gaudi.

The container runtime follows HabanaAI/habana-container-runtime 67e6737: .goreleaser.yaml and packaging/config.toml. The
layout and the keys follow the Dockerfiles of HabanaAI/Setup_and_Install b626de8. The other packages' packaging is not
published: their names and contents follow Intel's installation guide, and their dependencies and scripts are modelled.
"""

from __future__ import annotations

from ..guest.files import Data
from ..guest.programs import launcher
from .package import Package, Site

HABANA = "vault.habana.ai/artifactory"
KEY = f"{HABANA}/api/gpg/key/public"
RELEASES = ("1.22.0-740", "1.23.0-695", "1.24.0-1007")

# The settings and tables of Intel's file, without its explanations.
CONFIG = """disable-require = false
#mount_accelerators = false
#mount_uverbs = false

[network-layer-routes]
# path = "/etc/habanalabs/gaudinet.json"

[habana-container-cli]
environment = []

[habana-container-runtime]
#visible_devices_all_as_default = false
#systemd_cgroup = false
# mode = legacy
"""
RUNTIME_FILES = {
    "/usr/bin/habana-container-runtime": launcher("gaudi.runtime"),
    "/usr/bin/habana-container-hook": "#!/bin/sh\n",
    "/usr/bin/habana-container-cli": "#!/bin/sh\n",
    "/usr/bin/habana-container-runtime-hook": "-> /usr/bin/habana-container-hook",
    "/etc/habana-container-runtime/config.toml": CONFIG,
}


def _release(release: str, manager: str) -> list[Package]:
    version = release if manager == "apt" else f"{release}.el9"
    base = {"version": f"{release.partition('-')[0]}-0a1b2c3"}
    modules = {
        "habanalabs_compat": base,
        "habanalabs": {**base, "depends": ["habanalabs_compat"]},
        "habanalabs_cn": {**base, "depends": ["habanalabs_compat"]},
        "habanalabs_en": {**base, "depends": ["habanalabs_cn"]},
        "habanalabs_ib": {**base, "depends": ["habanalabs_cn", "ib_uverbs"]},
    }
    driver = Package("habanalabs-dkms" if manager == "apt" else "habanalabs", version, ["habanalabs-firmware"])
    plain = ("firmware", "firmware-odm", "rdma-core", "thunk", "graph")
    return [
        driver.with_dkms("habanalabs", release, modules),
        Package("habanalabs-firmware-tools", version, files={"/usr/bin/hl-smi": launcher("gaudi.hl_smi")}),
        # config.toml is not marked as a configuration file, so each upgrade overwrites it.
        Package("habanalabs-container-runtime", version, files=RUNTIME_FILES, keeps_settings=False),
        *(Package(f"habanalabs-{part}", version) for part in plain),
    ]


def sites(machine: Data) -> list[Site]:
    system = machine["os"]
    packages = [package for release in RELEASES for package in _release(release, system["manager"])]
    keys = dict.fromkeys([KEY, f"{HABANA}/gaudi-general/keyPairs/primary/public"], "habana")
    if system["release"]["ID"] == "ubuntu":
        return [Site(f"{HABANA}/debian", system["release"]["VERSION_CODENAME"], "habana", packages, keys)]
    return [Site(f"{HABANA}/rhel/9/9.6", "rpm", "habana", packages, keys)] if system["manager"] == "dnf" else []
