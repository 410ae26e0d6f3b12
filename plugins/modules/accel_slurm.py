#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_slurm
short_description: (Internal) Take one step of fitting GPUs into Slurm
description:
  - The playbook C(slurm) and the role C(accel_node) order these steps.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.internal
options:
  step:
    description: The step. V(foresee), V(plan), V(write) and V(reload) are delegated to Slurm's controller.
    type: str
    choices: [foresee, survey, plan, check, write, restart, reload, finish]
  operation:
    description: That of the rollout.
    type: str
    default: converge
  held:
    description: Work on the hosts that a batch keeps drained for their new devices, and not on all.
    type: bool
    default: false
  action:
    description: Filled in by the action plugin. Do not set it.
    type: str
  node:
    description: Filled in by the action plugin. Do not set it.
    type: str
  ours:
    description: Filled in by the action plugin. Do not set it.
    type: dict
  reason:
    description: Filled in by the action plugin. Do not set it.
    type: str
  timeout:
    description: Filled in by the action plugin. Do not set it.
    type: int
attributes:
  check_mode:
    description: Slurm's own programs try the new files, and none is written.
    support: full
  diff_mode:
    description: Shows the lines that change in the controller's files.
    support: full
"""

EXAMPLES = r"""
- name: Describe the host's GPUs
  accel.fleet.accel_slurm:
    step: survey
"""

RETURN = r"""
diff:
  description: The lines that change.
  returned: by O(step=plan)
  type: list
  elements: dict
"""

from typing import Any, Callable

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._errors import FleetError
from ..module_utils._facts.slurm import read_slurm
from ..module_utils._host import Host
from ..module_utils._slurm import quarantine
from ..module_utils._slurm.client import CHECK, QUARANTINE, Client
from ..module_utils._slurm.controller import Controller, overview
from ..module_utils._slurm.node import ComputeNode

SPEC = {
    "step": {"type": "str", "choices": ["foresee", "survey", "plan", "check", "write", "restart", "reload", "finish"]},
    "operation": {"type": "str", "default": "converge"},
    "held": {"type": "bool", "default": False},
    "action": {"type": "str"},
    "node": {"type": "str"},
    "ours": {"type": "dict"},
    "reason": {"type": "str"},
    "timeout": {"type": "int"},
}


def _told(host: Host, tell: Callable[[Client], list[str]]) -> dict[str, Any]:
    client = Client(host, read_slurm(host))
    return {"done": tell(client), "standing": client.standing()}


def main() -> None:
    module = AnsibleModule(SPEC, supports_check_mode=True)
    host, ours, timeout = Host(), module.params["ours"], module.params["timeout"]
    of_node = module.params["node"], ours, module.check_mode
    actions: dict[str, Callable[[], dict[str, Any]]] = {
        "survey": lambda: ComputeNode(host, timeout).survey(),
        "overview": lambda: overview(host, Client(host, read_slurm(host))),
        "node_check": lambda: ComputeNode(host, timeout).check(*of_node),
        "node_write": lambda: ComputeNode(host, timeout).write(*of_node),
        "node_finish": lambda: ComputeNode(host, timeout).finish(*of_node),
        "read": lambda: Controller(host, timeout).read(),
        "unread": lambda: Controller(host, timeout).refuse_unread(),
        "check": lambda: Controller(host, timeout).check(ours),
        "write": lambda: Controller(host, timeout).write(ours),
        "reload": lambda: Controller(host, timeout).reload(ours),
        "drain": lambda: _told(host, lambda client: quarantine.drain(client, module.params["reason"], None)),
        "release": lambda: _told(host, lambda client: quarantine.release(client, CHECK, QUARANTINE, patience=15)),
    }
    if module.params["action"] not in actions:
        module.fail_json(msg="accel.fleet.accel_slurm is run by its action plugin. Call it as a task.")
    try:
        result = actions[module.params["action"]]()
    except FleetError as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=any(result.get(key) for key in ("written", "restarted", "done")), **result)


if __name__ == "__main__":
    main()
