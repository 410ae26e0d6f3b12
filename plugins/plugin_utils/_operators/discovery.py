"""Node Feature Discovery on its own, for clusters whose Node objects do not tell their hardware."""

from __future__ import annotations

import re
from functools import cached_property

from ...module_utils._errors import FleetError
from .._base.nested import dig, merged
from .._config.roles.operator import DiscoveryVariables
from .._kube.nodes import Node, platforms
from .._kube.survey import CLOUDS, SELF_DESCRIBING
from .base import Operator
from .installer import Setup
from .olm_installer import OlmInstaller
from .olm_policies import MAKERS
from .olm_subscription import MADE_FOR
from .rules import amd_rules


class FeatureDiscovery(Operator):
    name = "feature_discovery"
    declaration = DiscoveryVariables
    bundles_nfd = True

    @cached_property
    def carries_nfd(self) -> bool:
        """Whether this role runs the cluster's Node Feature Discovery.

        Under OLM no other operator bundles it, so it is ours unless someone else's runs.
        """
        if not self._by_olm:
            return super().carries_nfd
        instances = self.site.cluster.list(*MAKERS[self.name][0], metadata_only=True)
        ours = [dig(item, "metadata", "labels", MADE_FOR) for item in instances]
        return all(ours) if instances else not self.site.survey.nfd_workers

    def needed(self) -> bool:
        if not self.carries_nfd:
            return False
        survey = self.site.survey
        if self.installer.installed or self._by_olm:
            # An installation that someone else made is used as it is.
            return self.installer.managed
        unlisted = [node for node in survey.nodes if not node.vendor and not self._known(node)]
        if any(re.match(platforms()["ec2_accelerated"], node.instance_type or "") for node in unlisted):
            return True
        if survey.service in CLOUDS:
            # The accelerators are known, but not whether they come with RDMA cards.
            return survey.service not in SELF_DESCRIBING and not all(map(self._known, survey.of()))
        if any(map(self.site.over_ssh, survey.nodes)):
            # The discovery in an operator's chart finds only its own vendor's hardware.
            return any(not node.control_plane for node in unlisted)
        return not all(map(self._known, survey.nodes))

    def nodes(self) -> list[Node]:
        return list(self.site.survey.nodes)

    def setup(self) -> Setup:
        if self.site.cluster.check_mode and not self.installer.installed:
            self.notes.append("Operators for hardware that only this discovery can find are not part of this plan")
        if not self.carries_nfd:
            raise FleetError(
                "This cluster has a Node Feature Discovery already, and it must run only one. "
                "Set feature_discovery_state to auto."
            )
        rules = {"worker": {"config": {"sources": {"custom": amd_rules()}}}}
        return Setup(defaults=merged(self.data["defaults"], rules))

    def node_blocker(self, node: Node) -> str | None:
        return None if node.discovered else "has no feature labels yet"

    @property
    def _by_olm(self) -> bool:
        return isinstance(self.installer, OlmInstaller)

    def _known(self, node: Node) -> bool:
        return not node.name or self.site.over_ssh(node)
