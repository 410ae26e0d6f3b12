# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Judge a cluster's nodes by their Node objects."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._health.findings import accept, status_of
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._base.documents import data_file
from ..plugin_utils._config.health import Health, Reporting
from ..plugin_utils._diagnosis.nodes import observe_all
from ..plugin_utils._kube.client import Cluster
from ..plugin_utils._kube.devices import resource_slices
from ..plugin_utils._kube.software import read_software
from ..plugin_utils._operators.site import DATA
from ..plugin_utils._report import snapshot
from ..plugin_utils._saved import files
from ..plugin_utils._validate.validation import still_valid


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self) -> dict[str, Any]:
        self.options({})
        ignored = Health(self.variable).ignore
        cluster = Cluster.named(self)
        nodes = observe_all(cluster.each("v1", "Node"), resource_slices(cluster))
        software = read_software(cluster)
        for node in nodes:
            if node["vendor"] == "nvidia" and software:
                node["software"] = {**software.get("", {}), **software.get(node["name"], {})}
                node["offers"] = _known_releases(node["recorded"])
            node["findings"] = accept(node["findings"], ignored)
            node["status"] = status_of(node["findings"])
        path = files.validation_path(Reporting(self.variable).report_dir, self.host)
        saved = files.load_if_there(path, "validation")
        validation = saved and still_valid(saved, {node["uid"] for node in nodes})
        return {"changed": False, "nodes": nodes, "validation": validation}

    def remember(self, result: Mapping[str, Any]) -> None:
        snapshot.remember_cluster(self.host, result)


def _known_releases(over_ssh: bool) -> dict[str, list[str]]:
    """What this release can have the GPU Operator install. A host over SSH asks its own repositories for drivers."""
    data = data_file(DATA / "gpu_operator.yml")
    drivers = {} if over_ssh else {"driver": list(data["driver"]["versions"].values())}
    return {"operator": [data["version"].lstrip("v")], **drivers}
