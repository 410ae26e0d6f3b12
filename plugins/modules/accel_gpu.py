#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_gpu
short_description: Set the power limit, clocks, ECC, compute mode and MIG layout of a host's GPUs
description:
  - Checks each value against the card before any change, verifies it from the live values, and installs a unit that
    sets it again at each boot, before any scheduler starts.
  - A setting that is left out stays as it is. V(absent) puts back what the card had before.
  - It refuses to change the MIG layout or the compute mode of GPUs that are in use. With a kubelet, MIG is left to
    the GPU Operator. On AMD's GPUs it sets the power limit alone.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.node
options:
  power_limit:
    description: In watts. Overrides C(accel_power_limit).
    type: raw
  clocks:
    description: A clock in MHz, V(max), or the lowest and the highest. Overrides C(accel_clocks).
    type: raw
  ecc:
    description: Whether ECC is on. A change needs a reboot. Overrides C(accel_ecc).
    type: raw
  compute_mode:
    description: V(default), V(exclusive-process) or V(prohibited). Overrides C(accel_compute_mode).
    type: str
  mig:
    description:
      - A profile, for as many instances as fit; a map of profiles to counts; V(false); or a list of C(gpus) with
        their C(profiles). Overrides C(accel_mig).
    type: raw
"""

EXAMPLES = r"""
- name: Cap the power
  accel.fleet.accel_gpu:
    power_limit: 500

- name: Divide two of the GPUs
  accel.fleet.accel_gpu:
    mig:
      - {gpus: [0, 1], profiles: {3g.40gb: 1, 1g.10gb: 4}}
"""

RETURN = r"""
needs:
  description: V(reboot) after a change of ECC, or of a MIG mode that the driver could not make at once.
  returned: success
  type: str
  choices: [none, restart, reboot]
plan:
  description: Each change made or, in check mode, to be made.
  returned: success
  type: list
  elements: dict
  sample: [{component: gpu, type: gpu, name: "GPU 0,1", change: set the power limit from 700 W to 500 W, needs: none}]
verified:
  description: Whether nothing differs, nothing is pending and the live checks pass.
  returned: success
  type: bool
pending:
  description: What waits for a drain or a reboot. docs/nodes.md lists the further return values.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._node_module import run


def main() -> None:
    run("accel_gpu")


if __name__ == "__main__":
    main()
