#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_health
short_description: Check a host's accelerators and RDMA ports
description:
  - Judges NVIDIA, Gaudi and AMD devices by the kernel log, sysfs and the vendor's tool.
  - It changes nothing but C(/var/lib/accel-fleet-survey.json), where it keeps serials and counters for the next check.
  - A query that fails or hangs gives C(unknown), never C(healthy). A finding does not fail the task.
options:
  root:
    description:
      - Read beneath this directory, with C(var/log/dmesg) as the kernel log.
      - None of its programs runs, and no vendor's tool except one named by O(nvidia_smi).
    type: path
  nvidia_smi:
    description: The program, where it is off the path. Defaults to the variable C(accel_health_nvidia_smi).
    type: path
  timeout:
    description: Seconds that each command may take. Defaults to the variable C(accel_health_timeout), or 30.
    type: int
  expect:
    description:
      - What this type of machine has, with any of the keys C(accelerators), C(nvlinks), C(rdma_ports),
        C(rdma_rate_gbps) and C(acs). Defaults to the variable C(accel_health_expect).
    type: dict
  ignore:
    description:
      - Checks whose findings are only notes, such as V(xid-109). Defaults to the variable C(accel_health_ignore).
    type: list
    elements: str
  drift:
    description: Also plan the host's recipe, to see whether its tuning is in force and which changes are pending.
    type: bool
    default: false
  offers:
    description: With O(drift), also ask the repositories for newer versions, unless C(accel_offers) is false.
    type: bool
    default: false
  since:
    description:
      - The RV(counters) of an earlier check. Errors are then judged by their rise since that one, and not since the
        last.
    type: dict
  keep_counters:
    description: V(false) leaves the last check's counters, so that the next one still tells of their rise.
    type: bool
    default: true
  knowledge:
    description: Internal, so do not set it. The action plugin fills in the vendors' data.
    type: dict
attributes:
  check_mode:
    description: Runs in check mode, with the same result, and then keeps nothing.
    support: full
author: The accel.fleet maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Check the host
  accel.fleet.accel_health:
    expect: {accelerators: 8, rdma_ports: 8, rdma_rate_gbps: 400}
  become: true
  register: health
  failed_when: health.status != 'healthy'
"""

RETURN = r"""
status:
  description: The worst severity among the findings, in the order failed, unknown, degraded; or healthy.
  returned: success
  type: str
findings:
  description: Worst first. The severity is failed, unknown, degraded or note.
  returned: success
  type: list
  elements: dict
  sample:
    - {check: remap-failure, severity: failed, device: "0000:18:00.0", summary: Row remapping failed,
       evidence: "remapped_rows/remapped_row_failure: Yes", action: Drain the node and have the accelerator replaced.}
counts:
  description: Accelerators expected, on the bus and in the driver. Null is not known.
  returned: success
  type: dict
devices:
  description: Address, name, temperature, firmware, UUID, serial and seat of each device that its tool lists.
  returned: success
  type: list
  elements: dict
ports:
  description: State, rate, GUID and firmware of each RDMA port, and what mlxlink says of a rail.
  returned: success
  type: list
  elements: dict
counters:
  description: The error counters of ports and PCIe links, with their time and the boot.
  returned: success
  type: dict
driver:
  description: The loaded driver's version.
  returned: success
  type: str
slurm:
  description: Under C(nodes), the name, state and reason of the host in Slurm; or an C(error). Null without slurmd.
  returned: success
  type: dict
identities:
  description: The UUID, serial and seat of each accelerator by its address, also of one that has left the bus.
  returned: success
  type: dict
repairs:
  description: The text of the history that the playbook C(repair) keeps on a host that has no Node. Null without one.
  returned: success
  type: str
pending:
  description: The changes that the playbook C(nodes) would make or finish.
  returned: when O(drift=true)
  type: list
  elements: str
versions:
  description: The versions of the driver, the RDMA stack and the container toolkit.
  returned: when O(drift=true)
  type: dict
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._errors import FleetError
from ..module_utils._facts.gather import gather
from ..module_utils._facts.shapes import Facts
from ..module_utils._health.checkup import Checkup
from ..module_utils._health.options import OPTIONS
from ..module_utils._host import Host
from ..module_utils._repair_files import HISTORY
from ..module_utils._slurm.client import Client, SlurmError


def _in_slurm(host: Host, facts: Facts, timeout: int) -> dict[str, Any] | None:
    try:
        return Client(host, facts["slurm"], timeout).standing() if host.live and facts["slurm"]["present"] else None
    except SlurmError as error:
        return {"nodes": [], "error": str(error)}


def main() -> None:
    module = AnsibleModule(OPTIONS, supports_check_mode=True)
    try:
        host = Host(module.params["root"])
        facts = gather(host)
        checkup = Checkup(host, facts, module.params)
        result = {**checkup.run(), "slurm": _in_slurm(host, facts, module.params["timeout"])}
        result["repairs"] = host.value(HISTORY) or None
        if not module.check_mode and module.params["keep_counters"]:
            checkup.remember(result)
        elif not module.check_mode:
            checkup.remember_hardware()
    except FleetError as error:
        module.fail_json(msg=str(error), **error.details)
    module.exit_json(changed=False, ansible_facts={"accel": facts}, **result)


if __name__ == "__main__":
    main()
