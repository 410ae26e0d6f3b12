"""cert-manager, which AMD's chart needs, for clusters that have none."""

from __future__ import annotations

from ...module_utils._errors import FleetError
from .._config.roles.operator import CertManagerVariables
from .._kube.objects import describe
from .amd import AmdOperator
from .base import Operator
from .helm_installer import RECORD_LABEL
from .installer import Setup


class CertManager(Operator):
    name = "cert_manager"
    declaration = CertManagerVariables

    def needed(self) -> bool:
        """Whether we manage cert-manager already, or AMD's operator needs one and the cluster has none.

        Someone else's cert-manager is never touched: much else in a cluster depends on it.
        """
        cluster = self.site.cluster
        if cluster.list("v1", "ConfigMap", labels=f"{RECORD_LABEL}={self.name}", metadata_only=True):
            return True
        if self.site.survey.service == "openshift":
            return False
        amd = AmdOperator(self.site)
        if not (amd.state == "present" or (amd.state == "auto" and amd.needed())):
            return False
        names = (item["metadata"]["name"] for item in cluster.each("apps/v1", "Deployment", metadata_only=True))
        return not (cluster.serves("cert-manager.io/v1", "Certificate") and any("cert-manager" in x for x in names))

    def setup(self) -> Setup:
        return Setup(defaults=self.data["defaults"])

    def removal(self) -> Setup:
        amd = AmdOperator(self.site)
        leaving = amd.installer.namespace if amd.state == "absent" else None
        for kind in ("Certificate", "Issuer"):
            for item in self.site.cluster.each("cert-manager.io/v1", kind):
                if self.installer.installed and item["metadata"]["namespace"] != leaving:
                    raise FleetError(
                        f"{describe(item)} needs cert-manager. Remove its owner first, or keep cert-manager."
                    )
        return Setup()
