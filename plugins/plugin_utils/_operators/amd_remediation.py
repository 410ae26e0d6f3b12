"""Decide whether AMD's chart brings its copy of Argo Workflows, which only its auto-remediation needs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._versions import numbers
from .._base.nested import dig
from .._helm.values import layered
from .._kube.client import Cluster
from .._kube.objects import Object, describe
from .._kube.schema import CRD
from .helm_installer import HelmInstaller
from .installer import Setup

SWITCHES = ("enabled", "installCRDs")


class Remediation:
    """The chart's `remediation` values. `data` is that section of the operator's data file."""

    def __init__(self, cluster: Cluster, installer: HelmInstaller, data: Mapping[str, Any]) -> None:
        self._cluster = cluster
        self._installer = installer
        self._data = data

    def setup(self, asked: Object, used: bool) -> Setup:
        """The values to set. `asked` is the user's, and `used` whether a DeviceConfig has remediation on."""
        if self._other_argo and asked.get("installCRDs"):
            raise FleetError(
                "amd_operator_values sets remediation.installCRDs, which would overwrite the CRDs of this cluster's "
                f"Argo Workflows ({self._other_argo}). Remove that value."
            )
        wanted = bool(asked.get("enabled", used))
        if self._other_argo:
            return Setup({"remediation": {"enabled": wanted}}, {"remediation": {"installCRDs": False}})
        # What an installed release has by the chart's default stays, since workflows may rely on it.
        defaults = {key: wanted for key in SWITCHES if key not in self._on_by_default}
        return Setup({"remediation": defaults} if defaults else {})

    def refuse_harmful_removal(self) -> None:
        """The chart's post-delete hook deletes Argo's CRDs, and so every workflow, while both switches are on."""
        switches = layered(dict.fromkeys(self._on_by_default, True), self._installed)
        if all(switches.get(key) for key in SWITCHES) and self._other_argo:
            raise FleetError(
                "Uninstalling AMD's chart would delete the CRDs of this cluster's Argo Workflows "
                f"({self._other_argo}), with all workflows. Run once with amd_operator_state: present, which sets "
                "remediation.installCRDs to false, and then remove it."
            )

    def is_in(self, version: str | None) -> bool:
        """Whether that version of the chart has these values."""
        return bool(version and numbers(version) >= numbers(self._data["from"]))

    @property
    def _installed(self) -> Object:
        return dig(self._installer.installed_values, "remediation", default={})

    @property
    def _on_by_default(self) -> list[str]:
        return [key for key in SWITCHES if key not in self._installed] if self.is_in(self._installer.installed) else []

    @cached_property
    def _other_argo(self) -> str | None:
        """What shows an Argo Workflows that is not the chart's, or None."""
        crds = self._cluster.each(*CRD, metadata_only=True)
        crd = next((each for each in crds if each["metadata"]["name"] == self._data["crd"]), None)
        if not crd:
            return None
        if not self._data["crd_labels"].items() <= dig(crd, "metadata", "labels", default={}).items():
            return describe(crd)
        # The chart's labels are also on CRDs that it has overwritten.
        for deployment in self._cluster.each("apps/v1", "Deployment"):
            containers = dig(deployment, "spec", "template", "spec", "containers", default=[])
            is_controller = any(self._data["controller_image"] in each.get("image", "") for each in containers)
            if is_controller and deployment["metadata"]["name"] != self._data["controller"]:
                return describe(deployment)
        return None
