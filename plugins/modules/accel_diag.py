#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_diag
short_description: Run the vendor's diagnostic on a host's accelerators
description:
  - Runs C(dcgmi diag) of DCGM 3 or 4 on NVIDIA's GPUs, and C(rvs) on AMD's. Gaudi cards are untested.
  - It loads the accelerators, so it runs only while no process has one. It does not tell a scheduler to keep work away,
    which the playbooks C(validate) and C(accept) do.
  - A test that was skipped is untested, never passed. A finding does not fail the task.
options:
  root:
    description: Read beneath this directory. None of its programs runs, and no diagnostic but one named by O(dcgmi).
    type: path
  level:
    description: How far to go. For DCGM, 1 checks the software, 2 takes minutes, 3 a quarter of an hour, and 4 longer.
    type: int
    default: 2
    choices: [1, 2, 3, 4]
  dcgmi:
    description: The program, where it is off the path.
    type: path
  parameters:
    description: DCGM's parameters, such as V(memory.is_allowed=true) for a model that it does not know.
    type: list
    elements: str
    default: []
  timeout:
    description: Seconds after which it is stopped. By default 5 minutes, 15 minutes, 1 hour or 6 hours, by the level.
    type: int
attributes:
  check_mode:
    description: Runs nothing, and gives the status C(untested).
    support: full
author: The accel.fleet maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Test the GPUs' memory and PCIe links
  accel.fleet.accel_diag:
    level: 2
  become: true
  register: diag
  failed_when: diag.status != 'passed'
"""

RETURN = r"""
status:
  description: The worst among the tests, in the order failed, unknown, misconfigured, untested, passed.
  returned: success
  type: str
findings:
  description: Worst first, in the form of M(accel.fleet.accel_health).
  returned: success
  type: list
  elements: dict
tests:
  description: The name, device, status and figures of each test.
  returned: success
  type: list
  elements: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._diag.run import DEADLINES, DiagRequest, diagnose
from ..module_utils._diag.verdict import Diagnosis, untested
from ..module_utils._errors import FleetError
from ..module_utils._facts.gather import gather
from ..module_utils._host import Host
from ..module_utils._users import accelerator_users


def perform(module: AnsibleModule) -> Diagnosis:
    params = module.params
    host = Host(params["root"])
    if params["timeout"] is not None and params["timeout"] < 1:
        raise FleetError(f"timeout is {params['timeout']}. Give 1 s or more, or leave it out.")
    if params["dcgmi"] and not Host().which(params["dcgmi"]):
        raise FleetError(f"dcgmi is {params['dcgmi']}, which is no program on the host. Check the path.")
    if module.check_mode:
        return untested("This is check mode.", "None.")
    if users := accelerator_users(host) if host.live else []:
        named = ", ".join(f"{user['name']} ({user['pid']})" for user in users[:5])
        return untested(f"They are in use by {named}.", "Run it again when the node is idle.")
    request = DiagRequest(params["level"], 0, params["timeout"], params["dcgmi"], params["parameters"])
    return diagnose(host, gather(host), request)


def main() -> None:
    spec = {
        "root": {"type": "path"},
        "level": {"type": "int", "default": 2, "choices": list(DEADLINES)},
        "dcgmi": {"type": "path"},
        "parameters": {"type": "list", "elements": "str", "default": []},
        "timeout": {"type": "int"},
    }
    module = AnsibleModule(spec, supports_check_mode=True)
    try:
        result = perform(module)
    except FleetError as error:
        module.fail_json(msg=str(error), **error.details)
    module.exit_json(changed=False, **result)


if __name__ == "__main__":
    main()
