"""Node Feature Discovery on its own, for clusters whose Node objects do not tell their hardware."""

from __future__ import annotations

from ...module_utils._errors import FleetError
from .._kube.nodes import Node
from .._kube.survey import CLOUDS, SELF_DESCRIBING
from .base import Operator
from .installer import Setup


class FeatureDiscovery(Operator):
    name = "feature_discovery"
    bundles_nfd = True

    def needed(self) -> bool:
        if not self.carries_nfd:
            return False
        survey = self.site.survey
        if self.installer.installed:
            return True
        if survey.service in CLOUDS:
            # The accelerators are known, but not whether they come with RDMA cards.
            return survey.service not in SELF_DESCRIBING and not all(map(self._known, survey.of()))
        if any(map(self.site.over_ssh, survey.nodes)):
            return False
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
        return Setup(defaults=self.data["defaults"])

    def node_obstacle(self, node: Node) -> str | None:
        return None if node.discovered else "has no feature labels yet"

    def _known(self, node: Node) -> bool:
        return not node.name or self.site.over_ssh(node)
