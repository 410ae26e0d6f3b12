import pytest

from tests.captures import SHARED
from tests.failures import pytest_runtest_logreport  # noqa: F401

ABSENT = f"{SHARED} is absent: no real captures or upstream schemas to test against"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip(ABSENT)
    return SHARED


def pytest_terminal_summary(terminalreporter):
    """Say what a run without the captures and schemas has not shown."""
    if SHARED.is_dir():
        return
    skipped = [report for report in terminalreporter.stats.get("skipped", []) if ABSENT in report.longrepr[2]]
    terminalreporter.section("without real captures and schemas", yellow=True)
    for line in (
        f"{SHARED} is absent. ACCEL_SHARED names that folder; see docs/lab.md.",
        f"Skipped here: {len(skipped)} tests that read real machines' files or the vendors' schemas.",
        "Replaced in every lab cluster: the vendors' CRDs by minimal ones that accept any field, and their charts' "
        "default values by short ones of our own. So a value that a vendor does not know can pass.",
    ):
        terminalreporter.line(line)
