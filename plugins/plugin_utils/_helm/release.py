"""One release: its history, rendering a chart for it, and the Helm commands that change it."""

from __future__ import annotations

from functools import cached_property

import yaml

from ...module_utils._errors import FleetError
from ...module_utils._versions import numbers
from .._kube.client import Cluster
from .._kube.explain import troubled_pods
from .._kube.objects import Object
from .chart import Chart
from .history import Revision, Stored, revisions, split_manifest
from .program import Helm

HISTORY = 10


def longest_run(timeout: int) -> int:
    """The seconds that a Helm with this --timeout may take: it applies to the hooks before, and to those after."""
    return timeout * 2 + 60


class Release:
    def __init__(self, cluster: Cluster, helm: Helm, name: str, namespace: str) -> None:
        self._cluster = cluster
        self._helm = helm
        self.name = name
        self.namespace = namespace
        self.history = revisions(cluster, name, namespace)

    @cached_property
    def deployed(self) -> Stored | None:
        """The last revision that was deployed successfully."""
        good = [revision for revision in self.history if revision.status in ("deployed", "superseded")]
        return Stored(self._cluster, self.namespace, good[-1]) if good else None

    @cached_property
    def current(self) -> Stored | None:
        """The revision that best describes what runs. A first install that timed out may be running well."""
        unfinished = self.history and self.history[-1].status != "uninstalled"
        return self.deployed or (Stored(self._cluster, self.namespace, self.history[-1]) if unfinished else None)

    @property
    def stuck(self) -> Revision | None:
        last = self.history[-1] if self.history else None
        return last if last and last.status not in ("deployed", "uninstalled") else None

    def render(
        self, chart: Chart, values: Object, kubernetes: str, hooks: bool = False
    ) -> tuple[list[Object], list[Object]]:
        """Render the chart into its CRDs and its objects.

        This works on a bare cluster, where none of the chart's CRDs exist yet.
        """
        served = self._cluster.api_versions()
        for asked in _capabilities(chart):
            api_version, _mark, kind = asked.rpartition("/")
            if api_version in served and self._cluster.serves(api_version, kind):
                served.add(asked)
        arguments = ["template", self.name, chart.path, "--namespace", self.namespace, "--include-crds"]
        arguments += ["--skip-tests" if hooks else "--no-hooks"]
        arguments += ["--kube-version", kubernetes, "--api-versions", ",".join(sorted(served))]
        if self.deployed:
            arguments.append("--is-upgrade")
        text = self._helm.run(arguments, f"render {chart.name}", values)
        try:
            return split_manifest(text)
        except yaml.YAMLError:
            raise FleetError(f"The chart {chart.name} does not render to YAML with these values.") from None

    def unstick(self) -> None:
        """Forget a revision that never finished. Its objects stay, and the next upgrade takes them over."""
        while self.history and self.history[-1].unfinished:
            self._cluster.delete("v1", "Secret", self.history.pop().secret, self.namespace)

    def upgrade(self, chart: Chart, values: Object, timeout: int, force: bool) -> None:
        """Install or upgrade the release.

        `force` runs Helm directly, for what kubernetes.core cannot do: apply the same version and values again, or
        override a conflict.
        """
        purpose = f"{'upgrade' if self.deployed else 'install'} the release {self.namespace}/{self.name}"
        try:
            if force:
                arguments = ["upgrade", "--install", self.name, chart.path, "--namespace", self.namespace]
                arguments += ["--reset-values", "--skip-crds", f"--history-max={HISTORY}", f"--timeout={timeout}s"]
                if self._applies_server_side():
                    arguments.append("--force-conflicts")
                self._helm.run(arguments, purpose, values, longest_run(timeout))
            else:
                self._helm.module(
                    purpose,
                    name=self.name,
                    namespace=self.namespace,
                    chart_ref=chart.path,
                    values=values,
                    skip_crds=True,
                    history_max=HISTORY,
                    timeout=f"{timeout}s",
                )
        except FleetError as error:
            raise FleetError("\n  ".join([str(error), *troubled_pods(self._cluster, self.namespace)])) from None
        self.history = revisions(self._cluster, self.name, self.namespace)
        if self.stuck or not self.history:
            raise FleetError(f"Helm did not {purpose}. See: helm history {self.name} -n {self.namespace}")

    def uninstall(self, timeout: int) -> None:
        """Uninstall the release. This runs Helm directly, since kubernetes.core does not see a pending release."""
        arguments = ["uninstall", self.name, "--namespace", self.namespace, f"--timeout={timeout}s"]
        self._helm.run(arguments, f"uninstall the release {self.namespace}/{self.name}", timeout=longest_run(timeout))

    def _applies_server_side(self) -> bool:
        """Whether Helm uses server-side apply for this release. Helm 4 does, unless Helm 3 made the release."""
        return numbers(self._helm.version) >= (4,) and bool(self.current and self.current.server_side)


def _capabilities(chart: Chart) -> set[str]:
    own = chart.mentions(r'APIVersions\.Has\s+"([^"]+)"')
    return own.union(*map(_capabilities, chart.subcharts.values()))
