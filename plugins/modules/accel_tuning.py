#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_tuning
short_description: Tune a host for its accelerator, workload and cloud
description:
  - Sets sysctls, kernel arguments, the CPU governor and unit limits, and verifies the live values.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.node
options:
  intent:
    description: What the host is tuned for, V(inference) or V(multiNodeTraining). Overrides C(accel_intent).
    type: str
  engine:
    description:
      - The container engine, one of V(containerd), V(docker), V(crio), V(podman), V(k3s), V(rke2) and V(microk8s).
      - Overrides C(accel_engine). By default it is the one that the kubelet uses.
    type: str
  install:
    description: With V(false), configure only. Packages and repositories are neither added nor removed.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Tune for the accelerator alone
  accel.fleet.accel_tuning:

- name: Tune for training on EKS
  accel.fleet.accel_tuning:
    intent: multiNodeTraining
    service: eks
"""

RETURN = r"""
needs:
  description: What it takes for all changes to be in effect. In check mode, what the whole plan would take.
  returned: success
  type: str
  choices: [none, restart, reboot]
plan:
  description: Each change made or, in check mode, to be made.
  returned: success
  type: list
  elements: dict
  sample: [{component: tuning, type: sysctl, name: vm.swappiness, change: set from 60 to 1, needs: none}]
verified:
  description: Whether nothing differs, nothing is pending and the live checks pass.
  returned: success
  type: bool
pending:
  description: What waits for a restart or a reboot. docs/nodes.md lists the further return values.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._node_module import run


def main() -> None:
    run("accel_tuning")


if __name__ == "__main__":
    main()
