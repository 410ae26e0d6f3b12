"""AMD's repositories: the driver, and the container toolkit.

The toolkit follows ROCm/container-toolkit at v1.1.1 (8db5b5b), v1.2.0 (3ab0394) and v1.3.0 (59f21d9): its Makefile and
build/. The layout follows ROCm/amdgpu-docs 67902e2. The driver's packaging is not published: its dependencies are those
of `apt show amdgpu-dkms` for 6.2.2 in a public report, its scripts are any DKMS package's, and its build numbers are
modelled on those of other reports.
"""

from __future__ import annotations

from ..guest.files import Data, by_version
from ..guest.programs import launcher
from .package import Package, Site

RADEON = "repo.radeon.com"
KEY = f"{RADEON}/rocm/rocm.gpg.key"
# The module's version, the release as package versions spell it, the build, and the last kernel that it compiles for.
DRIVERS = {
    "30.10.1": ("6.14.14", "30100100", "2212064", "6.14"),
    "30.30.4": ("6.16.13", "30300400", "2341068", "6.17"),
}
TOOLKITS = ("1.1.1", "1.2.0", "1.3.0")

NEEDS_DRIVER = """if [ ! -d /sys/module/amdgpu/drivers/ ]; then
  echo 'Error: AMD GPU driver (amdgpu) is not installed or loaded.'; exit 1
fi"""


def _ubuntu_release(system: Data) -> str:
    """Debian 12 takes the packages of Ubuntu 22.04."""
    return system["release"]["VERSION_ID"] if system["release"]["ID"] == "ubuntu" else "22.04"


def _driver(release: str, system: Data) -> list[Package]:
    module, code, build, last_kernel = DRIVERS[release]
    apt = system["manager"] == "apt"
    revision = f"{build}.{_ubuntu_release(system)}" if apt else build
    firmware = Package("amdgpu-dkms-firmware", f"{release}.0.{code}-{revision}")
    needs = ["autoconf", "automake", firmware.exactly]
    if apt:
        needs += ["libc-dev | libc6-dev", "initramfs-tools"]
    modules = {"amdgpu": {"version": module, "license": "GPL and additional rights", "last_kernel": last_kernel}}
    driver = Package("amdgpu-dkms", f"1:{module}.{code}-{revision}", needs, provides=["rock-dkms"])
    return [firmware, driver.with_dkms("amdgpu", f"{module}-{revision}", modules)]


def _toolkit(release: str, system: Data) -> Package:
    apt = system["manager"] == "apt"
    folder = "/usr/local/bin" if apt else "/usr/bin"
    return Package(
        "amd-container-toolkit",
        f"{release}~{_ubuntu_release(system)}" if apt else f"{release}-1.el9",
        ["jq"],
        {f"{folder}/amd-ctk": launcher("amd.ctk"), f"{folder}/amd-container-runtime": launcher("amd.runtime")},
        before_install=NEEDS_DRIVER if by_version(release) >= [1, 2] else "",
        before_change=f"/usr/bin/python3 -IS - <<'END'\n{launcher('amd.clean_up')}END",
    )


def sites(machine: Data) -> list[Site]:
    system, manager = machine["os"], machine["os"]["manager"]
    if manager == "apt":
        layout = system["release"]["VERSION_CODENAME"].replace("bookworm", "jammy")
        drivers, toolkits = "ubuntu", "apt"
    else:
        layout, toolkits = "rpm", "el9/main"
        drivers = "el/9.6/main/x86_64" if manager == "dnf" else "sle/15.7/main/x86_64"
    found = [
        Site(f"{RADEON}/amdgpu/{release}/{drivers}", layout, "amd", _driver(release, system), {KEY: "amd"})
        for release in DRIVERS
    ]
    toolkit = [_toolkit(release, system) for release in TOOLKITS]
    return [*found, Site(f"{RADEON}/amd-container-toolkit/{toolkits}", layout, "amd", toolkit)]
