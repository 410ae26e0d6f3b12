"""The name by which a node's first boot knows Gaudi's `ip`."""

from .gaudi import ip  # noqa: F401
