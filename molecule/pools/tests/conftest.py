import pytest

from molecule.pools.fleet import Fleet


@pytest.fixture
def fleet(lab):
    fleet = Fleet(lab.cluster)
    yield fleet
    fleet.clear()
