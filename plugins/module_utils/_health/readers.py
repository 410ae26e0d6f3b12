"""The health reader of each vendor but NVIDIA. They are listed because Ansible ships only what a module imports."""

from __future__ import annotations

from . import amd, gaudi
from .readings import Reader

READERS: dict[str, Reader] = {"intel": gaudi.read, "amd": amd.read}
