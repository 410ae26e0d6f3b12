"""What the collection knows of the vendors' faults, for the health check on the hosts."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

from .._base.documents import data_file
from .._kube.nodes import platforms


@cache
def knowledge() -> dict[str, Any]:
    # Of the clouds, only EC2 tells a machine its type without a metadata service.
    types = {
        f"{family}.{size}": count
        for family, known in platforms()["ec2"].items()
        for size, count in known["sizes"].items()
    }
    return {**data_file(Path(__file__).with_suffix(".yml")), "instance_types": types}
