"""A driver version that the user gives is used, refused or remarked on."""

import pytest

CARDS = {"gaudi": ("1da3:1060", "1200"), "instinct": ("1002:74a1", "1200"), "h100": ("10de:2330", "0302")}


@pytest.mark.parametrize(("card", "variable"), [("gaudi", "accel_gaudi_version"), ("instinct", "accel_amd_version")])
def test_a_version_in_no_vendors_numbering_is_refused(server, card, variable):
    server.add(*CARDS[card])
    message = server.refusal(driver_version="2.0.0")
    assert "2.0.0, which is in no vendor's numbering" in message and variable in message
    assert server.recipe(**{variable.removeprefix("accel_"): "2.0.0"})["choices"]["driver_version"] == "2.0.0"


@pytest.mark.parametrize(
    ("card", "variables", "said"),
    [
        ("gaudi", {"driver_version": "580"}, "580, which is not used on this host"),
        ("gaudi", {"driver_version": "6.4.1"}, "is set by accel_gaudi_version"),
        ("instinct", {"driver_version": "1.22.1"}, "is set by accel_amd_version"),
        ("gaudi", {"driver_version": "1.22.1", "gaudi_version": "1.23.0"}, "1.22.1, which is not used"),
        ("h100", {"driver_version": "595", "driver_owner": "image"}, "595 was asked for and is not installed"),
        ("gaudi", {"gaudi_version": "1.22.1", "driver_owner": "operator"}, "gaudi_operator_version sets that"),
        ("instinct", {"driver_version": "30.10", "driver_owner": "operator"}, "amd_operator_driver_version sets"),
    ],
)
def test_a_version_that_this_host_does_not_take_gets_a_note(server, card, variables, said):
    server.add(*CARDS[card])
    assert said in server.recipe(**variables)["said"]


@pytest.mark.parametrize(("card", "version"), [("gaudi", "1.22.1"), ("instinct", "30.10"), ("h100", "580")])
def test_a_version_that_is_used_gets_none(server, card, version):
    server.add(*CARDS[card])
    recipe = server.recipe(driver_version=version)
    assert recipe["choices"]["driver_version"] == version
    assert version not in recipe["said"]
