"""Which cluster the variables or the environment name."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Any

from ...module_utils._errors import FleetError
from .._base.inputs import is_unset, trimmed
from .._config.clusters import ClusterVariables


@dataclass(frozen=True)
class Target:
    """A cluster that the user has named. It holds no secret."""

    kubeconfig: str
    context: str | None = None
    # In place of a kubeconfig: the URL in K8S_AUTH_HOST. The credentials stay in the environment.
    server: str | None = None

    @classmethod
    def of(cls, variables: ClusterVariables) -> Target | None:
        return cls.parse(variables.kubeconfig, variables.context)

    @classmethod
    def parse(cls, kubeconfig: Any, context: Any) -> Target | None:
        """The cluster that the variables or the environment name.

        None where nothing is named: kubectl's current context is never a choice.
        """
        if is_unset(kubeconfig):
            kubeconfig = from_environment("KUBECONFIG")
        if is_unset(context):
            context = from_environment("CONTEXT")
        if is_unset(kubeconfig) and is_unset(context):
            host = from_environment("HOST")
            return cls("", server=_url(host)) if host else None
        if is_unset(kubeconfig):
            kubeconfig = os.environ.get("KUBECONFIG") or "~/.kube/config"
        if not isinstance(kubeconfig, str) or "\n" in kubeconfig.strip():
            raise FleetError("accel_kubeconfig must be the path of a kubeconfig file, not its content.")
        paths = [os.path.abspath(os.path.expanduser(path)) for path in trimmed(kubeconfig).split(os.pathsep) if path]
        return cls(os.pathsep.join(paths), None if is_unset(context) else trimmed(context))

    @property
    def source(self) -> str:
        """Where the credentials come from, to begin a message with."""
        return "The credential in K8S_AUTH_HOST and its kin" if self.server else f"The kubeconfig {self.kubeconfig}"

    def unusable(self, cause: str) -> FleetError:
        remedy = "Check those variables, or AWX's credential" if self.server else "Check accel_kubeconfig"
        return FleetError(f"{self.source} cannot be used: {cause}. {remedy}.")


def from_environment(*names: str) -> str:
    """The first of kubernetes.core's variables K8S_AUTH_<name> that is set, or ""."""
    return next(filter(None, (trimmed(os.environ.get(f"K8S_AUTH_{name}", "")) for name in names)), "")


def _url(host: str) -> str:
    url = host if "://" in host else f"https://{host}"
    if not re.fullmatch(r"https?://[^/@?#\s][^@?#\s]*", url):
        raise FleetError("K8S_AUTH_HOST must be the API server's URL, with no password: https://api.example.com:6443.")
    return url.rstrip("/")
