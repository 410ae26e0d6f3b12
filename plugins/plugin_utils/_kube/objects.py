"""Pure helpers over Kubernetes objects as plain dicts."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import yaml

from .._base.nested import dig, merged, plain
from .._base.redaction import HIDDEN

Object = dict[str, Any]

FINGERPRINT = "accel.fleet/applied"
# Marks a ConfigMap that has to hold a password.
CONFIDENTIAL = "accel.fleet/confidential"


def new_object(api_version: str, kind: str, name: str, namespace: str | None = None, **body: Any) -> Object:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def labelled(obj: Mapping[str, Any], labels: Mapping[str, str]) -> Object:
    return merged(obj, {"metadata": {"labels": dict(labels)}})


def describe(obj: Mapping[str, Any]) -> str:
    """An object's name for messages, such as "DaemonSet gpu-operator/nvidia-dcgm"."""
    namespace = dig(obj, "metadata", "namespace")
    return f"{obj['kind']} {f'{namespace}/' if namespace else ''}{obj['metadata']['name']}"


def condition(obj: Mapping[str, Any] | None, kind: str) -> Object:
    """The status condition of that type, or an empty one."""
    return next((item for item in dig(obj, "status", "conditions", default=[]) if item.get("type") == kind), {})


def timestamp(moment: datetime) -> str:
    """A time in UTC as Kubernetes writes it. Such texts sort as their times do."""
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def differences(wanted: Any, live: Any, path: str = "") -> list[str]:
    """Paths at which `live` lacks what `wanted` says. The server adds defaults and omits empty values."""
    if wanted is None or (live is None and not wanted):
        return []
    if isinstance(wanted, dict) and isinstance(live, dict | None):
        found = live or {}
        return [item for key in wanted for item in differences(wanted[key], found.get(key), f"{path}.{key}")]
    if isinstance(wanted, list) and isinstance(live, list) and len(wanted) == len(live):
        return [item for at, one in enumerate(wanted) for item in differences(one, live[at], f"{path}[{at}]")]
    return [] if wanted == live else [path.lstrip(".")]


def essence(obj: Mapping[str, Any] | None) -> Object:
    """An object without its status and the server's bookkeeping."""
    if not obj:
        return {}
    metadata = {key: dig(obj, "metadata", key) for key in ("name", "namespace", "labels")}
    metadata["annotations"] = {
        key: value
        for key, value in dig(obj, "metadata", "annotations", default={}).items()
        if key not in (FINGERPRINT, "kubectl.kubernetes.io/last-applied-configuration")
    }
    rest = {key: value for key, value in obj.items() if key != "status"}
    return {**rest, "metadata": {key: value for key, value in metadata.items() if value}}


def text_diff(title: str, before: Any, after: Any) -> dict[str, str]:
    """Two values as the YAML texts that Ansible's --diff shows."""
    before, after = (yaml.safe_dump(plain(side), width=120) if side else "" for side in (before, after))
    return {"before_header": title, "after_header": title, "before": before, "after": after}


def is_confidential(obj: Mapping[str, Any]) -> bool:
    return obj.get("kind") == "Secret" or bool(dig(obj, "metadata", "annotations", CONFIDENTIAL))


def object_diff(before: Mapping[str, Any] | None, after: Mapping[str, Any] | None) -> dict[str, str]:
    """Two versions of an object, for Ansible's --diff. A Secret shows which of its keys change, never their values."""
    old, new = essence(before), essence(after)
    if is_confidential(old) or is_confidential(new):
        was, now = old.get("data") or {}, new.get("data") or {}
        if old:
            old["data"] = dict.fromkeys(was, HIDDEN)
        if new:
            new["data"] = {key: HIDDEN if was.get(key, now[key]) == now[key] else "(hidden, changed)" for key in now}
    return text_diff(describe(new or old), old, new)
