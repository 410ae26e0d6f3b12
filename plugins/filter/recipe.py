# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: recipe
short_description: The wanted state of a host, from its facts
description:
  - A pure function that touches no host, so it works on saved facts too.
  - Each fleet-wide variable that shapes a recipe is a keyword, without its C(accel_) prefix.
author: The accel.fleet maintainers (!UNKNOWN)
options:
  _input:
    description: C(ansible_facts.accel), or C(ansible_facts) whole.
    type: dict
    required: true
  intent:
    description: V(inference) or V(multiNodeTraining).
    type: str
  service:
    description: V(auto), V(none), V(eks), V(gke), V(aks), V(oke) or V(openshift).
    type: str
"""

EXAMPLES = r"""
- name: Show which layer each value comes from
  ansible.builtin.debug:
    msg: "{{ (ansible_facts.accel | accel.fleet.recipe(intent='inference', driver_version=580)).origins }}"
"""

RETURN = r"""
_value:
  description: C(resources) in their order, C(choices), C(owners), C(notes), and C(origins), the layer of each value.
  type: dict
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeGuard

from ansible.errors import AnsibleFilterError

from ..module_utils._errors import FleetError
from ..module_utils._facts.shapes import Facts
from ..plugin_utils._base.inputs import suggestion
from ..plugin_utils._config.settings import Settings
from ..plugin_utils._recipe.resolve import Recipe, resolve


def _are_facts(value: Any) -> TypeGuard[Facts]:
    return isinstance(value, Mapping) and {"os", "accelerators"} <= set(value)


def recipe(facts: Any, **options: Any) -> Recipe:
    facts = facts.get("accel", facts) if isinstance(facts, Mapping) else None
    if not _are_facts(facts):
        raise AnsibleFilterError("accel.fleet.recipe takes ansible_facts.accel. Run accel.fleet.accel_facts first.")
    known = Settings.declared()
    for name in options:
        if name not in known:
            raise AnsibleFilterError(f"accel.fleet.recipe has no keyword {name}.{suggestion(name, known)}")
    try:
        return resolve(facts, Settings.parse({}, options))
    except FleetError as error:
        raise AnsibleFilterError(str(error)) from None


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"recipe": recipe}
