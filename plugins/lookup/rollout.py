# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: rollout
short_description: (Internal) Read the progress of this run's rollout
description:
  - The keywords C(hosts) and C(serial) see no host's variables, so the collection's playbooks ask here.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.internal
options:
  _terms:
    description:
      - V(proceed) is false after any refusal or failed node, and for a cluster that has itself failed.
      - V(failure) is why this cluster has failed, or else empty.
      - V(batches) is a list of the hosts of each batch that is to be disrupted.
      - V(hosts) and V(serial) are the same batches as values for the play keywords of those names.
      - V(unfinished) is the hosts that have work after the plan, and V(summary) those that the closing play needs.
      - V(rails) is the verified hosts that have rails to prove.
      - V(slurm) is the hosts with slurmd, V(slurm_controller) this host's or else itself, and V(slurm_changes) whether
        any of Slurm's files is to change. V(held) is whether a host stays drained until then.
      - V(planned) is whether any host has been planned. V(surveyed_in_slurm) is the hosts that a survey found in Slurm.
      - V(tested) is the hosts that are tested over SSH. V(sweeps) counts their sweeps, and V(swept) ends them.
      - V(suspects) is the hosts whose tasks work on nodes that may need a repair. V(relays) is those that are to speak
        in Slurm for a host that is down.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Go on only if nothing has failed
  ansible.builtin.include_role:
    name: accel.fleet.gpu_operator
  when: lookup('accel.fleet.rollout', 'proceed')
"""

RETURN = r"""
_raw:
  description: The answer to each term.
  type: list
  elements: raw
"""

from collections.abc import Callable, Sequence
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..plugin_utils._rollout.cluster_rows import read_row
from ..plugin_utils._rollout.entries import RolloutLedger
from ..plugin_utils._rollout.rails.stages import provable

STAGES = ("nodes", "slurm", "operators", "pools", "fabric")


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **kwargs: Any) -> list[Any]:
        ledger = RolloutLedger()
        batches = ledger.read("batches") or []
        host = (variables or {}).get("inventory_hostname", "")
        row = read_row(ledger, host)
        clusters = (variables or {}).get("groups", {}).get("accel_clusters", ())

        def campaign() -> dict[str, Any]:
            from ..plugin_utils._validate.sweeps import read_state  # Ansible compiles it anew in each run.

            return dict(read_state(ledger) or {})

        def slurm_alone() -> bool:
            return not ledger.planned() and "slurm" in (variables or {}).get("ansible_run_tags", ())

        answers: dict[str, Callable[[], Any]] = {
            "proceed": lambda: not ledger.halted() and row.get("state") != "failed",
            "failure": lambda: (row["reason"] or "It has failed.") if row.get("state") == "failed" else "",
            "batches": lambda: batches,
            # A play must have a pattern and a size even when it has nothing to do.
            "hosts": lambda: [host for batch in batches for host in batch] or ["!all"],
            "serial": lambda: [len(batch) for batch in batches] or [1],
            "unfinished": lambda: ledger.unfinished() or ["!all"],
            "rails": lambda: list(provable(ledger)) or ["!all"],
            "slurm": lambda: ["accel_nodes"] if slurm_alone() else ledger.slurm_nodes() or ["!all"],
            "surveyed_in_slurm": lambda: ledger.values("in_slurm") or ["!all"],
            "planned": lambda: bool(ledger.planned()),
            "slurm_controller": lambda: (ledger.read("slurm_surveys", host) or {}).get("controller") or host,
            "slurm_changes": lambda: bool(ledger.read("slurm_changes", "all")),
            "held": lambda: any(ledger.values("held")),
            "tested": lambda: campaign().get("hosts") or ["!all"],
            "sweeps": lambda: campaign().get("sweeps", 0),
            "swept": lambda: campaign().get("done", True),
            "suspects": lambda: ledger.read("repair", "owners") or ["!all"],
            "relays": lambda: [each["peer"] for each in ledger.values("repair_relays")] or ["!all"],
            "summary": lambda: [*ledger.notable(), *clusters] or ["!all"],
        }
        if unknown := [term for term in terms if term not in answers]:
            raise AnsibleLookupError(f"'{unknown[0]}' is not one of: {', '.join(answers)}.")
        if "summary" in terms and not (ledger.planned() or any(read_row(ledger, name) for name in clusters)):
            self._say_if_no_stage_was_picked((variables or {}).get("ansible_run_tags", ()))
        return [answers[term]() for term in terms]

    def _say_if_no_stage_was_picked(self, tags: Sequence[str]) -> None:
        """A warning and no error, since the tags may be those of a playbook that imports ours."""
        if tags and not set(tags) & {*STAGES, "all", "tagged"}:
            self._display.warning(
                f"No stage of accel.fleet has the tag {' or '.join(tags)}, so none has run. "
                f"Its tags are {', '.join(STAGES)}."
            )
