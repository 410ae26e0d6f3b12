from __future__ import annotations

from ..plugin_utils._ansible.node_action import NodeAction


class ActionModule(NodeAction):
    module = "accel_gpu"
    components = ("gpu",)
