# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Converge a cluster's pools and teams, or only make the refusals."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._base import fields
from ..plugin_utils._base.inputs import is_unset, seconds
from ..plugin_utils._base.nested import plain
from ..plugin_utils._config.variables import defaults
from ..plugin_utils._kube.client import Cluster
from ..plugin_utils._pool_spec.spec import Sharing, parse, taint_keys
from ..plugin_utils._pools.converge import PoolOptions, converge, preflight, refuse_forgetting_teams

OPTIONS = {
    "pools": {"type": "raw"},
    "teams": {"type": "raw"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "preflight": {"type": "bool", "default": False},
    "borrower_grace_seconds": {"type": "raw", "default": 30},
    "tolerations": {"type": "list", "elements": "str", "default": []},
    "exclusive": {"type": "bool", "default": False},
    "exempt_namespaces": {
        "type": "list",
        "elements": "str",
        "default": defaults("gpu_pools")["gpu_pools_exempt_namespaces"],
    },
    "member_rules": {"type": "list", "elements": "dict", "default": []},
    "timeout": {"type": "raw", "default": 600},
}


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self) -> dict[str, Any]:
        self.check_names()
        given = plain(self.options(OPTIONS))
        for key in ("pools", "teams"):
            given[key] = plain(self.variable(f"accel_{key}")) if given[key] is None else given[key]
        sharing = parse(given["pools"], given["teams"]) if given["state"] == "present" else Sharing({}, {})
        exempt = [fields.name("gpu_pools_exempt_namespaces", name) for name in given["exempt_namespaces"]]
        options = PoolOptions(
            grace=seconds("gpu_pools_borrower_grace_seconds", given["borrower_grace_seconds"]),
            tolerations=taint_keys("gpu_pools_tolerations", given["tolerations"]),
            exempt=exempt if given["exclusive"] else None,
            member_rules=given["member_rules"],
            timeout=seconds("gpu_pools_timeout", given["timeout"]),
        )
        # Only an empty list removes the pools. A blank survey answer must not.
        if given["state"] == "present" and is_unset(given["pools"]):
            return {"changed": False, "pending": []}
        if sharing.pools and is_unset(given["teams"]):
            refuse_forgetting_teams(Cluster.named(self))
        if given["preflight"]:
            preflight(Cluster.named(self), sharing)
            return {"changed": False, "pending": []}

        outcome = converge(Cluster.named(self), sharing, options, self.progress)
        for line in (*outcome.notes, *outcome.pending):
            self.progress(line)
        return {
            "changed": bool(outcome.changes),
            "changes": outcome.changes,
            "pending": outcome.pending,
            "notes": outcome.notes,
            "pools": outcome.pools,
            **({"warnings": outcome.warnings} if outcome.warnings else {}),
            **({"diff": outcome.diff} if self.shows_diff else {}),
        }
