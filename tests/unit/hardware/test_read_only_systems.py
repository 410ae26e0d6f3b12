"""Systems that take no package, known alike from the host and from its Node."""

import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.nodes import read_node

SYSTEMS = {
    "SUSE Linux Enterprise Micro 5.1": "ID=suse-microos\nID_LIKE=suse",
    "SUSE Linux Enterprise Micro 5.5": 'ID="sle-micro"\nID_LIKE="suse"',
    "SUSE Linux Micro 6.0": 'ID="sl-micro"\nID_LIKE="suse"',
    "SUSE Linux Micro 6.2": 'ID="sles"\nID_LIKE="suse opensuse"\nVARIANT_ID="transactional"',
    "Harvester master": 'ID="sle-micro-rancher"\nID_LIKE="suse"',
    "openSUSE MicroOS": 'ID="opensuse-microos"',
    "openSUSE Leap Micro 6.0": 'ID="opensuse-leap-micro"',
    "Fedora CoreOS 40": "ID=fedora\nVARIANT_ID=coreos",
    "Ubuntu Core 24": "ID=ubuntu-core",
}
SLES = {"/etc/os-release": 'ID="sles"\nVERSION_ID="15.6"\n'}
TOOL = {"/usr/sbin/transactional-update": ""}


def root_mounted(options):
    return {"/proc/mounts": f"rootfs / rootfs rw 0 0\n/dev/vda3 / btrfs {options},relatime 0 0\n"}


@pytest.mark.parametrize("name", SYSTEMS)
def test_an_immutable_system_gets_no_package_and_its_node_says_the_same(server, name):
    server.write({"/etc/os-release": SYSTEMS[name]}).add("10de:2330")
    assert server.facts()["os"]["immutable"]
    recipe = server.recipe()
    assert (recipe["owners"]["driver"], recipe["choices"]["delivery"]) == ("operator", "nodewright")
    assert [resource["type"] for resource in recipe["resources"]] == ["sysctl"]
    assert read_node({"metadata": {"name": "n"}, "status": {"nodeInfo": {"osImage": name}}}).os["immutable"]


@pytest.mark.parametrize(
    ("files", "immutable"),
    [
        ({**SLES, **TOOL, **root_mounted("ro")}, True),
        ({**SLES, **TOOL, **root_mounted("rw")}, False),
        ({**SLES, **root_mounted("ro")}, False),
        ({"/run/cos/active_mode": "1"}, True),
    ],
    ids=["transactional-server", "only-the-tool", "a-failing-disk", "kairos"],
)
def test_an_image_that_keeps_its_parents_name_is_known_by_how_it_runs(server, files, immutable):
    assert server.write(files).facts()["os"]["immutable"] is immutable
