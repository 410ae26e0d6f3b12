"""The settings of Intel's container runtime on a node of Kubernetes, in files as sites have them."""

import tomllib

import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe.resolve import resolve

from tests.lab.repos.gaudi import CONFIG
from tests.unit.recipe.machines import facts

TABLE = "habana-container-runtime"
FILES = {
    "packaged": CONFIG,
    "edited-by-the-first-release": f"mount_accelerators = false\n{CONFIG}",
    "windows": "\ufeff" + CONFIG.replace("\n", "\r\n"),
    "set-to-true": f"mount_accelerators=true\n[ {TABLE} ] # own\n visible_devices_all_as_default = true\n[b]\na = 1",
    "in-the-wrong-tables": f"visible_devices_all_as_default = false\n[{TABLE}]\nmount_accelerators = false\n",
    "without-the-table": '[habana-container-cli]\nenvironment = [\n  "A=1",\n]',
    "ends-with-the-header": f"[{TABLE}]",
}


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_only_the_device_plugin_hands_out_cards(scratch, text):
    recipe = resolve(facts(model="gaudi3", kubelet={"present": True}), Settings())
    (edit,) = [{**one, "component": "tuning"} for one in recipe["resources"] if one["id"] == "habana_runtime"]
    scratch.put(edit["path"], text)
    scratch.run(edit)
    config = tomllib.loads(scratch.read(edit["path"]).removeprefix("\ufeff"))
    assert config["mount_accelerators"] is False
    assert config[TABLE].get("visible_devices_all_as_default") is False
    assert not scratch.run(edit)["changed"]
    scratch.remove()
    assert scratch.read(edit["path"]) == text
