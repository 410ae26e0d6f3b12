"""Keep the GPU Operator's time slices, MPS and MIG strategy as they are unless a variable says otherwise."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._kube.nodes import Node
from .._kube.objects import Object
from .._kube.vendor_names import PLUGIN_CONFIG_LABEL
from .._pool_spec.chart import PLUGIN_CONFIG, SLICES_KEY, WHOLE, slicing_config
from .gpu_options import GpuOptions


def kept_configuration(running: Mapping[str, Any], asked: GpuOptions, nodes: Iterable[Node]) -> Object:
    """The device plugin's configuration where no variable sets one. `running` are the values in force.

    A configuration is never taken away, since the plugin of a node whose label names a key would crash.
    """
    config = dig(running, "devicePlugin", "config", default={})
    if asked.replicas > 1:
        return {}
    if not config.get("name"):
        config = PLUGIN_CONFIG if slices_in_use(nodes) else {}
    elif config["name"] == PLUGIN_CONFIG["name"] and (asked.time_slices or asked.mps_clients):
        config = PLUGIN_CONFIG
    elif asked.partitioned and config["name"] == PLUGIN_CONFIG["name"] and config.get("default", "").startswith("mps-"):
        raise FleetError("MPS is on, and does not work on MIG devices. Set gpu_operator_mps_clients to 1.")
    return {"devicePlugin": {"config": config}} if config else {}


def kept_strategy(running: Mapping[str, Any]) -> Object:
    """The MIG strategy in force, which gives the MIG devices the names that pods ask for."""
    strategy = dig(running, "mig", "strategy")
    return {"mig": {"strategy": strategy}} if strategy else {}


def slices_in_use(nodes: Iterable[Node]) -> dict[str, str]:
    """The keys of the plugin's ConfigMap that the pools have pointed nodes to, with their texts."""
    keys = {node.labels.get(PLUGIN_CONFIG_LABEL, "") for node in nodes}
    counts = {key: key.removeprefix(SLICES_KEY) for key in keys if key.startswith(SLICES_KEY)}
    return {key: slicing_config(int(count)) for key, count in counts.items() if count.isdigit()}


def takes_shares_away(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Whether this change of a policy's spec stops the device plugin, or ends the sharing that it offers."""
    was, now = (dig(spec, "devicePlugin", default={}) for spec in (old, new))
    if not was or was.get("enabled") is False:
        return False
    name, default = dig(was, "config", "name"), dig(was, "config", "default") or WHOLE
    renamed = bool(name) and dig(now, "config", "name") != name
    # More or fewer shares of one kind take nothing from a pod that has one.
    ended = default != WHOLE and dig(now, "config", "default", default="").split("-")[0] != default.split("-")[0]
    return not now or now.get("enabled") is False or renamed or ended
