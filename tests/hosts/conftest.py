"""Tests of hosts as sites really have them, which only a real package manager, systemd or Slurm can show."""

import pytest

from tests.lab import Lab


@pytest.fixture(scope="module")
def start_lab(request):
    """A function that starts a fresh lab from a layout. The module's labs go down after its last test.

    The first lab of test_kernel_headers.py is `hosts-kernel-headers`, and the next `hosts-kernel-headers-2`.
    """
    subject = request.path.stem.removeprefix("test_").replace("_", "-")
    labs = []

    def start(layout):
        lab = Lab(f"hosts-{subject}-{len(labs) + 1}" if labs else f"hosts-{subject}")
        labs.append(lab)
        request.addfinalizer(lab.down)
        # An interrupted run may have left one, with nodes that are no longer bare.
        lab.down()
        return lab.up(layout)

    return start
