#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_remedy
short_description: (Internal) Apply a remedy on a drained host
description:
  - The playbook C(repair) calls this, once the host is out of service.
extends_documentation_fragment: accel.fleet.internal
options:
  step:
    description: V(users) only lists the processes that have an accelerator.
    type: str
    required: true
    choices: [users, restart, reset]
  units:
    description: The units to restart, where they are enabled.
    type: list
    elements: str
    default: []
  ignore:
    description: Names of the site's daemons that a reset may stop and start.
    type: list
    elements: str
    default: []
attributes:
  check_mode:
    description: Can run in check mode.
    details: Applies no remedy.
    support: partial
author: The accel.fleet maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: List the accelerators' users
  accel.fleet.accel_remedy:
    step: users
"""

RETURN = r"""
busy:
  description: The processes that have an accelerator, but for those that were killed and are stuck in the kernel.
  returned: success
  type: list
  elements: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._errors import FleetError
from ..module_utils._facts.daemons import is_unkillable
from ..module_utils._host import Host
from ..module_utils._remedy.reset import reset, restart
from ..module_utils._users import accelerator_users


def main() -> None:
    spec = {
        "step": {"type": "str", "required": True, "choices": ["users", "restart", "reset"]},
        "units": {"type": "list", "elements": "str", "default": []},
        "ignore": {"type": "list", "elements": "str", "default": []},
    }
    module = AnsibleModule(spec, supports_check_mode=True)
    host, step = Host(), "users" if module.check_mode else module.params["step"]
    try:
        if step == "restart":
            restart(host, module.params["units"])
        elif step == "reset":
            reset(host, module.params["ignore"])
    except FleetError as error:
        module.fail_json(msg=str(error))
    busy = [each for each in accelerator_users(host) if not is_unkillable(host, str(each["pid"]))]
    module.exit_json(changed=step != "users", busy=busy)


if __name__ == "__main__":
    main()
