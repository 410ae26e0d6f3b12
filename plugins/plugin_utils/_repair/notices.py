"""Tell others of a repair: Kubernetes by Events, and a webhook of hand-overs."""

from __future__ import annotations

import http.client
import json
import urllib.error
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

from ...module_utils._errors import FleetError
from .._kube.client import ApiError, Cluster
from .._kube.objects import Object, timestamp

_SECONDS = 30


def event(cluster: Cluster, node: Object, reason: str, message: str, warning: bool = False) -> None:
    """Post an Event on the Node. An account that may make no Events still repairs."""
    now, name = datetime.now(timezone.utc), node["metadata"]["name"]
    stamp = timestamp(now)
    with suppress(ApiError):
        cluster.create(
            {
                "apiVersion": "v1",
                "kind": "Event",
                "metadata": {
                    "name": f"{name[:200].rstrip('.-')}.{int(now.timestamp() * 1e6):x}",
                    "namespace": "default",
                },
                "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]},
                "source": {"component": "accel.fleet"},
                "type": "Warning" if warning else "Normal",
                "reason": reason,
                "message": message[:1000],
                "firstTimestamp": stamp,
                "lastTimestamp": stamp,
                "count": 1,
            }
        )


def post(url: str, body: Mapping[str, Any]) -> None:
    """Post JSON to the webhook. No error names the address, which is a secret."""
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    try:
        with urllib.request.build_opener().open(request, timeout=_SECONDS) as answer:
            if answer.url != url:
                raise FleetError("accel_repair_webhook redirects, which loses the message. Name the final address.")
    except urllib.error.HTTPError as error:
        raise FleetError(f"accel_repair_webhook answered {error.code}.") from None
    except (OSError, http.client.HTTPException) as error:
        raise FleetError(
            f"accel_repair_webhook can't be reached: {getattr(error, 'reason', type(error).__name__)}."
        ) from None
