import json

import pytest

from tests.slurm import Slurm


@pytest.fixture(scope="session")
def slurm(lab):
    return Slurm(lab.node("head"))


@pytest.fixture(scope="session")
def one(lab):
    return lab.node("gpu-1")


@pytest.fixture(scope="session")
def two(lab):
    return lab.node("gpu-2")


@pytest.fixture(scope="session")
def play(lab, tmp_path_factory):
    """Run a playbook that must end with `rc`. Its `folder` is the report's."""
    folder = tmp_path_factory.mktemp("reports")

    def run(playbook, *arguments, rc=0, **variables):
        # The hosts keep whichever driver the tests have left.
        variables = {"accel_report_dir": str(folder), "accel_driver_version": "", **variables}
        done = lab.playbook(f"playbooks/{playbook}.yml", "-e", json.dumps(variables), *arguments)
        assert done.rc == rc, done.out
        return done

    run.folder = folder
    return run
