# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_cluster_identity
short_description: (Internal) Check that a kubeconfig leads to the inventory's cluster
description:
  - Without O(answers) it checks C(accel_cluster_id), or else chooses a few of the cluster's hosts to ask who they are.
  - With O(answers) it fails if those that run a kubelet are not Nodes of the cluster.
  - It changes nothing, and runs on the controller.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.internal
options:
  answers:
    description: The results of a loop over RV(hosts) that ran RV(question) on each.
    type: list
    elements: dict
"""

EXAMPLES = r"""
- name: Choose the hosts to ask
  accel.fleet.accel_cluster_identity:
"""

RETURN = r"""
hosts:
  description: The hosts to ask.
  returned: without O(answers)
  type: list
  elements: str
question:
  description: The shell command to run on each.
  returned: without O(answers)
  type: str
"""
