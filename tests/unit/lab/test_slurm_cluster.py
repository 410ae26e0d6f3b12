import pytest

from tests.lab import slurm
from tests.lab.errors import LabError
from tests.lab.machines import Layout


def machines(**parts):
    return Layout.read({"machines": {name: {"slurm": part} for name, part in parts.items()}}).machines


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"a": "controller", "b": "worker"}, "slurm of machine b must be controller or node, not 'worker'"),
        ({"a": True}, "slurm of machine a must be controller or node, not True"),
        ({"a": "node"}, "Exactly one machine must have `slurm: controller`. These have it: none"),
        ({"a": "controller", "b": "controller"}, "These have it: a, b"),
    ],
)
def test_keys_that_make_no_cluster_are_refused(parts, message):
    with pytest.raises(LabError, match=message):
        machines(**parts)


def test_the_controller_runs_jobs_and_a_machine_without_the_key_is_left_out():
    lines = slurm.configuration(machines(outsider=None, worker="node", head="controller")).splitlines()
    assert [line.split()[0] for line in lines if line.startswith("NodeName")] == ["NodeName=worker", "NodeName=head"]
    assert "SlurmctldHost=head(198.18.0.3)" in lines
