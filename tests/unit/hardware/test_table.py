"""Each row of the hardware tables is whole: whatever it names elsewhere is there."""

import re
from collections import Counter

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._facts import ownership, pci_ids
from ansible_collections.accel.fleet.plugins.module_utils._hardware.models import HGX, MODELS, NIC_MANAGED, RACK
from ansible_collections.accel.fleet.plugins.module_utils._hardware.vendors import VENDORS
from ansible_collections.accel.fleet.plugins.module_utils._health.readers import READERS
from ansible_collections.accel.fleet.plugins.plugin_utils._base.inputs import LABEL_VALUE
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings
from ansible_collections.accel.fleet.plugins.plugin_utils._kube import devices
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.nodes import read_node
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe import layers
from ansible_collections.accel.fleet.plugins.plugin_utils._validate.groups import suites


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_models_row_is_whole(model):
    assert re.fullmatch(LABEL_VALUE, model.name) and model.name.islower()
    assert model.vendor in VENDORS
    assert re.fullmatch(r"([0-9a-f]{4} )+", f"{model.ids} {model.virtual_ids}".strip() + " ")
    assert (
        len({pci_ids.series({"pci_id": key}) for key, name in pci_ids.ACCELERATORS.items() if name == model.name}) == 1
    )
    assert set(model.memory.values()) <= {None, *devices.knowledge()["mig"]}
    assert model.board in (None, HGX, NIC_MANAGED, RACK)
    assert model.board or not (model.nvlinks or model.always_linked)
    refused_below = {
        layer["when"].get("least_driver") for layer in layers.built_in() if {"refuse", "when"} <= set(layer)
    }
    assert model.least_driver in {None, *refused_below}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_node_that_names_a_model_is_read_as_that_model(model):
    node = read_node({"metadata": {"name": "a", "labels": {"accel.fleet/model": model.name}}})
    assert (node.vendor, node.model) == (model.vendor, model.name)


def test_no_device_id_is_in_two_rows():
    ids = Counter((row.vendor, one) for row in MODELS.values() for one in f"{row.ids} {row.virtual_ids}".split())
    assert [key for key, count in ids.items() if count > 1] == []


@pytest.mark.parametrize("vendor", VENDORS.values(), ids=VENDORS)
def test_a_vendors_row_is_whole(vendor):
    assert any(model.vendor == vendor.name for model in MODELS.values())
    assert "0000" in vendor.series
    if vendor.majors:
        assert ownership.vendor_of_version(f"{vendor.majors[0]}.1") == vendor.name
    else:
        assert vendor.version_setting != "driver_version", "With no numbering of its own, it needs its own variable."
    assert vendor.version_setting in Settings.declared()
    assert vendor.recipes and all(map(layers.load, vendor.recipes))
    assert vendor.name in {"nvidia", *READERS}
    assert vendor.name in suites()["vendors"]
    assert devices.is_accelerator(vendor.resource)
    node = read_node({"metadata": {"name": "a"}, "status": {"allocatable": {vendor.resource: "4"}}})
    assert (node.vendor, node.count) == (vendor.name, 4)
