"""The site's proxy and CA for the pods that build a driver, which download the kernel's headers."""

from __future__ import annotations

from functools import cached_property

from .._base.nested import dig
from .._kube.objects import Object, new_object
from .site import Site

NEEDS_HEADERS = "The driver pods of the {} install kernel headers from the distribution's own repositories"


class DriverAccess:
    """The objects and settings that pass the proxy and CA to one operator's driver pods.

    On OpenShift there are none: the operators take both from the cluster's own Proxy object.
    """

    def __init__(self, site: Site, role: str) -> None:
        self._site = site
        self._applies = site.survey.service != "openshift"
        self.secret = f"accel-{role.replace('_', '-')}-proxy"
        self.config_map = f"accel-{role.replace('_', '-')}-ca"

    @cached_property
    def environment(self) -> dict[str, str]:
        if not (self._applies and self._site.egress.proxy):
            return {}
        # Such pods also call the API server.
        api = dig(self._site.cluster.get("v1", "Service", "kubernetes", "default"), "spec", "clusterIP")
        return self._site.egress.environment(filter(None, [api, ".svc", ".cluster.local"]))

    @property
    def certificates(self) -> Object:
        """The driver's `certConfig` field, which both of NVIDIA's operators have. Empty without a CA."""
        return {"certConfig": {"name": self.config_map}} if self._applies and self._site.egress.ca else {}

    def objects(self) -> list[Object]:
        """The Secret with the proxy and the ConfigMap with the CA.

        The proxy is in a Secret, so that no policy shows its password and a new password restarts no driver.
        """
        found: list[Object] = []
        if self.environment:
            found.append(new_object("v1", "Secret", self.secret, stringData=self.environment))
        if self.certificates:
            data = {"accel-fleet.crt": self._site.egress.ca}
            found.append(new_object("v1", "ConfigMap", self.config_map, data=data))
        return found

    def variables(self) -> list[Object]:
        """The proxy variables as a container's `env`, each read from the Secret."""
        return [
            {"name": name, "valueFrom": {"secretKeyRef": {"name": self.secret, "key": name}}}
            for name in self.environment
        ]

    def made(self, variable: Object) -> bool:
        """Whether this `env` entry is one that `variables` made."""
        return bool(dig(variable, "valueFrom", "secretKeyRef", "name") == self.secret)
