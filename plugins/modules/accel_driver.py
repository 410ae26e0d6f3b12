#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_driver
short_description: Install the accelerator driver, pinned and held as one set
description:
  - Installs the driver of NVIDIA GPUs, Intel Gaudi or AMD Instinct, chosen from the PCI ids, with the headers that
    it builds against.
  - For NVIDIA that includes persistence and, where the hardware needs them, Fabric Manager, NVLSM and IMEX at the
    same version.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.node
options:
  version:
    description:
      - A branch such as V(580), or an exact version. Overrides C(accel_driver_version).
      - Unset keeps what is installed.
    type: raw
"""

EXAMPLES = r"""
- name: Install the right driver
  accel.fleet.accel_driver:

- name: Move to another branch
  accel.fleet.accel_driver:
    version: 595
  register: driver

- name: Load it
  ansible.builtin.reboot:
  when: driver.needs == "reboot"
"""

RETURN = r"""
needs:
  description: What it takes for all changes to be in effect. In check mode, what the whole plan would take.
  returned: success
  type: str
  choices: [none, restart, reboot]
plan:
  description: Each change made or, in check mode, to be made.
  returned: success
  type: list
  elements: dict
  sample: [{component: driver, type: package, name: nvidia-open-580, change: install 580.178.04-1, needs: none}]
verified:
  description: Whether nothing differs, nothing is pending and the live checks pass.
  returned: success
  type: bool
pending:
  description: What waits for a restart or a reboot. docs/nodes.md lists the further return values.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._node_module import run


def main() -> None:
    run("accel_driver")


if __name__ == "__main__":
    main()
