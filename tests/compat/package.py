"""The collection as a user gets it: built from this checkout, and installed somewhere else."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.lab import PROJECT
from tests.lab.errors import must
from tests.lab.lab import Run

TOOLS = Path(sys.executable).parent


def outside(**settings: str | Path) -> dict[str, str]:
    """An environment that knows nothing of the checkout."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("ANSIBLE_", "PYTHONPATH", "PWD"))}
    return {**kept, "ANSIBLE_NOCOLOR": "1", **{key: str(value) for key, value in settings.items()}}


def run(command: list[str | Path], folder: Path, environment: dict[str, str]) -> Run:
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, cwd=folder, env=environment, text=True, **streams)
    return Run(done.returncode, done.stdout)


def tarball(folder: Path) -> str:
    must(TOOLS / "ansible-galaxy", "collection", "build", "--output-path", folder, PROJECT, cwd=folder, env=outside())
    (built,) = folder.glob("accel-fleet-*.tar.gz")
    return str(built)


def copy_of_checkout(folder: Path) -> Path:
    """The files that a clone would have, as they are now, committed or not."""
    for name in must("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=PROJECT).split("\0"):
        if name and os.path.lexists(PROJECT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, folder / name, follow_symlinks=False)
    return folder


def git_url(folder: Path) -> str:
    repository = copy_of_checkout(folder / "repository")
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (("init",), ("add", "--all"), (*author, "commit", "--message=Test")):
        must("git", *command, cwd=repository)
    return f"git+{repository.as_uri()}"


def install(source: str, folder: Path, tools: Path = TOOLS) -> Path:
    """Install into `folder`/collections, and return the collection's own folder.

    Dependencies are resolved, against the kubernetes.core that the Python of `tools` has.
    """
    collections = folder / "collections"
    command = ("collection", "install", "--offline", source)
    must(tools / "ansible-galaxy", *command, cwd=folder, env=outside(ANSIBLE_COLLECTIONS_PATH=collections))
    return collections / "ansible_collections/accel/fleet"
