#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_evidence
short_description: Collect what a vendor's ticket needs from a faulty host
description:
  - Checks the host's health, and packs a one-page summary, the kernel's and Fabric Manager's logs, the vendor's bug
    report and, on an idle host, its shortest diagnostic into one archive on the host.
  - The archive is readable by its owner alone. The folder keeps the newest three.
  - The same faults in the same boot get no second archive.
options:
  dest:
    description: The folder on the host.
    type: path
    default: /var/lib/accel-fleet-evidence
  timeout:
    description: Seconds for collecting, after the health check. What is not there by then is named in RV(missing).
    type: int
    default: 600
  max_size:
    description: Mebibytes that the parts may have together. Logs keep their ends.
    type: int
    default: 64
  root:
    description: Read and write beneath this directory, and run no program.
    type: path
  key:
    description: Filled in by the action plugin. Do not set it.
    type: str
  files:
    description: Filled in by the action plugin. Do not set it.
    type: dict
attributes:
  check_mode:
    description: Returns the summary, and collects nothing.
    support: full
author: The accel.fleet maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Collect before the reboot
  accel.fleet.accel_evidence:
  become: true
  register: evidence

- name: Show what to paste into the ticket
  ansible.builtin.debug:
    var: evidence.summary
"""

RETURN = r"""
path:
  description: The archive on the host.
  returned: success, except in check mode
  type: str
summary:
  description: The machine, its faults, and the serial and seat of each faulty part.
  returned: success
  type: str
missing:
  description: The parts that were cut or left out, each with the reason. The archive has this list too.
  returned: changed
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._errors import FleetError
from ..module_utils._host import Host
from ..module_utils._remedy import evidence
from ..module_utils._remedy.options import EVIDENCE_OPTIONS


def perform(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    host = Host(params["root"])
    if path := evidence.find(host, params["dest"], params["key"]):
        return {"changed": False, "path": path}
    if check_mode:
        return {"changed": True, "missing": []}
    collection, name = (
        evidence.Collection(host, params["timeout"], params["max_size"] << 20),
        evidence.new_name(params["key"]),
    )
    collection.collect(params["files"] or {})
    path = evidence.keep(host, params["dest"], name, collection.packed(name))
    return {"changed": True, "path": path, "missing": collection.missing}


def main() -> None:
    module = AnsibleModule(EVIDENCE_OPTIONS, supports_check_mode=True)
    try:
        result = perform(module.params, module.check_mode)
    except (FleetError, OSError) as error:
        module.fail_json(msg=f"Could not collect the evidence: {error}")
    module.exit_json(**result)


if __name__ == "__main__":
    main()
