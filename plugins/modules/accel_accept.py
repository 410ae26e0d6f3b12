#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_accept
short_description: (Internal) Take one step of an acceptance
description:
  - The playbook C(accept) orders these steps.
extends_documentation_fragment: accel.fleet.internal
options:
  step:
    description: The step.
    type: str
    required: true
    choices: [check, look, cables, label, keep_counters, test, sheets, verdict]
attributes:
  check_mode:
    description: Names the nodes that it would test, and runs no test.
    support: full
author: The accel.fleet maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Set the exit status
  accel.fleet.accel_accept:
    step: verdict
"""

RETURN = r"""
msg:
  description: What was found.
  returned: failure
  type: str
"""
