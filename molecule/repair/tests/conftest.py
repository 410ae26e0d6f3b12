import pytest

from tests.lab.bmc import Bmc
from tests.repair import Repairs


@pytest.fixture
def repairs(lab, tmp_path):
    """Each test has a controller that has seen nothing, and ends with sound nodes that have no history."""
    found = Repairs(lab, tmp_path / "reports")
    yield found
    for node in lab.nodes:
        node.clear_faults()
        node.out(": > /.lab/boot/dmesg")
        found.forget(node)


@pytest.fixture
def bmc(tmp_path):
    started = []

    def start(node, **options):
        started.append(Bmc(tmp_path, node, **options))
        return started[-1]

    yield start
    for each in started:
        each.close()
