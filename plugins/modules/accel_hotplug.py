#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_hotplug
short_description: (Internal) Release NVIDIA GPUs before a fabric detaches them, and find those that it has attached
description:
  - The role C(gpu_fabric) calls it on each host of a move.
  - It never releases a GPU while any GPU of the host runs a process, or while anything has that GPU open.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.internal
options:
  boot_id:
    description: The boot id that the host's Node reports. Any other machine is refused.
    type: str
    required: true
  release:
    description: UUIDs of the GPUs to drain and remove from the bus.
    type: list
    elements: str
    default: []
  expect:
    description: UUIDs of the GPUs that the driver must have. The CDI specification is then renewed.
    type: list
    elements: str
  timeout:
    description: Seconds to wait for them.
    type: int
    default: 300
"""

EXAMPLES = r"""
- name: Release one GPU
  accel.fleet.accel_hotplug:
    boot_id: 0b0e4a0e-7a53-4c0e-9d4e-2f6f1c9b8a11
    release: [GPU-5f2c1f0e-3c1b-4d52-8f0a-6c7d8e9f0a1b]
"""

RETURN = r"""
gpus:
  description: UUIDs of the GPUs that the driver has afterwards.
  returned: success
  type: list
  elements: str
busy:
  description: The processes for whose sake nothing more was released, or null.
  returned: success
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._errors import FleetError
from ..module_utils._host import Host
from ..module_utils._hotplug import admit, confirm_host, list_gpus, release


def main() -> None:
    spec = {
        "boot_id": {"type": "str", "required": True},
        "release": {"type": "list", "elements": "str", "default": []},
        "expect": {"type": "list", "elements": "str"},
        "timeout": {"type": "int", "default": 300},
    }
    module = AnsibleModule(spec)
    given, host = module.params, Host()
    try:
        confirm_host(host, given["boot_id"])
        before = list_gpus(host)
        busy = release(host, given["release"]) if given["release"] else None
        if given["expect"] is not None:
            admit(host, given["expect"], given["timeout"])
        after = list_gpus(host)
    except FleetError as error:
        module.fail_json(msg=str(error), **error.details)
    module.exit_json(changed=before != after, gpus=list(after), busy=busy)


if __name__ == "__main__":
    main()
