"""Debian's builds of programs, unpacked into the cache, so that no service gets installed."""

import shutil

import pytest

from tests.lab.cache import cached
from tests.lab.errors import must


def debian_program(suite, package, program):
    """One program of any Debian release, fetched from this machine's mirror with an index of its own."""
    if not shutil.which("apt-get"):
        pytest.skip("needs apt, to fetch Debian's builds")
    origins = must("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not origins:
        pytest.skip("needs a Debian mirror in apt's index: run apt-get update on Debian")

    def fetch(folder):
        (folder / "lists/partial").mkdir(parents=True)
        keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
        (folder / "sources.list").write_text(f"deb [signed-by={keyring}] {origins[0]} {suite} main\n")
        places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": "."}
        apt = ["apt-get", *(f"-oDir::{name}={folder / place}" for name, place in places.items())]
        must(*apt, "-oAcquire::Languages=none", "update")
        must(*apt, "download", f"{package}/{suite}", cwd=folder)
        must("dpkg-deb", "-x", next(folder.glob("*.deb")), folder / "root")
        shutil.rmtree(folder / "lists")

    return next(cached("program", [suite, package], fetch).glob(f"root/usr/*bin/{program}"))
