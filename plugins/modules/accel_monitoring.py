#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_monitoring
short_description: ServiceMonitors and alert rules for accelerators' exporters
description:
  - Finds the Services of NVIDIA's, AMD's and Intel's exporters, and adds a ServiceMonitor to each that has none
    with O(labels).
  - Adds a PrometheusRule for each vendor found. It needs the Prometheus Operator.
options:
  state:
    description: Unset follows C(accel_validate_monitoring), and is V(present) without it.
    type: str
    choices: [present, absent]
  labels:
    description: Labels by which Prometheus selects its ServiceMonitors and rules.
    type: dict
    default: {}
attributes:
  check_mode:
    description: Reports the changes, and makes none.
    support: full
author: The accel.fleet maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Alert on hardware faults
  accel.fleet.accel_monitoring:
    labels: {release: kube-prometheus-stack}
"""

RETURN = r"""
changes:
  description: Each object that was created, updated or deleted.
  returned: success
  type: list
  elements: str
notes:
  description: Exporters that got no ServiceMonitor, and why.
  returned: success
  type: list
  elements: str
"""
