#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_quarantine
short_description: (Internal) Taint failed nodes, and release those that check healthy
description:
  - A step of the playbook C(report). It acts on what that playbook's survey saw of all hosts and clusters.
  - The taint is C(accel.fleet/quarantine=true:NoSchedule). No running pod is evicted.
options:
  max:
    description:
      - How many nodes of the fleet may be in quarantine, as a number or a percentage.
      - Defaults to the variable C(accel_quarantine_max), or 10%.
    type: str
  slurm:
    description: Drain or resume this host in Slurm, in place of tainting a cluster's Nodes.
    type: bool
    default: false
attributes:
  check_mode:
    description: Names the Nodes that it would taint and release.
    support: full
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.internal
"""

EXAMPLES = r"""
- name: Quarantine failed nodes
  accel.fleet.accel_quarantine:
    max: 5%
"""

RETURN = r"""
tainted:
  description: The Nodes of this cluster that went into quarantine.
  returned: success
  type: list
  elements: str
released:
  description: Those that came out.
  returned: success
  type: list
  elements: str
withheld:
  description: Failed Nodes that the cap left schedulable.
  returned: success
  type: list
  elements: str
kept:
  description: Why each Node that stays in quarantine does.
  returned: success
  type: dict
marks:
  description: The annotation written on each changed Node, or null where it was removed.
  returned: success
  type: dict
"""
