"""Every operator, and which of them a cluster gets in what order."""

from __future__ import annotations

from .amd import AmdOperator
from .base import Operator
from .cert_manager import CertManager
from .discovery import FeatureDiscovery
from .gaudi import GaudiOperator
from .gpu import GpuOperator
from .kueue import Kueue
from .network import NetworkOperator
from .nodewright import Nodewright
from .site import Site

# Tuning reboots, so it goes first. The GPU driver may wait for OFED, so the network goes before it.
ORDER: tuple[type[Operator], ...] = (
    FeatureDiscovery,
    Nodewright,
    NetworkOperator,
    GpuOperator,
    GaudiOperator,
    CertManager,
    AmdOperator,
)
# Kueue is in no order: the pools' stage runs it.
OPERATORS = {operator.name: operator for operator in ORDER} | {Kueue.name: Kueue}


def agenda(site: Site) -> list[Operator]:
    """The operators to process: removals in reverse order, then those that are asked for or that the hardware needs."""
    operators = [operator(site) for operator in ORDER]
    leaving = [operator for operator in reversed(operators) if operator.state == "absent"]
    coming = [item for item in operators if item.wanted() == "present"]
    if any(node.model == "unknown" for node in site.survey.of()):
        # Tuning depends on the model, which only the vendor's own discovery will tell.
        coming.sort(key=lambda operator: isinstance(operator, Nodewright))
    return leaving + coming
