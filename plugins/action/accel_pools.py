# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Converge a cluster's pools and teams, or only make the refusals."""

from __future__ import annotations

from typing import Any

from ..module_utils._errors import FleetError
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._base.intents import of_cluster
from ..plugin_utils._base.nested import plain
from ..plugin_utils._config.clusters import SharingVariables
from ..plugin_utils._config.policy import Policy
from ..plugin_utils._config.roles.pools import PoolsVariables
from ..plugin_utils._config.settings import Settings
from ..plugin_utils._disruption.forecast import disturbances
from ..plugin_utils._disruption.gate import Gate
from ..plugin_utils._kube.client import Cluster
from ..plugin_utils._pool_spec.spec import Sharing, parse, taint_keys
from ..plugin_utils._pools.admission import PoolOptions
from ..plugin_utils._pools.converge import converge, preflight, refuse_forgetting_teams
from ..plugin_utils._saved.cluster_parts import note_part

OPTIONS = {
    **{key: {"type": "raw"} for key in (*SharingVariables.declared(), *PoolsVariables.declared())},
    "preflight": {"type": "bool", "default": False},
}


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self) -> dict[str, Any]:
        self.check_names()
        given = plain(self.options(OPTIONS))
        role, declared = PoolsVariables.of_options(given).checked(), SharingVariables.of_options(given, self.variable)
        pools, teams = plain(declared.pools), plain(declared.teams)
        sharing = parse(pools, teams) if role.state == "present" else Sharing({}, {})
        options = PoolOptions(
            grace=role.borrower_grace_seconds,
            tolerations=taint_keys(PoolsVariables.tolerations.name, role.tolerations),
            exempt=role.exempt_namespaces if role.exclusive else None,
            member_rules=role.member_rules,
            timeout=role.timeout,
            queues=declared.queues,
        )
        # Only an empty list removes the pools. A blank survey answer must not.
        if role.state == "present" and pools is None:
            if declared.queues:
                raise FleetError("accel_queues is true, but accel_pools is unset. Queues are made from the pools.")
            ignored = ["accel_teams is ignored while accel_pools is unset."] if teams is not None else []
            return {"changed": False, "pending": [], "warnings": ignored}
        if sharing.pools and teams is None:
            refuse_forgetting_teams(Cluster.named(self))
        if given["preflight"]:
            preflight(Cluster.named(self), sharing, options.queues)
            return {"changed": False, "pending": []}

        consent = Settings(self.variable).reboot == "auto"
        gate = Gate(Cluster.named(self), Policy(self.variable).checked(), consent, self.progress)
        outcome = converge(gate, sharing, options)
        if self.dry_pass:
            disturbed = disturbances(gate, "pools")
            changes = of_cluster("pools", outcome.changes, outcome.diff, outcome.labels) + disturbed["changes"]
            told = {"notes": outcome.notes, "pending": outcome.pending, "work": disturbed["work"]}
            note_part(self, "pools", {"changes": changes, "first": outcome.assumes, **told})
        for line in (*outcome.notes, *outcome.pending):
            self.remark(line)
        return {
            "changed": bool(outcome.changes),
            "changes": outcome.changes,
            "pending": outcome.pending,
            "notes": outcome.notes,
            "without_rdma": outcome.without_rdma,
            "pools": outcome.pools,
            **({"warnings": outcome.warnings} if outcome.warnings else {}),
            **({"diff": outcome.diff} if self.shows_diff else {}),
        }
