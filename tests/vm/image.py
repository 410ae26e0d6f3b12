"""The virtual machine's disk: Debian 12 with its real kernel and GRUB, and no driver, headers or DKMS."""

import os
import tempfile
from pathlib import Path

from tests.lab.cache import cached
from tests.lab.errors import must

GPU_PORT = "0000:00:10.0"
GPU = "0000:01:00.0"
OWN_ARGUMENTS = ["console=ttyS0", "net.ifnames=0", "mitigations=off"]

# Debian's driver 535 does not compile for 6.1.0-59, whose pci_resize_resource takes another argument.
# The compiler is here only because unpacking it under emulation takes long and proves nothing.
PACKAGES = """systemd systemd-sysv udev dbus kmod openssh-server python3 procps iproute2 ca-certificates gpg pciutils
linux-image-6.1.0-50-amd64 initramfs-tools zstd grub2-common e2fsprogs gcc make patch dpkg-dev
ibverbs-providers ibverbs-utils perftest"""

# Emulated, all five modules take hours to build, so DKMS builds the main one. An override can't drop the others'
# entries, and points them at that one.
ONE_MODULE = 'MAKE[0]="env make -j$(nproc) modules NV_KERNEL_MODULES=nvidia KERNEL_UNAME=$kernelver"\n' + "".join(
    f"BUILT_MODULE_NAME[{n}]=nvidia\nDEST_MODULE_NAME[{n}]=nvidia-current-open\n" for n in range(1, 5)
)

FILES = {
    "etc/hostname": "vm-1\n",
    "etc/hosts": "127.0.0.1 localhost vm-1\n",
    "etc/fstab": "/dev/vda / ext4 noatime 0 0\n",
    "etc/default/grub": 'GRUB_DEFAULT=0\nGRUB_TIMEOUT=0\nGRUB_TERMINAL=console\nGRUB_CMDLINE_LINUX_DEFAULT="quiet"\n',
    # As on cloud images, a drop-in overwrites the main file's arguments.
    "etc/default/grub.d/50-provider.cfg": f'GRUB_CMDLINE_LINUX_DEFAULT="{" ".join(OWN_ARGUMENTS)}"\n',
    # The first boot only: the machine then writes its own with update-grub.
    "boot/grub/grub.cfg": f"linux /vmlinuz root=/dev/vda {' '.join(OWN_ARGUMENTS)}\ninitrd /initrd.img\nboot\n",
    "etc/initramfs-tools/conf.d/small": "MODULES=list\nCOMPRESSLEVEL=1\nRESUME=none\nFSTYPE=ext4\n",
    "etc/systemd/network/eth0.network": "[Match]\nName=eth0\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\n",
    "etc/systemd/system.conf.d/slow.conf": "[Manager]\nDefaultTimeoutStartSec=900\nDefaultDeviceTimeoutSec=900\n",
    "etc/dkms/nvidia-current-open.conf": ONE_MODULE,
    "etc/ssh/sshd_config.d/vm.conf": "AuthorizedKeysFile /run/vm-key\nLoginGraceTime 600\nUsePAM no\n",
    # sysfs gives an emulated test device the ids of an H100 PCIe. The kernel knows better, so no driver binds to it.
    "usr/local/sbin/vm-hardware": f"""#!/bin/sh -e
modprobe qemu_fw_cfg
cat /sys/firmware/qemu_fw_cfg/by_name/opt/accel/key/raw > /run/vm-key
for pair in vendor=0x10de device=0x2331 class=0x030200; do
    echo "${{pair#*=}}" > "/run/gpu-${{pair%=*}}"
    mount --bind "/run/gpu-${{pair%=*}}" "/sys/bus/pci/devices/{GPU}/${{pair%=*}}"
done
modprobe rdma_rxe
rdma link add rxe0 type rxe netdev eth0
""",
    "etc/systemd/system/vm-hardware.service": """[Unit]
After=systemd-networkd-wait-online.service
Wants=systemd-networkd-wait-online.service
Before=ssh.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -e /usr/local/sbin/vm-hardware
[Install]
WantedBy=multi-user.target
""",
}

FINISH = """chroot "$1" sh -ec 'printf "virtio_pci\\nvirtio_blk\\next4\\n" >> /etc/initramfs-tools/modules
update-initramfs -u; systemctl enable systemd-networkd vm-hardware
systemctl mask apt-daily.timer apt-daily-upgrade.timer e2scrub_reap.service \
serial-getty@ttyS0.service getty@tty1.service'"""

OPTIONS = [
    "--variant=apt",
    "--mode=root",
    "--components=main,contrib,non-free,non-free-firmware",
    f"--include={','.join(PACKAGES.split())}",
    "--dpkgopt=force-unsafe-io",
    '--aptopt=Acquire::Languages "none"',
    *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "man", "locale")),
    f"--customize-hook={FINISH}",
]
GRUB_MODULES = ["biosdisk", "ext2", "normal", "linux", "test", "echo", "gzio", "search", "loadenv", "part_msdos"]


def disk_image() -> Path:
    """A folder with `disk.raw`, and `grub.img`, which reads the disk's own grub.cfg."""
    return cached("vm-image", [OPTIONS, FILES, GRUB_MODULES], _build)


def _build(folder: Path) -> None:
    # apt's download user has to reach the folder, and the cache may lie in a private home.
    with tempfile.TemporaryDirectory(prefix="accel-vm-", dir="/var/tmp") as scratch:
        os.chmod(scratch, 0o755)
        files, root = Path(scratch, "files"), Path(scratch, "root")
        for path, text in FILES.items():
            (files / path).parent.mkdir(parents=True, exist_ok=True)
            (files / path).write_text(text)
        copy = f'--essential-hook=cp -r {files}/. "$1"'
        must("unshare", "--mount", "--propagation=private", "mmdebstrap", copy, *OPTIONS, "bookworm", root)
        (root / "etc/resolv.conf").write_text("nameserver 10.0.2.3\n")
        must("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk.raw", "8G")
    must("grub-mkimage", "-O", "i386-pc", "-p", "(hd0)/boot/grub", "-o", folder / "grub.img", *GRUB_MODULES)
