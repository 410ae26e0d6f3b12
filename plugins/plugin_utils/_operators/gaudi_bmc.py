"""The configuration of Gaudi's BMC exporter, in the format that gaudi-bmc-exporter reads."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._kube.objects import CONFIDENTIAL, Object
from .options import Options

PREFIX = "gaudi_operator_bmc."
HOST = r"[\w.:\[\]-]+"


class BmcFile(NamedTuple):
    """The exporter's file, and the kind of object that the user wants it in, if any."""

    text: str
    kind: str | None


def bmc_file(given: Mapping[str, Any]) -> BmcFile | None:
    """Check gaudi_operator_bmc and write the exporter's file. None if the user has described no BMC."""
    if not given:
        return None
    options = Options(PREFIX, given)
    options.only(["username", "password", "port", "servers", "kind"])
    common = _credentials(options)
    servers = [_server(item, at, common) for at, item in enumerate(options.sequence("servers"))]
    if not servers:
        raise FleetError(f"{PREFIX}servers is empty. List each node with the host name of its BMC.")
    nodes = [server["srv"] for server in servers]
    if twice := next((node for node in nodes if nodes.count(node) > 1), None):
        raise FleetError(f"{PREFIX}servers lists the node {twice} twice.")
    port = options.number("port", 1, 65535)
    text = json.dumps({**common, **({"port": str(port)} if port else {}), "servers": servers}, indent=1)
    return BmcFile(text, None if options.raw("kind") is None else options.choice("kind", ["Secret", "ConfigMap"]))


def mounted_kind(daemon_sets: Iterable[Object], name: str) -> str | None:
    """Whether these DaemonSets mount a Secret or a ConfigMap of that name. None if they mount neither."""
    for daemon_set in daemon_sets:
        for volume in dig(daemon_set, "spec", "template", "spec", "volumes", default=[]):
            for source in [volume, *dig(volume, "projected", "sources", default=[])]:
                if name in (dig(source, "secret", "secretName"), dig(source, "secret", "name")):
                    return "Secret"
                if dig(source, "configMap", "name") == name:
                    return "ConfigMap"
    return None


def bmc_object(kind: str, text: str, data: Mapping[str, str]) -> Object:
    """The Secret or ConfigMap that holds the exporter's file."""
    metadata = {"name": data["name"], "annotations": {CONFIDENTIAL: "true"}}
    field = "stringData" if kind == "Secret" else "data"
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, field: {data["key"]: text}}


def _server(item: Any, at: int, common: Mapping[str, str]) -> dict[str, str]:
    where = f"{PREFIX}servers[{at}]"
    if not isinstance(item, dict):
        raise FleetError(f"{where} must be a map with node and hostname.")
    options = Options(f"{where}.", item)
    options.only(["node", "hostname", "username", "password"])
    # The error does not quote the value, since a URL may carry the password.
    if "@" in str(options.raw("hostname")):
        raise FleetError(f"{where}.hostname must be a host name or an address alone.")
    found = {
        "node": options.text("node", r"[a-z0-9][a-z0-9.-]*", "the name of a Node"),
        "hostname": options.text("hostname", HOST, "a host name or an address"),
        **dict.fromkeys(("username", "password")),
        **common,
        **_credentials(options),
    }
    if missing := [key for key, value in found.items() if not value]:
        raise FleetError(f"{where} lacks {' and '.join(missing)}.")
    return {"srv": str(found["node"]), "hostname": str(found["hostname"]), **_credentials(options)}


def _credentials(options: Options) -> dict[str, str]:
    if isinstance(options.raw("password"), int | float):
        raise FleetError(f"{options.prefix}password was not read as text, which can change it. Put it in quotes.")
    return {key: value for key in ("username", "password") if (value := options.secret(key))}
