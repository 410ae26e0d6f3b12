import pytest

from molecule.queues.queued import Queued
from tests.lab.cluster.operators import kueue


@pytest.fixture
def fleet(lab):
    if not kueue.is_real():
        pytest.skip("It takes Kueue's real controller: set LAB_KUEUE and LAB_KUEUE_SOURCE.")
    fleet = Queued(lab.cluster)
    yield fleet
    fleet.clear()
