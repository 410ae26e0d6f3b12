#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_fabric
short_description: (Internal) One step of moving GPUs between nodes over Redfish
description:
  - The role C(gpu_fabric) calls it, and it reads that role's variables.
  - It runs on the controller. In check mode, V(plan) returns the moves and changes nothing.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.internal
options:
  step:
    description:
      - V(check) only checks the variables.
      - V(plan) chooses the moves, and V(fence) keeps pods off the nodes that give GPUs.
      - V(move) makes the Redfish requests, and V(finish) lifts the fence.
    type: str
    required: true
    choices: [check, plan, fence, move, finish]
  before:
    description: The result of the step before.
    type: dict
    default: {}
  results:
    description: The results of M(accel.fleet.accel_hotplug) on the hosts that the step before named.
    type: list
    elements: dict
    default: []
"""

EXAMPLES = r"""
- name: See which GPUs would move
  accel.fleet.accel_fabric:
    step: plan
  check_mode: true
"""

RETURN = r"""
moves:
  description: Each planned move, with its reason.
  returned: except for the step check
  type: list
  elements: str
pending:
  description: What is declared but cannot be had now, with the reason.
  returned: except for the step check
  type: list
  elements: str
hosts:
  description: The hosts that must act next, and on which GPUs.
  returned: except for the step check
  type: list
  elements: dict
"""
