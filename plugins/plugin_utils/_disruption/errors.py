"""The ways in which work on a node ends early, apart from a plain failure."""

from __future__ import annotations

import multiprocessing
import os

from ...module_utils._errors import FleetError


class Deferred(FleetError):
    """Running work keeps the node from being changed now. It is pending, and the roll goes on."""


class GaveWay(Deferred):
    """The node would only wait for protected work, and another can use its place in the budget."""


class Held(Deferred):
    """The node stays drained until Slurm has been told of its new devices, which takes tasks on its controller."""


class OutOfReboots(FleetError):
    """The host needs one more reboot than this run may give it."""


class Dispossessed(FleetError):
    """This run can no longer be sure that the node is its own, and must not touch it."""


def check_alive() -> None:
    """Raise Dispossessed if ansible-playbook has been killed.

    Its forks outlive it, and must not go on to drain or reboot.
    """
    parent = multiprocessing.parent_process()
    if parent and parent.pid != os.getppid():
        raise Dispossessed("The run was killed.")
