"""The variables of the role gpu_operator."""

from __future__ import annotations

from ..._base.inputs import flag
from ..declaration import variable
from ..readers import matching, number, one_of, secret, unchecked
from .operator import OlmVariables, OperatorVariables, VersionCheck, waiting


class GpuOperatorVariables(VersionCheck, OlmVariables, OperatorVariables):
    """Install NVIDIA's GPU Operator with the values that the cluster calls for.

    Values follow from the nodes and from who owns the driver. It waits until each node offers its GPUs.
    """

    prefix = "gpu_operator_"

    timeout = waiting(1800)
    feature_discovery = variable(flag, "Run GPU Feature Discovery. Unset leaves it to the chart, where it is on.")
    device_plugin = variable(flag, "Run the device plugin. Unset leaves it to the chart, where it is on.")
    dcgm = variable(flag, "Run DCGM as a host engine of its own. Unset leaves it to the chart, where it is off.")
    dcgm_exporter = variable(flag, "Run the DCGM exporter. Unset leaves it to the chart, where it is on.")
    mig = variable(unchecked, "A MIG profile such as `1g.10gb`, `balanced` or `disabled`, for every GPU that has MIG.")
    mig_strategy = variable(one_of("single", "mixed"), "`single` or `mixed`.")
    time_slices = variable(
        number(1, 1000),
        "Offer each GPU this many times. The slices share its memory. Unset keeps them, and 1 ends them.",
    )
    mps_clients = variable(
        number(1, 48), "Share each GPU between this many MPS clients. Unset keeps that, and 1 ends it."
    )
    dra = variable(flag, "Offer GPUs by Dynamic Resource Allocation, in place of the device plugin.")
    vgpu_token = variable(
        secret, "The content of NVIDIA AI Enterprise's client configuration token. A new one restarts the driver pods."
    )
    vgpu_image = variable(
        matching(r"[a-z0-9][a-z0-9._-]*", "the name of an image, without its repository"),
        "The guest driver's image under nvcr.io/nvidia/vgpu.",
    )
    vgpu_version = variable(matching(r"\w[\w.-]*", "an image's version in quotes"), "That image's version.")
    vgpu_feature_type = variable(
        one_of("0", "1", "2", "4"),
        "FeatureType of gridd.conf. 0, 1, 2 or 4, and 1 at first.",
        default=1,
        remembered=True,
    )
    ngc_api_key = variable(secret, "The key with which the guest driver's image is pulled.", remembered=True)
