#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_cluster_preflight
short_description: (Internal) Check a cluster and its operators' settings before anything changes
description:
  - Checks the kubeconfig, Helm and kubernetes.core, and each needed operator's variables, chart, values and version.
  - It changes nothing.
  - It runs on the controller, against the cluster that C(accel_kubeconfig) and C(accel_context) name.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.internal
options: {}
"""

EXAMPLES = r"""
- name: Check the cluster
  accel.fleet.accel_cluster_preflight:
"""

RETURN = r"""
agenda:
  description: The roles that the cluster needs, as far as is known so far.
  returned: success
  type: list
  elements: str
"""
