#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_report
short_description: (Internal) Write the fleet's report and snapshot
description:
  - The last step of the playbook C(report). It writes C(report.html), C(report.json) and C(snapshot.json) on the
    controller, from what that playbook's survey saw, or from an earlier snapshot.
options:
  dest:
    description: The folder. Defaults to the variable C(accel_report_dir), or C(reports) in the working directory.
    type: str
  snapshot:
    description: A snapshot, or its folder, to report on in place of the fleet.
    type: str
  validating:
    description: Whether the run was asked to validate. Hosts that are no Node are then named as not tested.
    type: bool
    default: false
attributes:
  check_mode:
    description: Writes the files all the same, since they are its output and no part of the fleet.
    support: full
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.internal
"""

EXAMPLES = r"""
- name: Report on last week's fleet
  accel.fleet.accel_report:
    snapshot: archive/snapshot.json
    dest: archive
"""

RETURN = r"""
path:
  description: The HTML file.
  returned: success
  type: str
summary:
  description: How many nodes are in each state.
  returned: success
  type: dict
lines:
  description: The worst nodes, what was asked and not done, and the path, for the terminal.
  returned: success
  type: list
  elements: str
"""
