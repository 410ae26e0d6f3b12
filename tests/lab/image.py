"""The one root file system under all nodes: Debian with systemd, sshd, containerd, GRUB, apt, dnf and zypper."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from .cache import cached
from .errors import must

# A node's root is this unprivileged user on the host.
FIRST_ID = 200000
ID_COUNT = 65536

PACKAGES = """systemd systemd-sysv dbus openssh-server python3 sudo procps iproute2 ca-certificates curl gpg
containerd runc grub2-common dnf zypper rpm python3-apt python3-dateutil python3-dbus python3-distro python3-systemd"""

# Debian's dnf plugins conflict with zypper over one program's name, so they are unpacked and not installed.
DNF_PLUGINS = """chroot "$1" sh -ec 'cd /tmp; apt-get download dnf-plugins-core; dpkg-deb -x dnf-plugins-core*.deb x
cp -a x/etc/. /etc; cp -a x/usr/lib/python3/. /usr/lib/python3; rm -r x *.deb
python3 -m compileall -q /usr/lib/python3/dist-packages/dnf-plugins'"""

OPTIONS = [
    "--variant=apt",
    "--mode=root",
    f"--include={','.join(PACKAGES.split())}",
    "--dpkgopt=force-unsafe-io",
    *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "man", "locale")),
    f"--customize-hook={DNF_PLUGINS}",
    "bookworm",
]


@contextlib.contextmanager
def debian_tree(options: list[str]) -> Iterator[Path]:
    """The root folder that mmdebstrap makes with these options, until the block ends."""
    # apt's download user has to reach the folder, and the cache may lie in a private home.
    with tempfile.TemporaryDirectory(prefix="accel-lab-", dir="/var/tmp") as scratch:
        os.chmod(scratch, 0o755)
        root = Path(scratch, "root")
        must("unshare", "--mount", "--propagation=private", "mmdebstrap", *options, root)
        yield root


def base_image(say: Callable[[str], None] = print) -> Path:
    def build(folder: Path) -> None:
        say("Building the nodes' image from Debian's packages. It takes a few minutes, once.")
        with debian_tree(OPTIONS) as root:
            shutil.rmtree(root / "dev")
            (root / "dev").mkdir()
            must("mv", root, folder / "root")
        give_to_node(folder / "root")
        folder.chmod(0o700)

    return cached("image", [OPTIONS, FIRST_ID], build) / "root"


def addition(kind: str, packages: Sequence[str], folders: Sequence[str]) -> Path:
    """An archive, KIND.tar, of the files in these folders that Debian's packages add to the nodes' image."""
    image = base_image()
    options = ["--variant=extract", "--mode=root", f"--include={','.join(packages)}", "bookworm"]

    def build(folder: Path) -> None:
        with debian_tree(options) as root, tarfile.open(folder / f"{kind}.tar", "w") as archive:
            for top in folders:
                for path in sorted([*root.glob(top), *(root / top).rglob("*")]):
                    name = path.relative_to(root)
                    if not os.path.lexists(image / name):
                        archive.add(path, name, recursive=False)

    return cached(kind, [options, folders, image], build) / f"{kind}.tar"


def give_to_node(top: Path) -> None:
    """Move a tree's owners into the nodes' range of ids."""
    paths = [str(top)]
    for folder, folders, files in os.walk(top):
        paths += [os.path.join(folder, name) for name in folders + files]
    for path in paths:
        found = os.lstat(path)
        if found.st_uid < FIRST_ID:
            os.lchown(path, found.st_uid % ID_COUNT + FIRST_ID, found.st_gid % ID_COUNT + FIRST_ID)
            if found.st_mode & (stat.S_ISUID | stat.S_ISGID):
                os.chmod(path, found.st_mode)
