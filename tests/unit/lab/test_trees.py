"""The lab's hardware and the collection's facts are written apart, and have to agree."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._facts.gather import gather
from ansible_collections.accel.fleet.plugins.module_utils._host import Host

from tests.lab.guest.trees import build_root, huge_pages
from tests.lab.machines import machine

# Model, accelerators, NICs, NVSwitches, platform.
TYPES = {
    "cpu": (None, 0, 0, 0, "metal"),
    "hgx-h100": ("h100", 8, 8, 4, "metal"),
    "hgx-b200": ("b200", 8, 8, 0, "metal"),
    "gb200": ("gb200", 4, 4, 0, "metal"),
    "v100": ("v100", 4, 0, 0, "metal"),
    "gaudi3": ("gaudi3", 8, 0, 0, "metal"),
    "mi300x": ("mi300x", 8, 0, 0, "metal"),
    "vgpu": ("l4", 1, 0, 0, "vm"),
    "aws-p5": ("h100", 8, 8, 4, "aws"),
    "gcp-h100": ("h100", 8, 0, 4, "gcp"),
}


def facts_of(folder, **given):
    return gather(Host(str(build_root(folder, machine("a", **given)))))


@pytest.mark.parametrize(("kind", "expected"), TYPES.items(), ids=TYPES)
def test_the_facts_see_each_type(tmp_path, kind, expected):
    facts = facts_of(tmp_path, type=kind)
    cards = facts["accelerators"]
    model = cards[0]["model"] if cards else None
    assert (model, len(cards), len(facts["nics"]), facts["nvswitches"], facts["platform"]) == expected
    assert any(card["vgpu"] for card in cards) == (kind == "vgpu")


def test_the_facts_see_acs_secure_boot_and_the_nic_beside_each_gpu(tmp_path):
    facts = facts_of(tmp_path, type="hgx-h100", gpus=2, nics=2, acs=True, secure_boot=True)
    assert (facts["acs"]["state"], facts["secure_boot"]["enabled"]) == ("on", True)
    assert [gpu["closest_nic"] for gpu in facts["accelerators"]] == [nic["address"] for nic in facts["nics"]]


def test_huge_pages_of_a_size_that_the_kernel_lacks_are_not_reserved():
    assert huge_pages("hugepagesz=2M hugepages=5128 hugepagesz=512M hugepages=4") == {2048: 5128, 1048576: 0}
