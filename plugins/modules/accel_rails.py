#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_rails
short_description: Give the RDMA cards beside the accelerators their addresses, routes and NCCL settings
description:
  - Finds the rails from the PCIe topology, and sets them up through the host's netplan, systemd-networkd or
    NetworkManager. The collection's page docs/rails.md describes the declaration.
  - The management link and the default route are never changed. A change after which the controller can't connect
    again undoes itself on the host.
  - Addresses are checked against those of every host in the group C(accel_nodes) before anything changes.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.node
options:
  rails:
    description: The declaration, as a map or V(true). V(false) removes what we set up. Overrides C(accel_rails).
    type: raw
  rail_host:
    description: This host's offset in each subnet. Overrides C(accel_rail_host).
    type: raw
  rail_addresses:
    description: Each rail's address with its prefix length. Overrides C(accel_rail_addresses).
    type: raw
  prove:
    description:
      - Also check each rail's link, and send a full-sized frame to up to three other hosts on it.
      - A fault fails the task.
      - The play's other hosts must have their addresses by then, so use it in a second task.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Set the rails up, unless that would disturb a job
  accel.fleet.accel_rails:
    rails: {subnets: [10.10.0.0/16], mtu: 9000}
    safe: true

- name: Prove them, once every host has its addresses
  accel.fleet.accel_rails:
    rails: {subnets: [10.10.0.0/16], mtu: 9000}
    safe: true
    prove: true
"""

RETURN = r"""
needs:
  description: V(restart) if a rail that is in use has yet to change, which takes a drained host.
  returned: success
  type: str
  choices: [none, restart, reboot]
plan:
  description: Each change made or, in check mode, to be made.
  returned: success
  type: list
  elements: dict
  sample: [{component: rails, type: rail, name: rail 0 (ens1), change: "give 10.10.0.5/24", needs: none}]
verified:
  description: Whether nothing differs, nothing is pending and the live checks pass.
  returned: success
  type: bool
pending:
  description: What waits for a drain. docs/nodes.md lists the further return values.
  returned: success
  type: list
  elements: str
rails:
  description: The rails in their order, under C(rails), and what they share. Null where none is declared.
  returned: success
  type: dict
  sample:
    rails: [{number: 0, interface: ens1, device: mlx5_0, address: 10.10.0.5/24, gateway: null, table: 101}]
    mtu: 9000
    nccl: {NCCL_IB_HCA: "=mlx5_0"}
"""

from ..module_utils._node_module import run


def main() -> None:
    run("accel_rails")


if __name__ == "__main__":
    main()
