"""The vendors' own ways to add their repositories to apt, for a site that follows their guides.

cuda-keyring has the files that `dpkg -L cuda-keyring` lists in a public report; its packaging is not published. The
other entries follow the guides of NVIDIA's container toolkit and DOCA, ROCm/amdgpu-docs 67902e2,
ROCm/container-toolkit 192fe8e and the Dockerfiles of HabanaAI/Setup_and_Install b626de8.
"""

from __future__ import annotations

from .package import Package
from .signing import key

PIN = "Package: *\nPin: release l=NVIDIA CUDA\nPin-Priority: 600\n"
# The files of the entry and of its key, by a part of the repository's address.
GUIDES = {
    "/libnvidia-container/": (
        "nvidia-container-toolkit.list",
        "/usr/share/keyrings/nvidia-container-toolkit-keyring.gpg",
    ),
    "/repo/doca/": ("doca.list", "/etc/apt/trusted.gpg.d/GPG-KEY-Mellanox.pub"),
    "/amdgpu/": ("amdgpu.list", "/etc/apt/keyrings/rocm.gpg"),
    "/amd-container-toolkit/": ("amd-container-toolkit.list", "/etc/apt/keyrings/rocm.gpg"),
    "/artifactory/debian": ("habana.list", "/usr/share/keyrings/habana-artifactory.gpg"),
}


def cuda_keyring(url: str) -> Package:
    """`url` is the repository's, which ends in the system and the processor."""
    *_, system, arch = url.rstrip("/").split("/")
    keyring = "/usr/share/keyrings/cuda-archive-keyring.gpg"
    files = {
        keyring: (key("cuda") / "public.gpg").read_bytes().decode(errors="surrogateescape"),
        f"/etc/apt/sources.list.d/cuda-{system}-{arch}.list": f"deb [signed-by={keyring}] {url} /\n",
        "/etc/apt/preferences.d/cuda-repository-pin-600": PIN,
    }
    return Package("cuda-keyring", "1.1-1", files=files)


def guide_entry(url: str, suite: str) -> tuple[str, str]:
    """The file of a repository's entry, and its text."""
    name, keyring = next(files for part, files in GUIDES.items() if part in url)
    return f"/etc/apt/sources.list.d/{name}", f"deb [signed-by={keyring}] {url} {suite}\n"
