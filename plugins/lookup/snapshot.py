# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: snapshot
short_description: Read the facts in a snapshot
description:
  - Gives each host's C(ansible_facts.accel) as the playbook C(report) saved it, for use without the fleet.
options:
  _terms:
    description: A snapshot, or the folder that holds C(snapshot.json).
    type: list
    elements: str
    required: true
author: The accel.fleet maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: See what a host would be given for inference
  ansible.builtin.debug:
    msg: "{{ lookup('accel.fleet.snapshot', 'reports')['gpu-1'] | accel.fleet.recipe(intent='inference') }}"
"""

RETURN = r"""
_raw:
  description: For each snapshot, the facts of every host that answered, by its inventory name.
  type: list
  elements: dict
"""

from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..module_utils._errors import FleetError
from ..plugin_utils._report.snapshot import read


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **options: Any) -> list[dict[str, Any]]:
        try:
            snapshots = [read(term) for term in terms]
        except FleetError as error:
            raise AnsibleLookupError(str(error)) from None
        return [{name: host["facts"] for name, host in each["hosts"].items() if "facts" in host} for each in snapshots]
