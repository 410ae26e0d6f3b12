#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_trial
short_description: (Internal) Run a host's part of a validation over SSH
description:
  - Starts a process that runs the tests, and that removes every trace when it is told to or hears nothing more.
extends_documentation_fragment: accel.fleet.internal
options:
  step:
    description: What to do.
    type: str
    required: true
    choices: [look, start, exchange, end]
  run:
    description: The run that claims the host.
    type: str
  path:
    description: Folders in which to look for programs first.
    type: list
    elements: str
    default: []
  interface:
    description: The interface over which hosts meet, if it is not the default route's.
    type: str
  keys:
    description: The files of the run's key pair.
    type: dict
  order:
    description: The test that should run now, as JSON.
    type: str
  seconds:
    description: For V(start), how long the claim outlasts the last call. For V(exchange), how long to wait.
    type: int
    default: 0
attributes:
  check_mode:
    description: Whether it runs in check mode.
    support: partial
    details: Only the step V(look) runs.
author: The accel.fleet maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: See what the host could be tested with
  accel.fleet.accel_trial:
    step: look
"""

RETURN = r"""
facts:
  description: The host's facts.
  returned: for O(step=look)
  type: dict
outfit:
  description: Its accelerators, their users, its rails, its programs and its container engine.
  returned: for O(step=look)
  type: dict
claimed:
  description: False if another run is testing the host.
  returned: for O(step=start)
  type: bool
outcome:
  description: How the order ended, or null while it runs.
  returned: for O(step=exchange)
  type: dict
"""

import json
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._errors import FleetError
from ..module_utils._facts.gather import gather
from ..module_utils._host import Host
from ..module_utils._trials import agent
from ..module_utils._trials.outfit import outfit


def perform(params: dict[str, Any]) -> dict[str, Any]:
    host, step, run = Host(), params["step"], params["run"]
    if step == "look":
        facts = gather(host)
        return {"facts": facts, "outfit": outfit(host, facts, params["path"], params["interface"])}
    if step == "start":
        return {"claimed": agent.start(host, gather(host), run, params["keys"], params["seconds"])}
    if step == "exchange":
        return {"outcome": agent.exchange(host, run, json.loads(params["order"]), params["seconds"])}
    agent.end(host, run)
    return {}


def main() -> None:
    spec = {
        "step": {"type": "str", "required": True, "choices": ["look", "start", "exchange", "end"]},
        "run": {"type": "str"},
        "path": {"type": "list", "elements": "str", "default": []},
        "interface": {"type": "str"},
        "keys": {"type": "dict", "no_log": True},
        "order": {"type": "str"},
        "seconds": {"type": "int", "default": 0},
    }
    module = AnsibleModule(spec, supports_check_mode=True)
    if module.check_mode and module.params["step"] != "look":
        module.exit_json(changed=False, skipped=True)
    try:
        result = perform(module.params)
    except (FleetError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, **result)


if __name__ == "__main__":
    main()
