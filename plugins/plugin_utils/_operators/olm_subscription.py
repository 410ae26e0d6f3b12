"""One package under the Operator Lifecycle Manager: its catalogue, OperatorGroup, Subscription and install plans."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._versions import order
from .._base.inputs import DNS_LABEL
from .._base.nested import dig
from .._base.waiting import wait_for
from .._kube.client import Change, Cluster
from .._kube.explain import troubled_pods
from .._kube.objects import Object, describe, labelled, new_object
from .options import Options

OLM, GROUPS = "operators.coreos.com/v1alpha1", "operators.coreos.com/v1"
MARKETPLACE = "openshift-marketplace"
# The label on objects that we created, as opposed to those that we adopted.
MADE_FOR = "accel.fleet/installed-for"
FAILURE_CONDITIONS = ("ResolutionFailed", "CatalogSourcesUnhealthy", "InstallPlanFailed", "BundleUnpackFailed")


@dataclass(frozen=True)
class Desired:
    """What the user asks of a Subscription. None leaves it as it is."""

    version: str | None = None
    namespace: str | None = None
    channel: str | None = None
    source: str | None = None
    source_namespace: str | None = None
    catalog_image: str | None = None
    approval: str | None = None

    @classmethod
    def parse(cls, options: Options, version: str | None, namespace: str | None) -> Desired:
        options.only(["channel", "source", "source_namespace", "catalog_image", "approval"])
        if isinstance(options.raw("channel"), float):
            raise FleetError(f"{options.prefix}channel was read as a number, which drops zeros. Put it in quotes.")
        return cls(
            version,
            namespace,
            options.text("channel", r"\w[\w.-]*", "the name of a channel"),
            options.text("source", r"[a-z0-9][a-z0-9.-]*", "the name of a CatalogSource"),
            options.text("source_namespace", DNS_LABEL, "the name of a namespace"),
            options.text("catalog_image", r"\w[\w.:@/-]*", "an image reference"),
            options.choice("approval", ["Manual", "Automatic"]) if options.raw("approval") else None,
        )


class Subscription:
    def __init__(self, cluster: Cluster, role: str, package: Mapping[str, Any], desired: Desired) -> None:
        self._cluster = cluster
        self._role = role
        self._package = package
        self._desired = desired
        self.name: str = package["name"]
        self._prefix = package.get("csv_prefix", f"{self.name}.v")
        self.live = next(
            (item for item in cluster.each(OLM, "Subscription") if item["spec"]["name"] == self.name), None
        )
        self.namespace: str = dig(self.live, "metadata", "namespace") or desired.namespace or package["namespace"]
        if desired.namespace not in (None, self.namespace):
            raise FleetError(
                f"{self.name} is subscribed in the namespace {self.namespace}, and OLM cannot move it to "
                f"{desired.namespace}. Unset {role}_namespace, or remove it first with {role}_state: absent."
            )

    @property
    def csv(self) -> Object | None:
        name = dig(self.live, "status", "installedCSV")
        return self._cluster.get(OLM, "ClusterServiceVersion", name, self.namespace) if name else None

    @property
    def installed(self) -> str | None:
        name = dig(self.live, "status", "installedCSV")
        return self._version_of(name) if name else None

    @property
    def ours(self) -> bool:
        return bool(dig(self.live, "metadata", "labels", MADE_FOR))

    @property
    def _base_spec(self) -> Object:
        """The Subscription's spec to start from.

        It is empty after an attempt of ours that installed nothing, so that a failed attempt binds no later run.
        """
        return {} if self.ours and not self.installed else dict(dig(self.live, "spec", default={}))

    @property
    def target(self) -> str | None:
        """The exact version to arrive at, where one is known."""
        return self._desired.version or self.installed or self._package.get("version")

    @property
    def waiting_upgrade(self) -> str | None:
        current = dig(self.live, "status", "currentCSV")
        waits = current and self.installed and current != dig(self.live, "status", "installedCSV")
        return self._version_of(current) if waits else None

    def objects(self, upgrade: bool = True) -> list[Object]:
        """The objects to apply, in order. Raises the refusals. Without `upgrade`, the channel stays."""
        desired, found = self._desired, self._base_spec
        if self.installed and desired.version and order(desired.version) < order(self.installed):
            raise FleetError(
                f"OLM cannot take {self.name} back from {self.installed} to {desired.version}. "
                f"Unset {self._role}_version, or remove it first with {self._role}_state: absent."
            )
        own_catalog = desired.catalog_image and f"accel-{self.name}"
        spec = {
            "name": self.name,
            "channel": self._channel() if upgrade else found.get("channel"),
            "source": desired.source or own_catalog or found.get("source") or self._package["source"],
            "sourceNamespace": desired.source_namespace or found.get("sourceNamespace") or MARKETPLACE,
            # Manual, so that no operator, and with it no driver, changes between runs.
            "installPlanApproval": desired.approval or (found.get("installPlanApproval") if found else "Manual"),
            "startingCSV": found.get("startingCSV") if self.installed else self.target and self._prefix + self.target,
        }
        spec = {key: value for key, value in spec.items() if value}
        name = dig(self.live, "metadata", "name", default=self.name)
        subscription = self._object(OLM, "Subscription", name, spec, mark=self.ours or not self.live)
        unchanged = self.live and not self.ours and spec.items() <= found.items()
        objects = [*self._catalog(spec), *self._group()]
        if not unchanged:
            objects.append(subscription)
        return objects

    def listing(self) -> Object:
        """The package's entry for the mirror list.

        It names Red Hat's own index, which has one image for each release of OpenShift.
        """
        installation = self._cluster.get("config.openshift.io/v1", "ClusterVersion", "version")
        release = ".".join(dig(installation, "status", "desired", "version", default="").split(".")[:2])
        index = f"registry.redhat.io/redhat/{self._package['source'].removesuffix('s')}-index:v{release or 'RELEASE'}"
        return {"catalog": index, "name": self.name, "channel": self._channel(), "version": self.target}

    def settle(self, timeout: int, progress: Callable[[str], None], version: str | None) -> None:
        """Approve the install plans that lead to `version`, and wait until the operator runs."""
        wait_for(
            f"OLM to install {self.name}",
            lambda: self._advance(version),
            timeout,
            progress,
            lambda: troubled_pods(self._cluster, self.namespace),
        )

    def remove(self) -> list[Change]:
        to_delete = [self.live, self.csv] if self.live else []
        others = [item for item in self._cluster.each(OLM, "Subscription") if item["spec"]["name"] != self.name]
        mine = f"{MADE_FOR}={self._role}"
        if all(item["metadata"]["namespace"] != self.namespace for item in others):
            to_delete += self._cluster.list(GROUPS, "OperatorGroup", self.namespace, labels=mine)
        used = {item["spec"]["source"] for item in others}
        to_delete += [
            item
            for item in self._cluster.each(OLM, "CatalogSource", labels=mine)
            if item["metadata"]["name"] not in used
        ]
        return [change for obj in to_delete if obj and (change := self._cluster.discard(obj))]

    def _advance(self, version: str | None) -> list[str]:
        """Approve the pending install plan if there is one, and return what is still to wait for."""
        name = dig(self.live, "metadata", "name", default=self.name)
        self.live = self._cluster.get(OLM, "Subscription", name, self.namespace)
        if self.installed and (version is None or order(self.installed) >= order(version)):
            status = dig(self.csv, "status", default={})
            state = f"{status.get('phase', 'without a status')} {status.get('reason', '')}: {status.get('message', '')}"
            return [] if status.get("phase") == "Succeeded" else [f"its ClusterServiceVersion is {state}"]
        for item in dig(self.live, "status", "conditions", default=[]):
            if item["type"] in FAILURE_CONDITIONS and item["status"] == "True":
                return [f"its Subscription says {item['type']}: {item.get('message', '')}"]
        reference = dig(self.live, "status", "installPlanRef", "name")
        plan = self._cluster.get(OLM, "InstallPlan", reference, self.namespace) if reference else None
        if plan is None or dig(plan, "status", "phase") == "Complete":
            if self.installed:
                return [f"its channel offers no way from {self.installed} to {version}"]
            return ["it has no install plan"]
        if not plan["spec"]["approved"]:
            self._approve(plan, version)
        return [f"{describe(plan)} is {dig(plan, 'status', 'phase', default='new')}"]

    def _approve(self, plan: Object, version: str | None) -> None:
        names = plan["spec"]["clusterServiceVersionNames"]
        brings = next((self._version_of(name) for name in names if name.startswith(f"{self.name}.")), None)
        if version and brings and order(brings) > order(version):
            raise FleetError(
                f"The channel leads {self.name} to {brings}, past the version {version}. "
                f"Set {self._role}_version to {brings}, or name another channel in {self._role}_olm."
            )
        # OLM plans for a whole namespace at once.
        running = (
            dig(item, "status", "installedCSV") for item in self._cluster.each(OLM, "Subscription", self.namespace)
        )
        for other in filter(None, running):
            package = other.partition(".")[0]
            if package != self.name and any(name != other and name.startswith(f"{package}.") for name in names):
                raise FleetError(f"{describe(plan)} would also upgrade {other}. Approve it yourself if you want that.")
        self._cluster.patch(OLM, "InstallPlan", plan["metadata"]["name"], {"spec": {"approved": True}}, self.namespace)

    def _channel(self) -> str | None:
        """The channel to subscribe to.

        A channel that is named after a release line follows the version. Any other that is in use stays.
        """
        pattern, found = self._package["channel"], self._base_spec.get("channel")
        follows = self._desired.version and found and re.fullmatch(pattern.format(line=r"\d+\.\d+"), found)
        if self._desired.channel or (self._base_spec and not follows):
            return self._desired.channel or found
        line = ".".join(map(str, order(self.target or self._package.get("line", ""))[:2]))
        return str(pattern.format(line=line))

    def _catalog(self, spec: Mapping[str, Any]) -> list[Object]:
        name, namespace = spec["source"], spec["sourceNamespace"]
        if self._desired.catalog_image:
            source = {"sourceType": "grpc", "image": self._desired.catalog_image}
            return [self._object(OLM, "CatalogSource", name, source, namespace=namespace)]
        if self.target != self.installed or not self.live:
            known = [item["metadata"]["name"] for item in self._cluster.each(OLM, "CatalogSource", namespace)]
            if name not in known:
                raise FleetError(
                    f"{self.name} comes from the CatalogSource {namespace}/{name}, which this cluster lacks (it has "
                    f"{', '.join(known) or 'none'}). Set source or catalog_image in {self._role}_olm."
                )
        return []

    @cached_property
    def _groups(self) -> list[Object]:
        return self._cluster.list(GROUPS, "OperatorGroup", self.namespace)

    def _group(self) -> list[Object]:
        """The OperatorGroup to create, if the namespace has none.

        A second OperatorGroup would fail every operator in the namespace.
        """
        targets = [] if self._package.get("all_namespaces") else [self.namespace]
        if not self._groups:
            return [self._object(GROUPS, "OperatorGroup", self.name, {"targetNamespaces": targets} if targets else {})]
        if len(self._groups) > 1:
            names = " and ".join(item["metadata"]["name"] for item in self._groups)
            raise FleetError(
                f"The namespace {self.namespace} has the OperatorGroups {names}. OLM allows one: delete the others."
            )
        if not self.installed and dig(self._groups[0], "spec", "targetNamespaces", default=[]) != targets:
            raise FleetError(
                f"{self.name} must watch {'only its own namespace' if targets else 'all namespaces'}, and "
                f"{describe(self._groups[0])} says otherwise. Change its targets, or set {self._role}_namespace."
            )
        return []

    def _version_of(self, csv: str) -> str:
        return csv.partition(".")[2].removeprefix("v")

    def _object(self, api: str, kind: str, name: str, spec: Object, mark: bool = True, namespace: str = "") -> Object:
        obj = new_object(api, kind, name, namespace or self.namespace, spec=spec)
        return labelled(obj, {MADE_FOR: self._role} if mark else {})
