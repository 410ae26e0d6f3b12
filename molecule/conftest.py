"""Fixtures for the tests of every scenario."""

import os
import shlex

import pytest
import testinfra

from tests.failures import pytest_runtest_logreport  # noqa: F401
from tests.lab import Lab
from tests.lab.guest.files import load
from tests.lab.inventory import ssh_options


@pytest.fixture(scope="session")
def lab():
    """The scenario's lab. LAB=<name> points the tests at another, to run them without molecule."""
    lab = Lab(os.environ.get("LAB") or f"molecule-{os.environ.get('MOLECULE_SCENARIO_NAME', 'default')}")
    assert lab.is_up, f"Lab {lab.name} is not up. Run `molecule converge` first."
    return lab


@pytest.fixture(scope="session")
def ssh(lab):
    """ssh("gpu-1") is that node as a testinfra host."""

    def host(name):
        port = load(lab.folder / "ports.json")["ssh"][name]
        options = shlex.join(ssh_options(lab.folder))
        return testinfra.get_host(
            f"ssh://root@127.0.0.1:{port}", ssh_extra_args=options.replace("%", "%%"), timeout=120
        )

    return host
