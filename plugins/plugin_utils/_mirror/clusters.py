"""What a cluster's operators and validation pull: charts, images and OLM packages."""

from __future__ import annotations

from collections import defaultdict

from ...module_utils._errors import FleetError
from ...module_utils._facts.shapes import Facts
from .._base.phrases import abridged
from .._helm.chart import ChartMissing
from .._helm.images import joined, split, uses
from .._kube.objects import Object
from .._kube.survey import CLOUDS
from .._operators.base import Operator
from .._operators.catalog import agenda
from .._operators.converge import OperatorRun
from .._operators.helm_installer import HelmInstaller
from .._operators.kueue import Kueue
from .._operators.olm_installer import OlmInstaller
from .._operators.site import Site
from .._validate.groups import images as validation_images
from .hosts import downloads, recipe_of


def cluster_needs(site: Site) -> Object:
    """List what a cluster's operators and validation download.

    It plans as a real run with a registry would, so the list has what that run will ask the registry for.
    """
    site.cluster, site.earlier = site.cluster.dry_run, {}
    site.registry = site.registry or "registry.invalid"
    needs: Object = defaultdict(list)
    operators = [*agenda(site), *(kueue for kueue in [Kueue(site)] if kueue.wanted())]
    for operator in operators:
        if operator.state == "absent":
            continue
        if isinstance(operator.installer, OlmInstaller):
            needs["operators"] += operator.installer.packages(operator.setup())
        elif isinstance(operator.installer, HelmInstaller) and (source := operator.installer.origin()):
            chart = {"chart": source.reference, "repository": source.repository, "version": source.version}
            needs["charts"].append(chart)
        _add_images(needs, operator)
        _add_driver_builds(needs, operator)
        if operator.carries_nfd:
            site.earlier = {"nfd": operator.name}
    unseen = [node.name for node in site.survey.nodes if not (node.discovered or site.over_ssh(node))]
    if unseen and any(operator.name == "feature_discovery" for operator in operators):
        needs["gaps"].append(
            "Only feature discovery can tell its hardware. Mirror this list, run the role feature_discovery, "
            "and list again"
        )
    elif unseen and site.survey.service not in CLOUDS:
        needs["notes"].append(f"Nothing tells the hardware of {abridged(unseen, 3, ', ')}, so it is not listed")
    efa_variants = (False, True) if site.survey.service == "eks" else (False,)
    for vendor in {str(node.vendor) for node in site.survey.of()}:
        for efa in efa_variants:
            needs["images"] += [joined(*split(image)) for image in validation_images(vendor, efa)]
    return dict(needs)


def _add_images(needs: Object, operator: Operator) -> None:
    installer = operator.installer
    try:
        _unused, plan, resources = OperatorRun(operator).preflight()
        objects = [*installer.manifest(plan), *resources]
    except ChartMissing as error:
        needs["gaps"].append(
            f"The images of {operator.name} are named in its chart. Mirror it, and list again. {error}"
        )
        return
    prefix = f"{operator.site.registry}/"
    for obj in objects:
        if obj["kind"] == "CustomResourceDefinition":
            continue
        for use in uses(obj, (obj["kind"],)):
            pulled = operator.pulled(use)
            if isinstance(installer, OlmInstaller) and pulled and pulled != [use.reference]:
                whole = use.reference.removeprefix(prefix)
                needs["notes"].append(f"Also copy the tag of {whole} that ends with the nodes' CoreOS release")
                continue
            for image in pulled:
                if image.startswith(prefix):
                    needs["images"].append(joined(*split(image.removeprefix(prefix))))
                else:
                    needs["notes"].append(f"{operator.name} pulls {image} as written, and not from accel_registry")


def _add_driver_builds(needs: Object, operator: Operator) -> None:
    needs["notes"] += operator.other_downloads()
    for node, version in operator.driver_builds():
        facts: Facts = {
            "os": node.os,
            "arch": node.arch,
            "accelerators": [node.accelerator],
        }
        settings = operator.site.settings.replace(driver_owner="host", driver_version=None, amd_version=version)
        try:
            recipe = recipe_of(facts, settings, components=("driver",))
        except FleetError:
            needs["notes"].append(
                f"The repository from which {operator.name} builds for {node.os['name']} is not known"
            )
            continue
        for key, found in downloads(facts, recipe, recipe["resources"]).items():
            needs[key] += found
