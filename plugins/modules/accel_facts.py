#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_facts
short_description: Find a host's accelerators, RDMA NICs, platform and container engine
description:
  - Reads sysfs, procfs, DMI and os-release. It needs no driver, no C(lspci) and no network, and changes nothing.
  - It works without privileges. What only root may read is then null or C(unknown).
author: The accel.fleet maintainers (!UNKNOWN)
options:
  root:
    description: Read beneath this directory and leave the running system alone.
    type: path
  engine:
    description: The container engine to describe. V(auto) finds the one that the kubelet uses.
    type: str
    default: auto
    choices: [auto, containerd, docker, crio, podman, k3s, rke2, microk8s]
  foreign_files:
    description:
      - For the collection's own action plugins. Also return the engine's configuration files.
      - They may hold passwords, so set C(no_log) on a task that asks for them.
    type: bool
    default: false
attributes:
  check_mode:
    description: Runs in check mode, with the same result.
    support: full
  facts:
    description: Sets C(ansible_facts.accel).
    support: full
"""

EXAMPLES = r"""
- name: Find the accelerators
  accel.fleet.accel_facts:

- name: Show each accelerator's closest NIC
  ansible.builtin.debug:
    msg: "{{ item.model }} {{ item.address }} uses {{ item.closest_nic }}"
  loop: "{{ ansible_facts.accel.accelerators }}"
"""

RETURN = r"""
ansible_facts:
  description: The facts, under the one key C(accel).
  returned: always
  type: dict
  contains:
    accel:
      description: The collection's page docs/facts.md describes every key.
      type: dict
      sample:
        os: {id: ubuntu, version: "24.04", family: debian, immutable: false}
        platform: metal
        accelerators:
          - {address: "0000:18:00.0", vendor: nvidia, model: h100, pci_id: "10de:2330", numa: 0}
        nics:
          - {address: "0000:19:00.0", vendor: mellanox, model: connectx-7, numa: 0}
        nvswitches: 4
files:
  description: Each foreign file by its path, in base64, or null where there is none.
  returned: when O(foreign_files=true)
  type: dict
"""


from ansible.module_utils.basic import AnsibleModule

from ..module_utils._errors import FleetError
from ..module_utils._facts.container_engine import ENGINES
from ..module_utils._facts.gather import report
from ..module_utils._host import Host


def main() -> None:
    spec = {
        "root": {"type": "path"},
        "engine": {"type": "str", "default": "auto", "choices": ["auto", *ENGINES]},
        "foreign_files": {"type": "bool", "default": False},
    }
    module = AnsibleModule(spec, supports_check_mode=True)
    try:
        result = report(Host(module.params["root"]), module.params["engine"], module.params["foreign_files"])
    except FleetError as error:
        module.fail_json(msg=str(error), **error.details)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
