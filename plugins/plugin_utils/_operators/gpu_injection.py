"""How the GPU Operator's device plugin hands GPUs to containers: by CDI names, or in their environment.

One plugin serves all nodes, so the way has to work with every node's toolkit and engine.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._base.phrases import abridged
from .._kube.nodes import Node
from .._kube.objects import Object

STRATEGY, HOOK = "DEVICE_LIST_STRATEGY", "NVIDIA_CDI_HOOK_PATH"
WITHOUT_CDI: Object = {"cdi": {"enabled": False}}


def for_old_engines(others: Sequence[Node], values: Object) -> Object:
    """Have the plugin name GPUs in the environment too, where an engine would drop its CDI names.

    `others` are the nodes whose toolkit is not the operator's, which teaches such a containerd to pass the names on.
    An image's may not, and a host's does so only from containerd's next start.
    """
    if dig(values, "cdi", "enabled") is False or not any(node.engine_lacks_cdi for node in others):
        return {}
    return {"devicePlugin": {"env": [{"name": STRATEGY, "value": "envvar,cdi-annotations,cdi-cri"}]}}


def kept_without_cdi(running: Object) -> Object:
    """CDI stays off once it is, since turning it on restarts the container engines."""
    return WITHOUT_CDI if dig(running, "cdi", "enabled") is False else {}


def for_mixed_toolkits(others: Sequence[Node], by_hand: Object, wanted: Object) -> Object:
    """Turn CDI off where the operator runs its toolkit, and the plugin also serves `others`, which have their own.

    With CDI, the operator has every plugin name a hook in its own toolkit's folder (controllers/object_controls.go).
    The other nodes would offer GPUs that no container can start with. `wanted` are the platform's and user's values.
    """
    before, asked = _plugin_environment(by_hand), _plugin_environment(wanted)
    if not others or HOOK in before | asked:
        return {}
    needs = {
        "cdi.enabled": dig(wanted, "cdi", "enabled"),
        "cdi.nriPluginEnabled": dig(wanted, "cdi", "nriPluginEnabled", default=dig(by_hand, "cdi", "nriPluginEnabled")),
        f"the plugin's {STRATEGY}": "cdi" in asked.get(STRATEGY, ""),
    }
    if need := next((name for name, is_set in needs.items() if is_set), None):
        raise FleetError(
            f"GPU pods could not start on {_names(others)}: {need} turns CDI on, "
            "whose hook only the operator's toolkit installs, and the toolkit there is not the operator's. Give all "
            f"GPU nodes one accel_toolkit_owner, turn CDI off, or set {HOOK} in devicePlugin.env of "
            "gpu_operator_values to a path that every node has."
        )
    return WITHOUT_CDI


def broken_now(others: Sequence[Node], policy: Object | None) -> list[str]:
    """A note, if the policy in force has the fault that `for_mixed_toolkits` avoids."""
    if not (dig(policy, "toolkit", "enabled") and dig(policy, "cdi", "enabled")):
        return []
    return [f"GPU pods can't start on {_names(others)} until the operator's toolkit has restarted with CDI off"]


def _names(nodes: Sequence[Node]) -> str:
    return abridged([node.name for node in nodes], 5, ", ")


def _plugin_environment(values: Object) -> dict[str, str]:
    return {item["name"]: str(item.get("value", "")) for item in dig(values, "devicePlugin", "env", default=[])}
