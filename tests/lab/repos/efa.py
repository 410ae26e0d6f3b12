"""Amazon's installer for the Elastic Fabric Adapter, with its signature.

The checks, options and record of efa_installer.sh follow a public copy of a release of 2022; today's is not published.
The module's files follow kernel/linux/efa of amzn/amzn-drivers 64788ef, and the signature
templates/al2023/provisioners/install-efa.sh of awslabs/amazon-eks-ami 81fec2e8. The real one installs its files as
packages, and this one unpacks them. Which module each release carries is modelled.
"""

from __future__ import annotations

from .deb import tarball
from .installers import NEEDS_HEADERS, unpack
from .package import Site, dkms_source

EFA = "efa-installer.amazonaws.com"
# The kernel module's version in each release, and the last kernel that it compiles for.
RELEASES = {"1.47.0": ("3.0.0", "6.17"), "1.48.0": ("3.0.1", "6.17"), "1.51.0": ("3.1.0", "7.0")}

CHECKS = """#!/bin/sh
set -e
[ -e common.sh ] || { echo 'Please cd into the installer directory.' >&2; exit 1; }
for option; do
  case $option in
    -y|--yes) unattended=1 ;;
    -m|--minimal) minimal=1 ;;
    *) echo 'usage: efa_installer.sh [options]'; exit 1 ;;
  esac
done
. /etc/os-release
[ "$NAME" != SLES ] ||
  { echo 'SUSE Linux Enterprise Server does not load out of tree kernel modules by default.' >&2; exit 1; }
[ -n "$unattended" ] || { echo 'Do you wish to continue?' >&2; exit 1; }
"""
DEPENDENCIES = """if command -v dnf >/dev/null; then dnf install -y pciutils dkms cmake
else apt-get install -y dkms
fi || { echo 'Error: failed to install third-party dependencies, exiting' >&2; exit 1; }
"""
LOAD = """[ "$ID" != ubuntu ] || [ -n "$(find "/lib/modules/$(uname -r)/" -name ib_uverbs.ko)" ] ||
  { echo 'Your Ubuntu AMI launches with a kernel which does not include the ib_uverbs kernel module'; exit 1; }
modprobe ib_uverbs
[ ! -d /sys/module/efa ] || rmmod efa || echo 'Reboot is needed!' >&2
modprobe efa
"""
USER_SPACE = {
    "/opt/amazon/efa/bin/fi_info": "#!/bin/sh\nls /sys/class/infiniband\n",
    "/opt/amazon/efa/lib/libfabric.so.1": "",
    "/opt/amazon/ofi-nccl/lib/libnccl-net.so": "",
}


def _installer(release: str) -> bytes:
    version, last_kernel = RELEASES[release]
    module = {"version": f"{version}g", "depends": ["ib_uverbs"], "last_kernel": last_kernel}
    driver = {
        **dkms_source("efa", version, {"efa": module}),
        "/etc/modules-load.d/efa.conf": "ib_core\nib_uverbs\nefa\n",
        "/etc/modprobe.d/efa.conf": "softdep efa pre: ib_uverbs\n",
        "/opt/amazon/efa_installed_packages": f"# EFA installer version: {release}\n",
    }
    script = (
        f"{CHECKS}{NEEDS_HEADERS}{DEPENDENCIES}{unpack(driver)}/opt/lab/bin/dkms-register efa {version}\n"
        f'if [ -z "$minimal" ]; then\n{unpack(USER_SPACE)}fi\n{LOAD}'
    )
    return tarball({"/efa_installer.sh": script, "/common.sh": ""}, prefix="aws-efa-installer")


def site() -> Site:
    files = {f"aws-efa-installer-{release}.tar.gz": _installer(release) for release in RELEASES}
    files["aws-efa-installer-latest.tar.gz"] = list(files.values())[-1]
    return Site(EFA, "files", "efa", keys={f"{EFA}/aws-efa-installer.key": "efa"}, files=files, signed=list(files))
