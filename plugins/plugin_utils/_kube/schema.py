"""Check a custom resource against its CRD, before the cluster has that CRD."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...module_utils._errors import FleetError
from .._base.inputs import suggestion
from .._base.nested import dig
from .client import Cluster
from .objects import Object, describe

CRD = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")
TYPES: dict[str, Any] = {
    "object": dict,
    "array": list,
    "string": str,
    "boolean": bool,
    "integer": int,
    "number": (int, float),
}


def schemas(crds: Iterable[Mapping[str, Any]]) -> dict[tuple[str, str], Object]:
    """The schemas in some CRDs, by API version and kind."""
    return {
        (f"{crd['spec']['group']}/{version['name']}", crd["spec"]["names"]["kind"]): dig(
            version, "schema", "openAPIV3Schema", default={}
        )
        for crd in crds
        for version in crd["spec"]["versions"]
    }


def served_schemas(cluster: Cluster, kinds: Iterable[Sequence[str]]) -> dict[tuple[str, str], Object]:
    """The schemas of those API versions and kinds that the cluster serves."""
    names = {
        f"{cluster.path(api, kind).rpartition('/')[2]}.{api.partition('/')[0]}"
        for api, kind in kinds
        if cluster.serves(api, kind)
    }
    return schemas(crd for name in names if (crd := cluster.get(*CRD, name)))


def refuse_schema_errors(obj: Object, schema: Mapping[str, Any], variable: str | None = None) -> None:
    """Refuse an object that does not fit its CRD. `variable` holds the values that the object was made from."""
    if wrong := schema_errors(obj, schema):
        remedy = f" Check {variable}." if variable else ""
        raise FleetError(f"{describe(obj)} does not fit its CRD: {' '.join(wrong[:5])}{remedy}")


def schema_errors(value: Any, schema: Mapping[str, Any], path: str = "") -> list[str]:
    """What the API server would drop or refuse. No value is quoted, since it may be a secret."""
    if value is None or path == ".metadata":
        return []
    where = path.lstrip(".")
    kind = schema.get("type", "")
    if not isinstance(value, TYPES.get(kind, object)) or (isinstance(value, bool) and kind in ("integer", "number")):
        return [f"{where} must be of type {kind}."]
    if "enum" in schema and value not in schema["enum"]:
        return [f"{where} must be one of: {', '.join(map(str, schema['enum']))}."]
    if isinstance(value, list):
        return [
            text
            for at, item in enumerate(value)
            for text in schema_errors(item, schema.get("items", {}), f"{path}[{at}]")
        ]
    if not isinstance(value, dict):
        return []
    known, others = schema.get("properties", {}), schema.get("additionalProperties")
    closed = known and not others and not schema.get("x-kubernetes-preserve-unknown-fields")
    absent = [key for key in schema.get("required", []) if key not in value and "default" not in known.get(key, {})]
    found = [f"{where}.{key} is required.".lstrip(".") for key in absent]
    for key, item in value.items():
        if key in known or isinstance(others, dict):
            found += schema_errors(item, known.get(key, others), f"{path}.{key}")
        elif closed and item is not None and (path or key not in ("apiVersion", "kind", "metadata")):
            found.append(f"{where}.{key} is not a field of it.{suggestion(str(key), known)}".lstrip("."))
    return found
