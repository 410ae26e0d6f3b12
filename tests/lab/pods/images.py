"""The container images that the lab's registry serves.

`localhost/lab:1` is BusyBox. The validation images are Debian's bash, sshd and Open MPI around stand-ins for the
programs that need a GPU. Under any other name there is a container that idles, whatever its arguments.
"""

from __future__ import annotations

import hashlib
import io
import json
import os
import tarfile
from collections.abc import Callable
from pathlib import Path

from ..cache import cached
from ..errors import must
from ..guest.files import Data, load, put, save
from ..guest.programs import gpu_program
from ..image import debian_tree

HERE = Path(__file__).parent
PACKAGES = """busybox-static bash dash coreutils grep libc-bin openssh-server openssh-client openmpi-bin
python3-minimal python3-mpi4py"""
OPTIONS = ["--variant=extract", "--mode=root", f"--include={','.join(PACKAGES.split())}", "bookworm"]
# Half of what the packages bring, and nothing that the programs use. Each node unpacks the rest.
LEFT_OUT = (
    *("./dev/", "./var/", "./usr/bin/perl"),
    *(f"./usr/share/{name}" for name in ("doc/", "man/", "locale/", "info/", "perl", "X11", "lintian")),
    *(f"./usr/lib/x86_64-linux-gnu/{name}" for name in ("perl", "libperl", "gconv", "libicu", "libxml2", "hwloc/")),
)
PERMIT_ALL = "".join(f"{stage} required pam_permit.so\n" for stage in ("auth", "account", "session"))
PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
OCI = "application/vnd.oci.image"

IDLE = "#!/bin/sh\ntrap 'exit 0' TERM INT\nsleep 2147483647 &\nwait\n"
# An operand's init container. The stand-in operator's verdict is `run`, `wait WHY` or `fail WHY`.
AWAIT_VERDICT = """#!/bin/sh
trap 'exit 1' TERM
while :; do
  read -r verdict why 2>/dev/null <"/.lab/verdicts/$POD_UID"
  [ "$why" = "$said" ] || echo "$why"
  said=$why
  case $verdict in run) exit 0 ;; fail) exit 1 ;; esac
  sleep 0.5
done
"""
# By a word of the image's name: the programs that need a GPU, where the vendor's image has them.
VALIDATION = {
    "cuda-sample": {"cuda-samples/vectorAdd": "vector_add"},
    "coreweave/nccl-tests": {
        "opt/nccl_tests/build/all_reduce_perf": "nccl_all_reduce",
        "usr/bin/ib_write_bw": "ib_write_bw",
    },
    "cloud-native/dcgm": {"usr/bin/dcgmi": "dcgmi"},
    "hpc-cloud/nccl-tests": {"opt/nccl-tests/build/all_reduce_perf": "nccl_all_reduce"},
    "example.com/pytorch": {"usr/bin/torchrun": "torchrun"},
    "roce-workload": {"root/rccl-tests/build/all_reduce_perf": "rccl_all_reduce"},
}
# What the packages' install scripts would have made.
CONFIGURED = {
    "etc/passwd": "root:x:0:0::/root:/bin/bash\nsshd:x:100:65534::/run/sshd:/bin/false\n",
    "etc/group": "root:x:0:\nnogroup:x:65534:\n",
    "etc/nsswitch.conf": "hosts: files dns\n",
    "etc/ssh/sshd_config": "-> /usr/share/openssh/sshd_config",
    "etc/pam.d/sshd": PERMIT_ALL,
    "etc/pam.d/other": PERMIT_ALL,
    "bin/gzip": "-> busybox",
    "usr/bin/mpirun": "-> orterun",
    # Many ranks share two cores, and would else spin.
    "root/.openmpi/mca-params.conf": "mpi_yield_when_idle = 1\n",
}


def _layer(file: Path, entries: dict[str, str | bytes]) -> None:
    """A text that starts with `-> ` is a link."""
    with tarfile.open(file, "w") as archive:
        for name, mode in (("tmp", 0o1777), ("root", 0o700)):
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, mode
            archive.addfile(folder)
        for name, content in entries.items():
            entry, data = tarfile.TarInfo(name), content.encode() if isinstance(content, str) else content
            if data.startswith(b"-> "):
                entry.type, entry.linkname = tarfile.SYMTYPE, data[3:].decode()
            else:
                entry.size, entry.mode = len(data), 0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644
            archive.addfile(entry, io.BytesIO(data))


def _described(file: Path, kind: str) -> Data:
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{digest}", "size": file.stat().st_size}


def _debian(say: Callable[[str], None]) -> Path:
    def wanted(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if entry.name.startswith(LEFT_OUT) else entry

    def build(folder: Path) -> None:
        say("Building the pods' images from Debian's packages, once.")
        with debian_tree(OPTIONS) as root:
            put(folder / "busybox", (root / "bin/busybox").read_bytes(), 0o755)
            with tarfile.open(folder / "layer.tar", "w") as archive:
                archive.add(root, ".", filter=wanted)
        save(folder / "layer.json", _described(folder / "layer.tar", "layer.v1.tar"))

    return cached("pod-packages", [OPTIONS, LEFT_OUT], build)


def _programs(debian: Path) -> dict[str, dict[str, str | bytes]]:
    """The files of each image's top layer."""
    applets = must(debian / "busybox", "--list").split()
    small: dict[str, str | bytes] = {f"bin/{name}": "-> busybox" for name in applets}
    small |= {"bin/busybox": (debian / "busybox").read_bytes(), "bin/idle": IDLE, "bin/await-verdict": AWAIT_VERDICT}
    sources = [HERE / "gpu_programs.py", HERE.parent / "cluster/workloads/figures.py"]
    shared = {**CONFIGURED, **{f"opt/lab/{file.name}": file.read_text() for file in sources}}
    validation = {
        word: {**shared, **{path: gpu_program(function) for path, function in programs.items()}}
        for word, programs in VALIDATION.items()
    }
    return {"lab": small, "idle": {**small, "bin/nfd-worker": IDLE, "bin/nvidia-device-plugin": IDLE}, **validation}


def build_images(say: Callable[[str], None] = print) -> Path:
    """A folder with `blobs`, by digest, and `index.json`, which has the manifest of each image."""
    debian = _debian(say)
    programs = _programs(debian)
    starts = {"lab": {"Cmd": ["/bin/idle"]}, "idle": {"Entrypoint": ["/bin/idle"]}}

    def build(folder: Path) -> None:
        def store(kind: str) -> Data:
            blob = _described(folder / "blob", kind)
            (folder / "blob").rename(folder / "blobs" / blob["digest"])
            return blob

        (folder / "blobs").mkdir()
        base, index = load(debian / "layer.json"), {}
        os.link(debian / "layer.tar", folder / "blobs" / base["digest"])
        for name, files in programs.items():
            _layer(folder / "blob", files)
            layers = [base, store("layer.v1.tar")] if name in VALIDATION else [store("layer.v1.tar")]
            root = {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]}
            # The vendors' CUDA images ask for every GPU, which a pod must not get for that.
            environment = [PATH, "NVIDIA_VISIBLE_DEVICES=all"] if name in VALIDATION else [PATH]
            settings = {"Env": environment, **starts.get(name, {})}
            config = {"architecture": "amd64", "os": "linux", "config": settings, "rootfs": root}
            put(folder / "blob", json.dumps(config))
            manifest = {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", "config": store("config.v1+json")}
            put(folder / "blob", json.dumps({**manifest, "layers": layers}))
            index[name] = store("manifest.v1+json")
        save(folder / "index.json", index)

    contents = {name: {path: hashlib.sha256(repr(data).encode()).hexdigest() for path, data in files.items()}
                for name, files in programs.items()}  # fmt: skip
    return cached("pod-images", [debian.name, contents, Path(__file__).read_text()], build)


def image_for(name: str) -> str:
    """Which of the images goes by this name."""
    return "lab" if name == "localhost/lab" else next((word for word in VALIDATION if word in name), "idle")
