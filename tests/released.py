"""The last release, taken from the clone's history, so that tests can set a fleet up with it and take it over."""

import io
import subprocess
import tarfile

import pytest

from tests.lab import PROJECT

COMMIT = "e3160db"


class Release:
    def __init__(self, folder):
        archive = subprocess.run(["git", "archive", COMMIT], cwd=PROJECT, capture_output=True, check=False)
        if archive.returncode:
            pytest.skip(f"This copy's history lacks the release {COMMIT}. Fetch it, as with `git fetch --unshallow`.")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        self.folder = folder

    def playbook(self, lab, name, *arguments):
        return lab.playbook(self.folder / name, *arguments, env={"ANSIBLE_CONFIG": str(self.folder / "ansible.cfg")})
