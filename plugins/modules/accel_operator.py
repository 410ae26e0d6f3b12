#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_operator
short_description: (Internal) Bring one operator to the state that its role's variables describe
description:
  - The one task of each operator role. It labels nodes, manages the release with its CRDs, writes the custom
    resources, and waits until the nodes offer their devices.
  - A converged operator costs no Helm revision and no write. It supports check mode and diff.
  - It runs on the controller, against the cluster that C(accel_kubeconfig) and C(accel_context) name.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.internal
options:
  name:
    description: The role whose variables and defaults apply, such as V(gpu_operator).
    type: str
    required: true
  only:
    description: Act only if the operator is to be V(present), or V(absent). V(preflight) makes the refusals of either.
    type: str
    choices: [present, absent, preflight]
"""

EXAMPLES = r"""
- name: Converge the GPU Operator
  accel.fleet.accel_operator:
    name: gpu_operator
  vars:
    gpu_operator_time_slices: 4
"""

RETURN = r"""
steps:
  description: What was done, or in check mode would be.
  returned: success
  type: list
  elements: str
pending:
  description: What was withheld or is not verified yet, with the reason.
  returned: success
  type: list
  elements: str
notes:
  description: What is worth knowing.
  returned: success
  type: list
  elements: str
"""
