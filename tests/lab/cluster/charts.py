"""The lab's charts: our own templates, with the vendors' definitions and default values where they are at hand."""

import json
import os
import shutil
from collections import namedtuple
from pathlib import Path

import yaml

from . import crds

HERE = Path(__file__).parent
Chart = namedtuple("Chart", "version component templates subcharts")
NFD = "node-feature-discovery"
CHARTS = {
    "gpu-operator": Chart("v26.7.0", "gpu-operator", "gpu-operator", {NFD: "nfd.enabled"}),
    "network-operator": Chart(
        "26.4.1",
        "network-operator",
        "network-operator",
        {NFD: "nfd.enabled", "sriov-network-operator": "sriovNetworkOperator.enabled"},
    ),
    "skyhook-operator": Chart("v0.15.1", "nodewright", "nodewright", {}),
    "nodewright": Chart("v0.18.0", "nodewright", "nodewright", {}),
    "habana-ai-operator": Chart("1.23.0-695", "gaudi-base-operator", "gaudi", {}),
    "gpu-operator-charts": Chart("v1.5.1", "amd-gpu-operator", "amd", {NFD: f"{NFD}.enabled"}),
    "cert-manager": Chart("v1.15.1", "cert-manager", "cert-manager", {}),
    "kueue": Chart("0.19.2", "kueue", "kueue", {}),
    NFD: Chart("0.19.0", NFD, NFD, {}),
    "sriov-network-operator": Chart("0.1.0", "sriov-network-operator", "sriov", {}),
}
VARIABLES = {
    "gpu_operator_chart": "gpu-operator",
    "network_operator_chart": "network-operator",
    "nodewright_chart": "skyhook-operator",
    "gaudi_operator_chart": "habana-ai-operator",
    "amd_operator_chart": "gpu-operator-charts",
    "cert_manager_chart": "cert-manager",
    "kueue_chart": "kueue",
    "feature_discovery_chart": NFD,
}
# These vendors ship their definitions as templates, so that Helm upgrades and removes them.
TEMPLATED_DEFINITIONS = ("nodewright", "cert-manager", "kueue")


def pack(name, version, folder):
    """The folder of a chart, made on first use."""
    version = version or CHARTS[name].version
    target = folder / f"{name}-{version}"
    if not target.exists():
        draft = folder / f".{name}-{os.getpid()}"
        _write(name, version, draft)
        try:
            draft.rename(target)
        except OSError:  # Another process was first.
            shutil.rmtree(draft)
    return target


def _write(name, version, target):
    chart = CHARTS[name]
    matching = f"*{version.lstrip('v')}"
    release = matching if crds.upstream(chart.component, matching) else None
    real = crds.upstream(chart.component, release)
    definitions = crds.files(chart.component, release)
    if name == "nodewright":
        definitions["nodewrights.yaml"] = _renamed(next(text for key, text in definitions.items() if "skyhooks" in key))
    values = (
        real / "values.yaml" if real and (real / "values.yaml").exists() else HERE / f"values/{chart.templates}.yml"
    )
    dependencies = [
        {"name": child, "version": CHARTS[child].version, "condition": condition}
        for child, condition in chart.subcharts.items()
    ]
    description = {"apiVersion": "v2", "name": name, "version": version, "appVersion": version}
    files = {
        "Chart.yaml": yaml.safe_dump({**description, "description": "Lab stand-in", "dependencies": dependencies}),
        "values.yaml": values.read_text(),
        "templates/_helpers.tpl": (HERE / "templates/helpers.tpl").read_text(),
        "templates/objects.yaml": (HERE / f"templates/{chart.templates}.tpl").read_text(),
    }
    place = "definitions" if chart.component in TEMPLATED_DEFINITIONS else "crds"
    files |= {f"{place}/{key}": text for key, text in definitions.items()}
    if name in ("gpu-operator", "gpu-operator-charts"):
        files["fields.json"] = json.dumps(_fields(crds.documents(chart.component, release)))
    for path, text in files.items():
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        (target / path).write_text(text)
    for child in chart.subcharts:
        _write(child, CHARTS[child].version, target / "charts" / child)


def _renamed(skyhooks):
    """The schemas lack NodeWright's definition, which is documented to keep Skyhook's spec."""
    return skyhooks.replace("skyhook", "nodewright").replace("Skyhook", "NodeWright")


def _fields(definitions):
    """Each kind's tree of spec fields. The real templates pass on only those values that the kind knows."""

    def tree(schema):
        return {key: tree(child) for key, child in schema.get("properties", {}).items()}

    specs = {each["spec"]["names"]["kind"]: each["spec"]["versions"][0]["schema"] for each in definitions}
    return {kind: tree(schema["openAPIV3Schema"]).get("spec", {}) for kind, schema in specs.items()}
