"""Kueue, set up for the pools' queues. The pools' stage installs it before them, and removes it after them."""

from __future__ import annotations

import yaml

from ...module_utils._errors import FleetError
from .._base import fields
from .._base.nested import dig, merged
from .._config.clusters import SharingVariables
from .._config.roles.operator import KueueVariables
from .._kube import names, queueing
from .._kube.objects import Object, describe, new_object
from .._kube.schema import CRD
from .base import Operator
from .installer import Setup

# What the pools rely on. The chart copies the selector to its webhooks, so an outage stops no other namespace's pods.
FIXED: Object = {
    "manageJobsWithoutQueueName": False,
    "managedJobsNamespaceSelector": {"matchExpressions": [{"key": names.TEAM, "operator": "Exists"}]},
    "resources": {"quotaCheckStrategy": "IgnoreUndeclared"},
    # A RayJob's pods belong to a RayCluster.
    "integrations": {"frameworks": ["pod", *(kind.integration for kind in queueing.WORKLOADS), "ray.io/raycluster"]},
}
WAITING = ("timeout", "recoveryTimeout", "blockAdmission", "requeuingStrategy")


class Kueue(Operator):
    name = "kueue"
    declaration = KueueVariables
    options: KueueVariables

    def check(self) -> None:
        self._queues = SharingVariables(self.site.variables.get).queues
        if (self._queues, self.state) in ((True, "absent"), (False, "present")):
            raise FleetError(
                f"accel_queues is {str(self._queues).lower()}, but kueue_state is {self.state}. Unset one of them."
            )
        if self._queues is False and self.state == "auto":
            self.state = "absent"
        if dig(self.values, "managerConfig", "controllerManagerConfigYaml") is not None:
            raise FleetError(
                "kueue_values has managerConfig.controllerManagerConfigYaml, which would replace the configuration "
                "that the pools rely on. Put your own settings into the map kueue_config."
            )
        if fixed := sorted(FIXED.keys() & self.options.config.keys()):
            raise FleetError(f"kueue_config has {fixed[0]}, on which the pools rely. Remove it.")
        given = fields.mapping("kueue_config", self.options.config, [*self.data["settings"], *self.data["config"]])
        where = "kueue_config.waitForPodsReady"
        waiting = fields.mapping(where, given.get("waitForPodsReady", {}), WAITING)
        for key in waiting.keys() & {"timeout", "recoveryTimeout"}:
            fields.shaped(f"{where}.{key}", waiting[key], r"(\d+(\.\d+)?[hms])+", "90m or 24h")

    def needed(self) -> bool:
        return self._queues is True

    def wanted(self) -> str | None:
        """Queues that are off remove only a Kueue that a run has installed."""
        if self.state == "absent" and self.options.state == "auto" and not self.installer.managed:
            return None
        return super().wanted()

    def setup(self) -> Setup:
        if not self.installer.managed:
            self._refuse_anothers()
            self._refuse_labelled_work()
        config = yaml.safe_dump({**merged(self.data["config"], self.options.config), **FIXED})
        # On one node the budget would stop every drain.
        budget = {"controllerManager": {"podDisruptionBudget": {"enabled": len(self.site.survey.nodes) > 1}}}
        return Setup(
            defaults=merged(self.data["defaults"], budget),
            values={"managerConfig": {"controllerManagerConfigYaml": config}},
            objects=[new_object("v1", "ResourceQuota", "kueue-critical-pods", spec=self.data["quota"])],
        )

    def blockers(self) -> list[str]:
        return queueing.webhook_trouble(self.site.cluster)

    def hints(self) -> list[str]:
        if not self.options.config:
            return []
        return ["Kueue does not start with a setting that it can't read. Check kueue_config."]

    def removal(self) -> Setup:
        cluster = self.site.cluster
        if not self.installer.managed:
            self._refuse_anothers()
        if theirs := next(queueing.others_queues(cluster), None):
            raise FleetError(
                f"{describe(theirs)} is not of the pools, and would be deleted with Kueue. Remove it first."
            )
        # A plan assumes that the pools' stage has turned the queues off by then.
        if queueing.queues_exist(cluster) and not (cluster.check_mode and self._queues is False):
            raise FleetError(
                "The pools have queues, whose waiting work would never start without Kueue. "
                "Run the playbook pools, with accel_pools as it is and accel_queues: false."
            )
        return Setup()

    def dependents(self) -> list[Object]:
        """Kubernetes makes an aggregated role anew if it goes with its parts, and Helm then refuses to install."""
        roles = self.site.cluster.each("rbac.authorization.k8s.io/v1", "ClusterRole", labels=queueing.INSTALLED)
        return [role for role in roles if "aggregationRule" in role]

    def _refuse_anothers(self) -> None:
        """Refuse a Kueue that someone else installed.

        Its configuration is one text and its CRDs are the chart's, so adopting it could lose either.
        """
        definition = f"clusterqueues.{queueing.GROUP}"
        if self.installer.installed or self.site.cluster.get(*CRD, definition):
            raise FleetError(
                f"This cluster has a Kueue that accel.fleet did not install (the CRD {definition}, or a Helm release). "
                "It is left as it is. Unset accel_queues and kueue_state, or remove that Kueue with its CRDs first."
            )

    def _refuse_labelled_work(self) -> None:
        for kind in queueing.WORKLOADS:
            for work in self.site.cluster.each(kind.api_version, kind.kind, labels=queueing.QUEUE):
                ends = {one["type"] for one in dig(work, "status", "conditions", default=[]) if one["status"] == "True"}
                if not dig(work, *kind.suspend) and not ends & {"Complete", "Completed", "Succeeded", "Failed"}:
                    raise FleetError(
                        f"{describe(work)} runs with the label {queueing.QUEUE}, so a new Kueue would stop it. "
                        "Remove that label, or let it finish."
                    )
