#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_cluster_health
short_description: Judge a cluster's accelerator nodes without SSH
description:
  - Reads the Node objects of the cluster that C(accel_kubeconfig) or C(accel_context) names, on the controller.
  - Also loads the last validation of this cluster from C(accel_report_dir).
attributes:
  check_mode:
    description: Runs in check mode, with the same result.
    support: full
author: The accel.fleet maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Ask the cluster
  accel.fleet.accel_cluster_health:
  register: cluster

- name: Name the nodes that are not healthy
  ansible.builtin.debug:
    msg: "{{ cluster.nodes | rejectattr('status', 'eq', 'healthy') | map(attribute='name') }}"
"""

RETURN = r"""
nodes:
  description: Each Node with its C(status), C(findings) and device counts. C(vendor) is null without an accelerator.
  returned: success
  type: list
  elements: dict
validation:
  description: What M(accel.fleet.accel_validate) saved last, or null.
  returned: success
  type: dict
"""
