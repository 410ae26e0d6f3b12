#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_apply
short_description: Bring a host to its whole recipe
description:
  - Sets up the RDMA stack, the accelerator driver, the container runtime and the tuning, in that order, with as few
    package transactions as the order allows.
  - In check mode it is the plan, and makes every refusal that a real run would.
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
  version:
    description:
      - The driver branch or exact version. Overrides C(accel_driver_version).
      - Unset keeps what is installed.
    type: raw
  rollback:
    description:
      - Go back to the last verified state before the latest change, from cached packages.
      - Repeating it changes nothing.
    type: bool
    default: false
  offers:
    description: Also ask the repositories which versions they have. One host of each kind does, once in a run.
    type: bool
    default: false
  slurm_only:
    description: Internal, so do not set it. Converge only slurmd's settings, as the playbook C(slurm) does.
    type: bool
    default: false
  kernel:
    description:
      - Install this kernel release with its modules, and boot it by default. Overrides C(accel_kernel).
      - V(latest) is the newest patch release of the running series and flavour.
    type: str
"""

EXAMPLES = r"""
- name: Show what would change, with versions and file contents
  accel.fleet.accel_apply:
  check_mode: true
  diff: true

- name: Do what harms no running work, and download the rest
  accel.fleet.accel_apply:
    intent: multiNodeTraining
    safe: true

- name: Do the rest, on a drained host
  accel.fleet.accel_apply:
    intent: multiNodeTraining
    restart: true
  register: applied

- name: Reboot once, if anything needs it
  ansible.builtin.reboot:
  when: applied.needs == "reboot"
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
  sample: [{component: driver, type: package, name: nvidia-open-580, change: install 580.178.04-1, needs: none}]
verified:
  description: Whether nothing differs, nothing is pending and the live checks pass.
  returned: success
  type: bool
offers:
  description: The versions on offer by component, and under C(branches) the drivers of every branch.
  returned: with O(offers)
  type: dict
pending:
  description: What waits for a restart or a reboot. docs/nodes.md lists the further return values.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._node_module import run


def main() -> None:
    run("accel_apply")


if __name__ == "__main__":
    main()
