# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_plan
short_description: (Internal) Write a plan, or hold a cluster against a saved one
description:
  - It works from what the dry runs of the earlier tasks have found.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.internal
options:
  step:
    description: The step. Run V(write) with C(run_once).
    type: str
    required: true
    choices:
      propose: Keep a cluster's changes for the plan.
      hold: Fail if a cluster has changes that the plan in C(accel_plan) lacks.
      write: Write plan.md and plan.json to C(accel_report_dir), also in check mode.
"""

EXAMPLES = r"""
- name: Write the plan
  accel.fleet.accel_plan:
    step: write
  run_once: true
"""

RETURN = r"""
path:
  description: Where plan.json is.
  type: str
  returned: by O(step=write)
page:
  description: The text of plan.md.
  type: str
  returned: by O(step=write)
plan:
  description: The text of plan.json.
  type: str
  returned: by O(step=write)
"""
