"""The variables of the role amd_operator."""

from __future__ import annotations

from ..._base.inputs import flag, version
from ..declaration import variable
from ..readers import a_map_with, matching
from .operator import OlmVariables, OperatorVariables


class AmdOperatorVariables(OlmVariables, OperatorVariables):
    """Install AMD's GPU Operator.

    Installs the chart, writes the DeviceConfig and waits until each node offers its GPUs.
    See [AMD](operators.md#amd_operator).
    """

    prefix = "amd_operator_"

    dra = variable(flag, "Offer the GPUs through DRA in place of the device plugin. Unset keeps what runs.")
    driver_image = variable(
        matching(r"[\w.-]+(:\d+)?(/[\w.$-]+)+", "an image repository without a tag"),
        "The repository for the driver images that the operator builds. Naming one makes the driver the operator's.",
    )
    driver_image_secret = variable(
        matching(r"[a-z0-9][a-z0-9.-]*", "the name of a Secret"),
        "The Secret, in the operator's namespace, that may push to that repository.",
    )
    driver_version = variable(
        version, "The version of the operator's driver. Unset keeps the running one, and installs 30.20.1."
    )
    device_config = variable(
        a_map_with(["selector", "driver"]),
        "Fields of the DeviceConfig's spec, merged last.",
        default={},
        remembered=True,
    )
