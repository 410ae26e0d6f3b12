"""A Kubernetes cluster, with plain dicts in and out."""

from __future__ import annotations

import base64
import builtins
import copy
import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from ...module_utils._errors import FleetError
from .._base.ledger import Ledger
from .._base.nested import dig, merged, plain
from .._base.task import Task
from .._config.clusters import ClusterVariables
from .connection import ApiError, Connection, Target
from .guard import Guard
from .objects import FINGERPRINT, Object, describe, differences, essence, is_confidential, object_diff

MANAGER = "accel-fleet"
PAGE = 500
RESTARTS = 3
LIVE_PODS = "status.phase!=Succeeded,status.phase!=Failed"
PATCH_TYPES = {"merge": "application/merge-patch+json", "json": "application/json-patch+json"}


class NotServed(FleetError):
    """The cluster does not know this kind."""


@dataclass(frozen=True)
class Change:
    """What a write did, or in check mode would do."""

    before: Object | None
    after: Object | None

    @property
    def summary(self) -> str:
        verb = "create" if self.before is None else "delete" if self.after is None else "update"
        return f"{verb} {describe(self.after or self.before or {})}"

    @property
    def diff(self) -> dict[str, str]:
        return object_diff(self.before, self.after)


class Cluster:
    """A client for one cluster. In check mode every write is the server's dry run. Others must pass its `guard`."""

    def __init__(self, target: Target, check_mode: bool = False, connection: Any = None) -> None:
        self.target = target
        self.check_mode = check_mode
        self.connection = connection or Connection(target)
        self.guard = Guard()
        self._kinds: dict[str, dict[str, Object]] = {}

    @staticmethod
    def target_of(task: Task) -> Target | None:
        """The cluster that this host's variables name, if any. It makes no request."""
        return Target.of(ClusterVariables(task.variable))

    @classmethod
    def named(cls, task: Task) -> Cluster:
        target = cls.target_of(task)
        if target is None:
            raise FleetError(
                "No cluster is named, and kubectl's current context is never assumed. "
                "Set accel_kubeconfig or accel_context."
            )
        return cls(target, check_mode=task.check_mode).pinned(ClusterVariables(task.variable).cluster_id)

    def pinned(self, cluster_id: str | None) -> Cluster:
        """This cluster, if it is the one that accel_cluster_id names or that is unset."""
        if cluster_id and (found := Ledger().once(f"cluster id {self.target}", self.id)) != cluster_id:
            raise FleetError(
                f"accel_cluster_id is {cluster_id}, but the kubeconfig leads to the cluster {found}, at "
                f"{self.connection.server}. Check accel_kubeconfig and accel_context. Nothing was written."
            )
        return self

    def id(self) -> str:
        """The UID of the namespace kube-system, which lasts as long as the cluster."""
        return str(self.connection.request("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"])

    @property
    def dry_run(self) -> Cluster:
        """The same cluster in check mode."""
        twin = copy.copy(self)
        twin.check_mode = True
        return twin

    def version(self) -> str:
        """The server's version, such as v1.34.3-eks-113cf36."""
        return str(self.connection.request("GET", "/version")["gitVersion"])

    def api_versions(self) -> set[str]:
        groups = self.connection.request("GET", "/apis")["groups"]
        return {"v1"} | {version["groupVersion"] for group in groups for version in group["versions"]}

    def serves(self, api_version: str, kind: str) -> bool:
        """Whether the cluster knows this kind. Only a yes is remembered, since a CRD may arrive at any time."""
        if kind not in self._kinds.get(api_version, {}):
            found = self._read(_prefix(api_version)) or {}
            resources = found.get("resources") or []
            self._kinds[api_version] = {item["kind"]: item for item in resources if "/" not in item["name"]}
        return kind in self._kinds[api_version]

    def namespaced(self, api_version: str, kind: str) -> bool:
        return self.serves(api_version, kind) and bool(self._kinds[api_version][kind]["namespaced"])

    def path(self, api_version: str, kind: str, name: str | None = None, namespace: str | None = None) -> str:
        if not self.serves(api_version, kind):
            raise NotServed(f"The cluster does not serve {kind} in {api_version}. Install what provides it first.")
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and self.namespaced(api_version, kind) else ""
        item = f"/{quote(name, safe=':')}" if name else ""
        return f"{_prefix(api_version)}{scope}/{self._kinds[api_version][kind]['name']}{item}"

    def get(self, api_version: str, kind: str, name: str, namespace: str | None = None) -> Object | None:
        """Read an object. None where the object, or its kind, does not exist."""
        return self._read(self.path(api_version, kind, name, namespace)) if self.serves(api_version, kind) else None

    def live(self, obj: Mapping[str, Any]) -> Object | None:
        return self.get(*_identity(obj))

    def each(
        self,
        api_version: str,
        kind: str,
        namespace: str | None = None,
        *,
        labels: str | None = None,
        fields: str | None = None,
        metadata_only: bool = False,
    ) -> Iterator[Object]:
        """Objects page by page, so that a large cluster is never in memory at once. None of an unknown kind."""
        if not self.serves(api_version, kind):
            return
        path = self.path(api_version, kind, namespace=namespace)
        query = {"limit": PAGE, "labelSelector": labels, "fieldSelector": fields}
        partial = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
        seen: set[str] = set()
        restarts = 0
        while True:
            try:
                page = self.connection.request("GET", path, query=query, headers=partial if metadata_only else None)
            except ApiError as error:
                # The server forgets a listing after some minutes. Start again, and pass over what was yielded.
                if error.status != 410 or not query.get("continue") or restarts == RESTARTS:
                    raise
                query, restarts = {**query, "continue": None}, restarts + 1
                continue
            for item in page.get("items") or []:
                uid = dig(item, "metadata", "uid", default="")
                if not (restarts and uid in seen):
                    seen.add(uid)
                    yield {**item, "apiVersion": api_version, "kind": kind}
            if not dig(page, "metadata", "continue"):
                return
            query = {**query, "continue": page["metadata"]["continue"]}

    def list(self, api_version: str, kind: str, namespace: str | None = None, **filters: Any) -> builtins.list[Object]:
        return [*self.each(api_version, kind, namespace, **filters)]

    def create(self, obj: Mapping[str, Any]) -> Object:
        """Create an object. It raises ApiError with status 409 where the object exists."""
        self._check("create", obj["apiVersion"], obj["kind"])
        path = self.path(obj["apiVersion"], obj["kind"], namespace=dig(obj, "metadata", "namespace"))
        return self._write("POST", path, obj)

    def replace(self, obj: Mapping[str, Any]) -> Object:
        """Replace an object. It raises ApiError with status 409 where metadata.resourceVersion is stale."""
        self._check("replace", obj["apiVersion"], obj["kind"])
        return self._write("PUT", self.path(*_identity(obj)), obj)

    def patch(
        self,
        api_version: str,
        kind: str,
        name: str,
        body: Any,
        namespace: str | None = None,
        *,
        style: str = "merge",
    ) -> Object:
        self._check("patch", api_version, kind, body)
        return self._write("PATCH", self.path(api_version, kind, name, namespace), body, PATCH_TYPES[style])

    def post(
        self, api_version: str, kind: str, name: str, namespace: str | None, subresource: str, body: Any
    ) -> Object:
        """Post to a subresource. There is one attempt only, since a 429 from an eviction is an answer."""
        self._check(subresource, api_version, kind)
        path = f"{self.path(api_version, kind, name, namespace)}/{subresource}"
        return self._write("POST", path, body, retry=False)

    def delete(
        self,
        api_version: str,
        kind: str,
        name: str,
        namespace: str | None = None,
        *,
        options: Mapping[str, Any] | None = None,
    ) -> Change | None:
        """Delete an object.

        None where there was nothing to delete. `options` are DeleteOptions, such as preconditions.
        """
        before = self.get(api_version, kind, name, namespace)
        if before is None:
            return None
        self._check("delete", api_version, kind)
        body = {"propagationPolicy": "Background", **(options or {}), "dryRun": ["All"] if self.check_mode else []}
        # The server reads the body, but an audit log shows only the query.
        query = {"dryRun": "All" if self.check_mode else None}
        try:
            self.connection.request("DELETE", self.path(api_version, kind, name, namespace), body, query)
        except ApiError as error:
            if error.status != 404:
                raise
        return Change(before, None)

    def discard(self, obj: Mapping[str, Any]) -> Change | None:
        return self.delete(*_identity(obj))

    def apply(self, obj: Mapping[str, Any], *, live: Any = ..., manager: str = MANAGER) -> Change | None:
        """Server-side apply. None, and no write, where nothing differs. Pass `live` if you have listed it already."""
        wanted = _fingerprinted(obj)
        before = self.live(wanted) if live is ... else live
        if before is not None and not differences(wanted, before) and _still_ours(wanted, before, manager):
            return None
        try:
            if before is not None:
                # The server has the last word on what differs: it respells quantities and fills in defaults.
                result = self.force(wanted, manager, dry_run=True)
                if essence(result) == essence(before):
                    return None
                if self.check_mode:
                    return Change(before, result)
            return Change(before, self.force(wanted, manager, dry_run=self.check_mode))
        except (NotServed, ApiError) as error:
            # In check mode its CRD or namespace may be yet to come.
            if self.check_mode and (not isinstance(error, ApiError) or error.status == 404):
                return Change(before, wanted)
            raise

    def force(self, obj: Object, manager: str, dry_run: bool = False) -> Object:
        """Server-side apply, whether or not anything differs."""
        if not dry_run:
            self._check("apply", obj["apiVersion"], obj["kind"])
        query = {"fieldManager": manager, "force": "true", "fieldValidation": "Strict"}
        return self.connection.request(
            "PATCH",
            self.path(*_identity(obj)),
            obj,
            {**query, "dryRun": "All" if dry_run or self.check_mode else None},
            {"Content-Type": "application/apply-patch+yaml"},
        )

    def _check(self, verb: str, api_version: str, kind: str, body: Any = None) -> None:
        if not self.check_mode:
            self.guard.check(verb, api_version, kind, body)

    def _write(
        self, method: str, path: str, body: Any, content_type: str = "application/json", retry: bool = True
    ) -> Object:
        query = {"fieldManager": MANAGER, "fieldValidation": "Strict", "dryRun": "All" if self.check_mode else None}
        return self.connection.request(method, path, plain(body), query, {"Content-Type": content_type}, retry)

    def _read(self, path: str) -> Object | None:
        try:
            return self.connection.request("GET", path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise


def wrote_label(obj: Mapping[str, Any], key: str) -> bool:
    """Whether this collection was the last to set that label of the object."""
    ours = (entry for entry in dig(obj, "metadata", "managedFields", default=[]) if entry["manager"] == MANAGER)
    return any(f"f:{key}" in dig(entry, "fieldsV1", "f:metadata", "f:labels", default={}) for entry in ours)


def _prefix(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _identity(obj: Mapping[str, Any]) -> tuple[str, str, str, str | None]:
    return obj["apiVersion"], obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace")


def _fingerprinted(obj: Mapping[str, Any]) -> Object:
    """An object ready to apply, annotated with a hash of itself.

    The fingerprint shows that a field is no longer wanted, which no comparison with the live object can.
    """
    wanted = plain(obj)
    wanted.pop("status", None)
    if wanted["kind"] == "Secret":
        texts = wanted.pop("stringData", None) or {}
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
        wanted["data"] = {**(wanted.get("data") or {}), **encoded}
    shape = {**wanted, "data": sorted(wanted["data"])} if is_confidential(wanted) else wanted
    digest = hashlib.sha256(json.dumps(shape, sort_keys=True).encode()).hexdigest()[:16]
    return merged(wanted, {"metadata": {"annotations": {FINGERPRINT: digest}}})


def _still_ours(wanted: Object, live: Object, manager: str) -> bool:
    """Whether our field manager still owns all that we want to set.

    Whoever adds to an atomic list or map takes it over, and that is the only trace.
    """

    def covered(value: Any, fields: Object) -> bool:
        if not isinstance(value, dict) or not fields:
            return True
        return all(f"f:{key}" in fields and covered(item, fields[f"f:{key}"]) for key, item in value.items() if item)

    entries = dig(live, "metadata", "managedFields", default=[])
    ours = [entry["fieldsV1"] for entry in entries if (entry["manager"], entry["operation"]) == (manager, "Apply")]
    body = {key: value for key, value in wanted.items() if key not in ("apiVersion", "kind", "metadata")}
    return not entries or any(covered(body, fields) for fields in ours)
