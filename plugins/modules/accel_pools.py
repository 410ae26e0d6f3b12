#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_pools
short_description: Share a cluster's accelerators among teams, by pools
description:
  - Labels the nodes, and keeps the priority classes, admission policies, namespaces, quotas, RBAC and network policies
    that make up pools and teams. It evicts no pod and deletes no namespace.
  - It runs on the controller, against the cluster that C(accel_kubeconfig) and C(accel_context) name.
  - Every refusal comes before the first write. It supports check mode and diff.
author: The accel.fleet maintainers (!UNKNOWN)
options:
  pools:
    description:
      - The pools, as docs/pools.md describes them. The default is C(accel_pools).
      - With neither, nothing is done. An empty list removes all pools.
    type: raw
  teams:
    description: The teams. The default is C(accel_teams).
    type: raw
  queues:
    description:
      - Whether each grant has a queue in Kueue, which the role C(kueue) must have installed.
      - The default is C(accel_queues). With neither, the queues stay as they are.
    type: raw
  state:
    description: V(absent) removes every pool, and leaves the teams' namespaces and their work in place.
    type: str
    choices: [present, absent]
    default: present
  preflight:
    description: Only make the refusals that need no operator, and change nothing.
    type: bool
    default: false
  borrower_grace_seconds:
    description: The longest that a borrowing pod may take to stop.
    type: raw
    default: 30
  tolerations:
    description: Keys of taints that any team's pod may tolerate.
    type: list
    elements: str
    default: []
  exclusive:
    description: Refuse GPU pods in namespaces that are neither a team's nor exempt.
    type: bool
    default: false
  exempt_namespaces:
    description: Namespaces that may use GPUs although O(exclusive) is set.
    type: list
    elements: str
    default: [kube-system, gpu-operator, nvidia-gpu-operator, habana-ai-operator, kube-amd-gpu]
  member_rules:
    description: RBAC rules that members get in their namespace, beside the built-in ones.
    type: list
    elements: dict
    default: []
  timeout:
    description: Seconds to wait for the policies to take effect, and for nodes to be divided.
    type: raw
    default: 600
"""

EXAMPLES = r"""
- name: Give one team sixteen H100s, and eight more while they are idle
  accel.fleet.accel_pools:
    pools:
      - {name: production, select: {model: h100}}
      - {name: experimental, borrows: production}
    teams:
      - {name: vision, groups: [vision], pools: {production: 16, experimental: 8}, default_pool: production}
"""

RETURN = r"""
changes:
  description: What was changed, or in check mode would be.
  returned: when pools are declared
  type: list
  elements: str
pending:
  description: Nodes that cannot be divided yet, each with the reason.
  returned: always
  type: list
  elements: str
notes:
  description: What the administrator should know, such as what a pod must say where nothing fills it in.
  returned: when pools are declared
  type: list
  elements: str
without_rdma:
  description: Those of the notes that name a pool whose pods get less RDMA than its nodes have.
  returned: when pools are declared
  type: list
  elements: str
pools:
  description: Each pool's name, lender, number of nodes, resource names, RDMA resource and network.
  returned: when pools are declared
  type: list
  elements: dict
"""
