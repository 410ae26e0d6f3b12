from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of real captures and upstream schemas beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent: no real captures or upstream schemas to test against")
    return folder
