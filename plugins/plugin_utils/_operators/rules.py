"""Node Feature Discovery rules for hardware that its plain PCI labels do not tell."""

from __future__ import annotations

from ...module_utils._facts.pci_ids import ACCELERATORS, VIRTUAL_FUNCTIONS
from .._kube.nodes import NFD_PREFIX
from .._kube.objects import Object

RULE = ("nfd.k8s-sigs.io/v1alpha1", "NodeFeatureRule")
AMD_GPU, AMD_VIRTUAL_GPU = f"{NFD_PREFIX}amd-gpu", f"{NFD_PREFIX}amd-vgpu"


def amd_rules() -> list[Object]:
    """The rules that set the labels by which AMD's operator selects nodes.

    They list device ids, since the vendor alone would also match a console's Radeon.
    """
    rules = []
    for label, virtual in ((AMD_GPU, False), (AMD_VIRTUAL_GPU, True)):
        ids = sorted(x[5:] for x in ACCELERATORS if x.startswith("1002:") and (x in VIRTUAL_FUNCTIONS) == virtual)
        tests = {"vendor": {"op": "In", "value": ["1002"]}, "device": {"op": "In", "value": ids}}
        features = [{"feature": "pci.device", "matchExpressions": tests}]
        rules.append({"name": label.removeprefix(NFD_PREFIX), "labels": {label: "true"}, "matchFeatures": features})
    return rules
