"""The variables of the role nodewright."""

from __future__ import annotations

from ..._base.inputs import flag
from ..declaration import variable
from ..readers import a_list, a_map, labels, one_of
from .operator import OperatorVariables, waiting


class NodewrightVariables(OperatorVariables):
    """Install Nodewright and tune the nodes that SSH does not reach.

    Delivers the tuning to nodes that SSH does not reach, within the disruption budget.
    """

    prefix = "nodewright_"

    timeout = waiting(1800)
    tuning = variable(
        one_of("auto", "recipe", "nvidia-tuned", "nvidia-tuning-gke", "no-op"),
        "`auto`, `recipe`, `nvidia-tuned`, `nvidia-tuning-gke` or `no-op`. `auto` takes NVIDIA's package where it has "
        "a profile, and otherwise the recipe.",
        default="auto",
    )
    setup = variable(
        flag,
        "Also run nvidia-setup, which on EKS replaces the kernel, installs EFA and joins the local disks.",
        default=False,
    )
    packages = variable(a_map, "More packages by name, merged last into each resource.", default={}, remembered=True)
    node_selector = variable(labels, "Tune only the nodes with these labels.", default={}, remembered=True)
    tolerations = variable(a_list, "More tolerations for the package pods.", default=[])
    runtime_required = variable(flag, "Lift the runtime-required taint only once a node is tuned.", default=False)
    taint_new_nodes = variable(
        flag, "Put that taint on new nodes. Implies `nodewright_runtime_required`.", default=False
    )
