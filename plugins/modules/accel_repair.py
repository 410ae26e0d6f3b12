#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_repair
short_description: (Internal) Take one step of a repair
description:
  - The playbook C(repair) orders these steps.
extends_documentation_fragment: accel.fleet.internal
options:
  step:
    description: The step.
    type: str
    required: true
    choices: [check, look, choose, examine, count, hold, arrange, mend, relay, table]
attributes:
  check_mode:
    description: Names each node's remedy, and changes nothing.
    support: full
author: The accel.fleet maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Print the table, and set the exit status
  accel.fleet.accel_repair:
    step: table
"""

RETURN = r"""
rows:
  description: The state and the reason of each node that is not sound.
  returned: for O(step=table)
  type: dict
"""
