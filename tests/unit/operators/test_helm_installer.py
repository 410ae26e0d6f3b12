"""What the installer does about a release that is pending, and about CRDs that are there already."""

import base64
import copy
import gzip
import json
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._helm.release import Release
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.client import Change
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.schema import CRD
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.selectors import selects, structured
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.amd import AmdOperator
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.installer import Setup
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.site import Site

from tests.unit.operators.conftest import Objects

NAME, NAMESPACE, HOUR = "amd-gpu-operator", "kube-amd-gpu", 3600


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Killed(Exception):
    pass


class Writable(Objects):
    def __init__(self):
        super().__init__([])
        self.writes = []
        self.dry_run = SimpleNamespace(apply=lambda obj: Change(self.live(obj), obj))

    def each(self, api_version, kind, namespace=None, labels="", **filters):
        found = self.list(api_version, kind)
        return iter([obj for obj in found if selects(structured(labels), obj["metadata"].get("labels", {}))])

    def apply(self, obj):
        self.delete(obj["apiVersion"], obj["kind"], obj["metadata"]["name"])
        self.objects.append(
            {**copy.deepcopy(obj), "status": {"conditions": [{"type": "Established", "status": "True"}]}}
        )
        self.writes.append(obj["metadata"]["name"])

    def delete(self, api_version, kind, name, namespace=None):
        if found := self.get(api_version, kind, name):
            self.objects.remove(found)
            self.writes.append(name)


class World:
    """A cluster, a clock that only sleeping moves, and a Helm that writes nothing but revisions."""

    def __init__(self, chart):
        self.cluster, self.chart, self.now = Writable(), chart, 1_800_000_000.0
        self.crds, self.dies, self.meanwhile = [], False, lambda: None

    def sleep(self, seconds):
        self.now += seconds
        self.meanwhile()

    def revision(self, status, values=None, age=0):
        number, made = len(self.statuses()) + 1, int(self.now - age)
        content = {"chart": {"metadata": {"name": "gpu-operator-charts", "version": "v1.5.1"}}, "config": values}
        metadata = {
            "name": f"sh.helm.release.v1.{NAME}.v{number}",
            "namespace": NAMESPACE,
            "creationTimestamp": stamp(made),
            "labels": {"owner": "helm", "name": NAME, "version": str(number), "status": status},
        }
        data = {"release": base64.b64encode(base64.b64encode(gzip.compress(json.dumps(content).encode()))).decode()}
        self.cluster.objects.append({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
        return metadata

    def statuses(self):
        return [secret["metadata"]["labels"]["status"] for secret in self.cluster.list("v1", "Secret")]

    def run(self, arguments, purpose, values=None, timeout=0):
        if arguments[0] == "uninstall":
            self.cluster.writes.append("uninstall")
        else:
            self.module(purpose, values=values)

    def module(self, purpose, values, **options):
        if self.dies != "before it writes":
            self.revision("pending-upgrade" if self.dies else "deployed", values)
        if self.dies:
            raise Killed

    def installer(self):
        helm = SimpleNamespace(run=self.run, module=self.module, version="v3.19.0")
        return AmdOperator(Site(self.cluster, {"amd_operator_chart": self.chart}, helm, {}.get)).installer

    def converge(self, between=lambda: None, **values):
        installer = self.installer()
        plan = installer.plan(Setup(values=values))
        between()
        with self.cluster.guard.permitting(lambda: None):
            installer.apply(plan)
        return plan

    def interrupt(self, how="half way"):
        """Install, and then have a run killed in its upgrade."""
        self.converge(a=1)
        self.dies = how
        with pytest.raises(Killed):
            self.converge(a=2)
        self.dies = False
        self.cluster.writes.clear()


@pytest.fixture
def world(tmp_path, monkeypatch):
    (tmp_path / "chart").mkdir()
    (tmp_path / "chart/Chart.yaml").write_text("{name: gpu-operator-charts, version: v1.5.1}")
    world = World(str(tmp_path / "chart"))
    monkeypatch.setattr(Release, "render", lambda *arguments: (world.crds, []))
    for name, stand_in in {"time": lambda: world.now, "monotonic": lambda: world.now, "sleep": world.sleep}.items():
        monkeypatch.setattr(time, name, stand_in)
    return world


@pytest.mark.parametrize("status", ["pending-install", "pending-upgrade", "pending-rollback"])
@pytest.mark.parametrize("age", [5, 90, HOUR])
def test_someone_elses_pending_revision_is_refused_before_any_write(world, status, age):
    world.revision(status, age=age)
    with pytest.raises(FleetError, match=f"Revision 1 of the release {NAMESPACE}/{NAME} is {status}.*delete secret"):
        world.converge()
    with pytest.raises(FleetError, match="may still be"), world.cluster.guard.permitting(lambda: None):
        world.installer().remove()
    assert (world.cluster.writes, world.statuses()) == ([], [status])


def test_an_uninstall_is_as_old_as_its_start_and_not_as_its_revision(world):
    world.revision("uninstalling", age=100 * HOUR)["managedFields"] = [{"time": stamp(world.now)}]
    with pytest.raises(FleetError, match="is uninstalling"):
        world.converge()


def test_a_revision_that_was_abandoned_long_ago_is_recovered(world):
    world.revision("deployed", age=30 * HOUR)
    world.revision("pending-upgrade", age=7 * HOUR)
    world.converge()
    assert world.statuses() == ["deployed", "deployed"]


def test_our_own_interrupted_upgrade_is_recovered_and_then_forgotten(world):
    world.interrupt()
    world.converge(a=2)
    assert world.statuses() == ["deployed", "deployed"]
    assert world.installer().plan(Setup(values={"a": 2})).steps == []


@pytest.mark.parametrize(("values", "later"), [({"a": 3}, 0), ({"a": 2}, HOUR)], ids=["other-values", "much-later"])
def test_a_revision_is_not_ours_by_its_number_alone(world, values, later):
    world.interrupt("before it writes")
    world.now += later
    world.revision("pending-upgrade", values)
    with pytest.raises(FleetError, match="may still be"):
        world.converge(a=2)


def test_another_run_of_ours_is_left_to_finish_after_its_hook(world):
    world.interrupt()
    start, labels = world.now, world.cluster.list("v1", "Secret")[-1]["metadata"]["labels"]
    metadata = {"name": "hook", "annotations": {"helm.sh/hook": "pre-upgrade"}}
    hook = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "status": {"active": 1}}
    world.cluster.objects.append(hook)

    def other_run():
        if world.now > start + 200:
            hook["status"] = {"succeeded": 1}
        if world.now > start + 230:
            labels["status"] = "deployed"

    world.meanwhile = other_run
    with pytest.raises(FleetError, match="has changed since"):
        world.converge(a=2)
    assert (world.cluster.writes, world.statuses()) == ([], ["deployed", "deployed"])


def test_a_helm_that_starts_after_the_plan_stops_it(world):
    world.revision("failed")
    with pytest.raises(FleetError, match="has changed since"):
        world.converge(between=lambda: world.revision("pending-upgrade"))
    assert (world.cluster.writes, world.statuses()) == ([], ["failed", "pending-upgrade"])


def crd(name, manager=None, **annotations):
    metadata = {"name": name, "annotations": annotations, "managedFields": [{"manager": manager}] if manager else []}
    spec = {"group": name.partition(".")[2], "names": {"kind": "Kind"}, "versions": []}
    return {"apiVersion": CRD[0], "kind": CRD[1], "metadata": metadata, "spec": spec}


@pytest.mark.parametrize(
    ("live", "adopted", "written"),
    [
        (crd("modules.kmm.sigs.x-k8s.io", "kubectl"), False, False),
        (crd("modules.kmm.sigs.x-k8s.io", "helm"), False, False),
        (crd("modules.kmm.sigs.x-k8s.io", "kubectl"), True, False),
        (crd("modules.kmm.sigs.x-k8s.io", "helm", **{"meta.helm.sh/release-name": "kmm"}), True, False),
        (crd("modules.kmm.sigs.x-k8s.io", "helm"), True, True),
        (crd("modules.kmm.sigs.x-k8s.io", "accel-fleet"), False, True),
        (crd("modules.kmm.sigs.x-k8s.io", "helm", **{"meta.helm.sh/release-name": NAME}), False, True),
        (crd("deviceconfigs.amd.com", "kubectl"), False, True),
    ],
    ids=[
        "theirs",
        "their-chart",
        "beside-adopted",
        "their-release",
        "adopted",
        "left-by-us",
        "marked-as-ours",
        "the-operators-own",
    ],
)
def test_another_projects_crd_is_never_overwritten(world, live, adopted, written):
    name = live["metadata"]["name"]
    world.cluster.objects.append(live)
    world.crds = [crd(name), crd("new.example.com")]
    if adopted:
        world.revision("deployed")
    for value in (1, 2):
        world.cluster.writes.clear()
        plan = world.converge(a=value)
        assert (name in world.cluster.writes, name not in str(plan.notes)) == (written, written)
        assert "new.example.com" in world.cluster.writes
