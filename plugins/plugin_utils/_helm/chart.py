"""Where a chart comes from, and what is in it."""

from __future__ import annotations

import hashlib
import io
import os
import re
import tarfile
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from ...module_utils._errors import FleetError
from .._base.documents import parse
from .._base.nested import merged
from .._base.scratch import run_folder
from .._config.egress import Egress
from .._kube.objects import Object
from .program import Helm

LARGEST = 64 << 20
URL = re.compile(r"(https?|oci)://")
_NETWORK_VARIABLES = "accel_chart_source, accel_proxy and accel_ca_file"


class ChartMissing(FleetError):
    """The chart is not where it should be, or that place can't be reached."""


@dataclass(frozen=True)
class Source:
    """Where to get a chart.

    `reference` is a local path, an OCI reference, a URL, repo/name, or a name in `repository`.
    """

    reference: str
    repository: str | None = None
    version: str | None = None

    @classmethod
    def choose(cls, given: str | None, name: str, repository: str, version: str, mirror: str | None) -> Source:
        """Choose a chart's source. `given` is the role's own setting, and wins over `mirror` (accel_chart_source)."""
        if given and ("/" in given or given.startswith(("~", ".")) or given.endswith(".tgz")):
            path = os.path.expanduser(given)
            if os.path.exists(path):
                return cls(os.path.abspath(path))
            if not URL.match(given) and not re.fullmatch(r"\w[\w.-]*/[\w-]+", given):
                raise ChartMissing(f"The chart {given} does not exist. Give a chart's folder or its .tgz file.")
            pinned = given.endswith(".tgz") or re.search(r"[:@]", given.rpartition("/")[2])
            return cls(given, version=None if pinned else version)
        name, base = given or name, (mirror or repository).rstrip("/")
        if base.startswith("oci://"):
            return cls(f"{base}/{name}", version=version)
        if URL.match(base):
            return cls(name, base, version)
        archive = os.path.abspath(os.path.expanduser(os.path.join(base, f"{name}-{version}.tgz")))
        if not os.path.isfile(archive):
            raise ChartMissing(
                f"accel_chart_source has no {archive}. The playbook mirror lists the charts to put there."
            )
        return cls(archive)

    @property
    def local(self) -> bool:
        return os.path.isabs(self.reference)

    @cached_property
    def identity(self) -> str:
        """A text that changes when the chart does, and needs no download."""
        if not self.local:
            return f"{self.reference.rpartition('/')[2]} {self.version}"
        digest = hashlib.sha256()
        for name, content in sorted(_read(Path(self.reference)).items()):
            digest.update(name.encode() + b"\0" + content)
        return digest.hexdigest()

    def fetch(self, helm: Helm, egress: Egress) -> Chart:
        if self.local:
            return Chart(self.reference, _read(Path(self.reference)))
        # Ansible's folder for this run, so that the preflight's download serves the later tasks.
        folder = run_folder() / f"chart-{hashlib.sha256(repr(self).encode()).hexdigest()[:16]}"
        if not folder.exists():
            scratch = tempfile.mkdtemp(dir=run_folder())
            options = [
                f"--{key}={value}" for key, value in (("repo", self.repository), ("version", self.version)) if value
            ]
            try:
                helm.download(["pull", self.reference, *options, "--destination", scratch], "download a chart", egress)
            except FleetError as error:
                raise ChartMissing(f"{error} Check the role's _chart and _version, and {_NETWORK_VARIABLES}.") from None
            try:
                os.rename(scratch, folder)
            except OSError:  # Another cluster's task was first.
                folder = Path(scratch)
        archive = next(folder.glob("*.tgz"))
        return Chart(str(archive), _read(archive))


def check_source(source: str, helm: Helm, egress: Egress) -> None:
    """Refuse an accel_chart_source that can't be read, before it is known which charts are needed."""
    if not URL.match(source) and not os.path.isdir(os.path.expanduser(source)):
        raise FleetError(f"accel_chart_source is {source}, which is neither a URL nor a folder.")
    if source.startswith("http"):
        with tempfile.TemporaryDirectory() as folder:
            own = [f"--repository-config={folder}/repositories.yaml", f"--repository-cache={folder}"]
            try:
                helm.download(["repo", "add", "source", source, *own], "read accel_chart_source", egress)
            except FleetError as error:
                raise FleetError(f"{error} Check {_NETWORK_VARIABLES}.") from None


class Chart:
    def __init__(self, path: str, files: Mapping[str, bytes]) -> None:
        if "Chart.yaml" not in files:
            raise FleetError(f"{path} is not a Helm chart: it has no Chart.yaml.")
        self.path = path
        self.files = files
        self.metadata = self._document("Chart.yaml")
        self.name = str(self.metadata.get("name"))
        self.version = str(self.metadata.get("version"))

    @cached_property
    def subcharts(self) -> dict[str, Chart]:
        """The subcharts, by the key under which they take their values."""
        folders: dict[str, dict[str, bytes]] = {}
        for name, content in self.files.items():
            parts = name.split("/", 2)
            if parts[0] == "charts" and len(parts) == 3:
                folders.setdefault(parts[1], {})[parts[2]] = content
            elif parts[0] == "charts" and name.endswith(".tgz"):
                folders[parts[1]] = _unpack(content, name)
        charts = [
            Chart(f"{self.path}/charts/{name}", files) for name, files in folders.items() if "Chart.yaml" in files
        ]
        aliases = {item["name"]: item.get("alias") for item in self.metadata.get("dependencies") or []}
        return {aliases.get(chart.name) or chart.name: chart for chart in charts}

    @cached_property
    def defaults(self) -> Object:
        return merged({key: chart.defaults for key, chart in self.subcharts.items()}, self._document("values.yaml"))

    def mentions(self, pattern: str) -> set[str]:
        """What the pattern's one group matches in this chart's own templates."""
        texts = (
            content.decode(errors="replace") for name, content in self.files.items() if name.startswith("templates/")
        )
        return {found for text in texts for found in re.findall(pattern, text)}

    def _document(self, name: str) -> dict[str, Any]:
        try:
            return dict(parse(self.files.get(name, b"")) or {})
        except (yaml.YAMLError, TypeError, ValueError):
            raise FleetError(f"{name} of the chart {self.path} is not a YAML map.") from None


def _read(path: Path) -> dict[str, bytes]:
    if path.is_dir() and not (path / "Chart.yaml").is_file():
        raise FleetError(f"{path} is not a Helm chart: it has no Chart.yaml.")
    try:
        files = [item for item in path.rglob("*") if item.is_file() and ".git" not in item.parts] or [path]
        _limit(sum(item.stat().st_size for item in files), str(path))
        if path.is_dir():
            return {item.relative_to(path).as_posix(): item.read_bytes() for item in files}
        return _unpack(path.read_bytes(), str(path))
    except OSError as error:
        raise FleetError(f"The chart {path} cannot be read: {error.strerror}.") from None


def _unpack(archive: bytes, name: str) -> dict[str, bytes]:
    files, size = {}, 0
    try:
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            for member in tar:
                size += member.size
                _limit(size, name)
                if member.isfile() and (content := tar.extractfile(member)):
                    files[member.name.partition("/")[2]] = content.read()
    except (tarfile.TarError, EOFError, OSError):
        raise FleetError(f"{name} is not a Helm chart: it is not a whole .tgz archive.") from None
    return files


def _limit(size: int, name: str) -> None:
    if size > LARGEST:
        raise FleetError(f"The chart {name} is larger than {LARGEST >> 20} MiB, so it is probably not a chart.")
