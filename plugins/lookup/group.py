# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: group
short_description: (Internal) Return a play's host pattern, after checking the inventory for mistakes
description:
  - Ansible only warns of a group that it does not find, and the run then succeeds without those hosts.
  - This refuses a misspelt C(accel_nodes) or C(accel_clusters), an inventory that has neither, and an INI file that
    starts with a byte-order mark.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.internal
options:
  _terms:
    description: Host patterns.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Work on the fleet's hosts
  hosts: "{{ lookup('accel.fleet.group', 'accel_nodes') }}"
  roles:
    - accel.fleet.accel_node
"""

RETURN = r"""
_raw:
  description: The patterns as they were given.
  type: list
  elements: str
"""

from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..module_utils._errors import FleetError
from ..plugin_utils._ansible.inventory import refuse_misread
from ..plugin_utils._config.policy import Policy


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **kwargs: Any) -> list[str]:
        known = variables or {}
        sliced = self._templar.template(known.get(Policy.sliced.name))
        try:
            # A slice of an inventory may well lack both groups.
            sources = () if Policy.sliced.read(sliced) else known.get("ansible_inventory_sources") or ()
            refuse_misread(sources, known.get("groups") or {})
        except FleetError as error:
            raise AnsibleLookupError(str(error)) from None
        return terms
