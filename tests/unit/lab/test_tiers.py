"""What `make test` promises of itself."""

import os
import re
import subprocess
import sys

from tests.faults.campaign import EVERY_STEP, PHASES, cases
from tests.lab import PROJECT


def pytest_with(shared):
    test = "tests/unit/recipe/test_support.py::test_real_os_release_files"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    environment = {**os.environ, "ACCEL_SHARED": str(shared)}
    return subprocess.run(command, cwd=PROJECT, env=environment, capture_output=True, text=True, check=True).stdout


def test_a_run_without_the_captures_says_what_it_skips_and_replaces(tmp_path):
    out = pytest_with(tmp_path / "absent")
    skipped = re.fullmatch(r"(\d+) skipped in .*", out.splitlines()[-1])[1]
    assert f"Skipped here: {skipped} tests" in out
    assert "Replaced in every lab cluster: the vendors' CRDs" in out


def test_the_quick_faults_strike_after_every_step_whatever_the_seed():
    for seed in ("1", "2"):
        phases = [case.phase for case in cases(seed) if case.phase]
        assert len(phases) == len(PHASES)
        assert {phase.after for phase in phases} == set(EVERY_STEP)
