import pytest

from tests.captures import SHARED


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip(f"{SHARED} is absent: no real captures or upstream schemas to test against")
    return SHARED
