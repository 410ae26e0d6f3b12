#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_cabling
short_description: Find crossed, missing and slow cables, with no plan of the fabric
description:
  - Asks an InfiniBand fabric with C(ibnetdiscover), and a host's Ethernet rails with C(lldpctl). It only reads.
  - One host sees a whole InfiniBand fabric, but over LLDP only its own neighbours. The playbook C(accept) joins what
    all hosts see.
  - A fabric that refuses the queries, or is not built in rails, is not known. A finding does not fail the task.
options:
  root:
    description: Read beneath this directory, O(capture) too. None of its programs runs.
    type: path
  capture:
    description:
      - The path on the host of a saved listing of C(ibnetdiscover), with or without C(-p), in place of asking the
        fabric. It may have up to 128 MiB.
      - Its hosts go by the first word of their adapters' descriptions.
    type: path
  discover:
    description: V(false) leaves C(ibnetdiscover) out, and gives only the host's own ports and LLDP neighbours.
    type: bool
    default: true
attributes:
  check_mode:
    description: Runs in check mode, with the same result.
    support: full
author: The accel.fleet maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Check a listing that the vendor has sent
  accel.fleet.accel_cabling:
    capture: /tmp/ibnetdiscover.txt
  register: cabling
  failed_when: cabling.status != 'sound'
"""

RETURN = r"""
status:
  description: C(faulty), C(unknown) or C(sound).
  returned: success
  type: str
findings:
  description: In the form of M(accel.fleet.accel_health), each with its C(host), which is empty for the fabric's own.
  returned: success
  type: list
  elements: dict
  sample:
    - {host: gpu-3, check: cable-missing, severity: degraded, device: "mlx5_2:1", summary: Rail 2 is missing,
       evidence: Its peers have it on leaf-2, action: Cable it to leaf-2.}
groups:
  description: The hosts that share leaves, each group with its C(name), its C(hosts) and its C(leaves).
  returned: success
  type: list
  elements: dict
ports:
  description: The host's own rails, with their LLDP neighbours. Empty with O(capture).
  returned: success
  type: list
  elements: dict
links:
  description: Each adapter of the listing, with its host, port, switch, switch port and rate.
  returned: success
  type: list
  elements: dict
trunks:
  description: Each link between two switches.
  returned: success
  type: list
  elements: dict
switches:
  description: The switches' names, by their GUIDs.
  returned: success
  type: dict
causes:
  description: Why the cabling, or some of it, is not known.
  returned: success
  type: list
  elements: str
damage:
  description: Why the listing is not whole. Empty if it is.
  returned: success
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._cabling.survey import survey
from ..module_utils._errors import FleetError
from ..module_utils._facts.gather import gather
from ..module_utils._host import Host


def main() -> None:
    spec = {"root": {"type": "path"}, "capture": {"type": "path"}, "discover": {"type": "bool", "default": True}}
    module = AnsibleModule(spec, supports_check_mode=True)
    try:
        host = Host(module.params["root"])
        facts = gather(host)
        name = (facts["hostname"] or "").partition(".")[0]
        result = survey(host, facts, name, module.params["capture"], module.params["discover"])
    except FleetError as error:
        module.fail_json(msg=str(error), **error.details)
    module.exit_json(changed=False, **result)


if __name__ == "__main__":
    main()
