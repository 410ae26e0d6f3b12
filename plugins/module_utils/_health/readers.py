"""The health reader of each vendor that has one beside the checks for NVIDIA.

Ansible ships to a host only what a module imports by name. So `make generate` writes this from the table of vendors.
"""

from __future__ import annotations

from . import amd, gaudi
from .readings import Reader

READERS: dict[str, Reader] = {
    "intel": gaudi.read,
    "amd": amd.read,
}
