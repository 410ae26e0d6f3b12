"""Write the fleet's mirror list as the files that mirroring tools read.

Each tool then lays out HOST/PATH, as the roles expect.
"""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from .._helm.images import split
from .._kube.objects import Object

PARTS = ("repositories", "files", "packages", "charts", "images", "operators", "notes", "gaps")


def combined(needs: Mapping[str, Mapping[str, Any]]) -> Object:
    """Merge the needs of all hosts and clusters, with each item once and in a fixed order."""
    found: dict[str, dict[str, Any]] = {part: {} for part in PARTS}
    for name, own in needs.items():
        for part in PARTS:
            for item in own.get(part, ()):
                entry = f"{name}: {item}" if part == "gaps" else item
                found[part][json.dumps(entry, sort_keys=True)] = entry
    return {part: [items[key] for key in sorted(items)] for part, items in found.items()}


def forms(needs: Object) -> dict[str, str]:
    """The content of every file, by name.

    Empty files are included, so that none is left over from an earlier fleet.
    """
    debs = [item for item in needs["repositories"] if item["format"] == "deb"]
    rpms = [item["url"] for item in needs["repositories"] if item["format"] == "rpm"]
    return {
        "list.json": json.dumps({"kind": "accel.fleet/mirror", "format": 1, **needs}, indent=1) + "\n",
        "packages.tsv": _lines(
            "\t".join(item[key] for key in ("system", "arch", "name", "version")) for item in needs["packages"]
        ),
        "apt-mirror.list": _lines(f"deb-{item['arch']} {item['url']} {item['suite']}" for item in debs),
        "reposync.args": _lines(map(_reposync, rpms)),
        "files.txt": _lines(needs["files"]),
        "helm-pull.args": _lines(map(_helm_pull, needs["charts"])),
        "images.txt": _lines(needs["images"]),
        "skopeo-sync.yml": yaml.safe_dump(_skopeo(needs["images"])),
        "imageset-config.yml": yaml.safe_dump(_image_set(needs["operators"]), sort_keys=False)
        if needs["operators"]
        else "",
    }


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in sorted(lines))


def _reposync(url: str) -> str:
    path = url.removeprefix("https://")
    name = re.sub(r"[^\w.]+", "-", path)
    return shlex.join([f"--repofrompath={name},{url}", f"--repoid={name}", f"--download-path={path}"])


def _helm_pull(chart: Mapping[str, str | None]) -> str:
    options = {"repo": chart["repository"], "version": chart["version"]}
    return shlex.join([str(chart["chart"]), *(f"--{key}={value}" for key, value in options.items() if value)])


def _skopeo(images: Iterable[str]) -> Object:
    registries: Object = {}
    for repository, version in map(split, images):
        host, _mark, path = repository.partition("/")
        registries.setdefault(host, {"images": {}})["images"].setdefault(path, []).append(version)
    return registries


def _image_set(packages: Iterable[Object]) -> Object:
    """The ImageSetConfiguration for oc-mirror.

    It sets each package's default channel, since oc-mirror refuses a package whose default channel is left out.
    """
    catalogs: dict[str, dict[str, Object]] = {}
    for item in packages:
        blank = {"name": item["name"], "defaultChannel": item["channel"], "channels": []}
        package = catalogs.setdefault(item["catalog"], {}).setdefault(item["name"], blank)
        channel = {"name": item["channel"]}
        if item["version"]:
            channel["minVersion"] = item["version"]
        package["channels"].append(channel)
    operators = [{"catalog": catalog, "packages": list(named.values())} for catalog, named in catalogs.items()]
    return {
        "apiVersion": "mirror.openshift.io/v2alpha1",
        "kind": "ImageSetConfiguration",
        "mirror": {"operators": operators},
    }
