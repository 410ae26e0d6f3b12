"""What the collection knows of the vendors' faults, for the health check on the hosts."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .._base.documents import data_file


def knowledge() -> dict[str, Any]:
    return data_file(Path(__file__).with_suffix(".yml"))
