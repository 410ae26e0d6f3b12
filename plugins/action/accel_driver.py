# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from ..plugin_utils._ansible.node_action import NodeAction


class ActionModule(NodeAction):
    module = "accel_driver"
    components = ("driver",)
