#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_cluster_facts
short_description: Find a cluster's service, its accelerators and the operators that it needs
description:
  - Reads Node objects and API discovery. It needs no discovery labels, and changes nothing.
  - It runs on the controller, against the cluster that C(accel_kubeconfig) and C(accel_context) name.
author: The accel.fleet maintainers (!UNKNOWN)
options:
  again:
    description: Keep what the operators have reported since the last survey, and leave them off the agenda.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Survey the cluster
  accel.fleet.accel_cluster_facts:

- name: Show its hardware
  ansible.builtin.debug:
    var: ansible_facts.fleet_cluster.hardware
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: success
  type: dict
  contains:
    fleet_cluster:
      description:
        - C(service), C(version), C(hardware), C(node_groups) (one entry for nodes that are alike),
          C(feature_discovery) (the namespaces that run one) and C(agenda) (the roles to run, in order).
        - The operator roles add their outcomes to C(operators) and C(status).
      type: dict
"""
