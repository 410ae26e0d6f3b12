#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_pools_info
short_description: Read the capacity and use of a cluster's pools and teams
description:
  - Reads the cluster that C(accel_kubeconfig) and C(accel_context) name. It needs no declaration of the pools.
  - It also sets the fact from which the fleet report draws its section on pools.
author: The accel.fleet maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Read the pools
  accel.fleet.accel_pools_info:
  register: sharing

- name: Show what waits, and why
  ansible.builtin.debug:
    var: sharing.usage.waiting
"""

RETURN = r"""
usage:
  description: Null where the cluster has no pools.
  returned: always
  type: dict
  contains:
    pools:
      description: For each pool and resource, its nodes, idle nodes, capacity, use, and what borrowers hold.
      type: list
      elements: dict
    teams:
      description: Each team's default pool, and the use and limit of each quota.
      type: list
      elements: dict
    queues:
      description: For each team, pool and resource, its queue's use and limit, and the work that is admitted and waits.
      type: list
      elements: dict
    queue_outage:
      description: Why Kueue does not run. Null where it does, or where there are no queues.
      type: str
    waiting:
      description: Queued work, pods that wait for a node and workloads whose pods are refused, each with the reason.
      type: list
      elements: dict
    outsiders:
      description: Pods of no team that hold a pool's GPUs.
      type: list
      elements: dict
"""
