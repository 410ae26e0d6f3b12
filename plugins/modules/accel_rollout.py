# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_rollout
short_description: (Internal) Take one step of a rolling change
description:
  - The steps of which the role C(accel.fleet.accel_node) and the collection's playbooks are made.
  - Steps record a host's failure and return normally, so that the run can end with a table of all hosts.
    O(step=result) and O(step=verdict) turn the record into a failure.
  - It reads the fleet-wide C(accel_*) variables.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.internal
options:
  step:
    description: The step. Run V(gate), V(table) and V(release) with C(run_once).
    type: str
    required: true
    choices:
      gate: Stop everything if a cluster has failed its preflight.
      plan: Find what differs and make every refusal. Match the host to its Node.
      plan_failed: Give a failed row to a host on which the plan could not start.
      stage: Apply what harms no running work, and download the rest.
      schedule: Arrange the hosts that need a restart or a reboot in batches.
      disrupt: Cordon, drain, change, reboot, verify and uncordon. Run it for one batch at a time.
      resume: Verify and return a host that was kept drained until Slurm knew its new devices.
      probe: Send frames over the host's rails.
      prove: Judge every host's rails from what the probes saw.
      record: Put in a cluster's row of the table how one of its stages has ended.
      record_failure: Mark a cluster as failed.
      record_error: Keep why a host could not be surveyed, for the report or the mirror's list.
      result: Return the host's state, and fail with the reason if it has failed.
      verdict: Fail the host if the table says that it has failed.
      table: Print a row for each host and cluster.
      release: Write off the nodes named in C(accel_write_off), or list the nodes that are out.
  operation:
    description: What the rollout does, one of V(converge), V(kernel), V(rollback), V(uninstall) and V(slurm).
    type: str
    default: converge
  row:
    description: For O(step=record), the cluster's hardware, driver, state and reason. Unset keeps them.
    type: dict
  pending:
    description: For O(step=record), what the stage has left undone.
    type: list
    elements: str
    default: []
  reason:
    description:
      - For O(step=plan_failed), O(step=record_failure) and O(step=record_error), the cause.
      - For O(step=record), what the row must say even if it is verified.
    type: str
    default: ""
attributes:
  check_mode:
    description: Reports what differs on each host, and what mending it needs.
    support: full
  diff_mode:
    description: The plan shows the difference in each file.
    support: full
"""

EXAMPLES = r"""
- name: Plan
  accel.fleet.accel_rollout:
    step: plan

- name: Stop where a host was refused
  accel.fleet.accel_rollout:
    step: result
"""

RETURN = r"""
state:
  description: V(verified), V(pending) or V(failed).
  type: str
  returned: by the steps that work on a host
reason:
  description: Why the host is not verified.
  type: str
  returned: with RV(state)
needs:
  description: V(none), V(restart) or V(reboot).
  type: str
  returned: by O(step=result), and by O(step=plan) in check mode
batches:
  description: The hosts of each batch, in order.
  type: list
  elements: list
  returned: by O(step=schedule)
rows:
  description: Hardware, driver, state and reason, by host or cluster. In check mode also the plan.
  type: dict
  returned: by O(step=table)
released:
  description: The Nodes that were written off.
  type: list
  elements: str
  returned: by O(step=release)
"""
