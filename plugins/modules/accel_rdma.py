#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_rdma
short_description: Install the RDMA stack, and lift the limit on locked memory
description:
  - Installs DOCA-OFED, MLNX_OFED, the inbox stack or EFA, and has an existing GPU driver rebuilt against it.
  - The NIC driver is never reloaded on a running host, since the management link may depend on it.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.node
options:
  engine:
    description:
      - The container engine, one of V(containerd), V(docker), V(crio), V(podman), V(k3s), V(rke2) and V(microk8s).
      - Overrides C(accel_engine). By default it is the one that the kubelet uses.
    type: str
  version:
    description:
      - The release of DOCA, MLNX_OFED or the EFA installer. Overrides C(accel_rdma_version).
      - Unset keeps what is installed.
    type: raw
  stack:
    description: One of V(doca), V(mlnx-ofed), V(inbox), V(efa) and V(none). Overrides C(accel_rdma_stack).
    type: str
"""

EXAMPLES = r"""
- name: Install the right RDMA stack
  accel.fleet.accel_rdma:

- name: Use the kernel's own drivers
  accel.fleet.accel_rdma:
    stack: inbox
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
  sample: [{component: rdma, type: kernel_module, name: ib_umad, change: load, needs: none}]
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
    run("accel_rdma")


if __name__ == "__main__":
    main()
