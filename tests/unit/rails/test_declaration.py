"""From accel_rails and a host's name to its addresses."""

import json
from ipaddress import IPv4Address

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._config.rail_plan import places
from ansible_collections.accel.fleet.plugins.plugin_utils._config.rails import Rails, RailSettings
from hypothesis import given, strategies

TWO = {"subnets": ["10.10.0.0/24", "10.10.1.0/24"]}


def read(rails, **more):
    return RailSettings.parse({"accel_rails": rails, **{f"accel_rail_{key}": value for key, value in more.items()}})


def addresses(rails, name="gpu-17", count=2, **more):
    return [f"{place.address} {place.gateway or ''}".strip() for place in places(read(rails, **more), name, count)]


CASES = {
    "one-for-each": (TWO, {}, ["10.10.0.17/24", "10.10.1.17/24"]),
    "routed": ({**TWO, "gateway": 254}, {}, ["10.10.0.17/24 10.10.0.254", "10.10.1.17/24 10.10.1.254"]),
    "shared": ({"subnets": ["10.10.0.0/21"]}, {}, ["10.10.0.17/21", "10.10.1.17/21"]),
    "a-single-rail": ({"subnets": "10.10.0.0/24"}, {"name": "n200", "count": 1}, ["10.10.0.200/24"]),
    "domain-and-zeros": (TWO, {"name": "r2-DGX017.dc3.example"}, ["10.10.0.17/24", "10.10.1.17/24"]),
    "own-offset": (TWO, {"host": "3"}, ["10.10.0.3/24", "10.10.1.3/24"]),
    "point-to-point": (
        None,
        {"addresses": "10.20.0.1/31, 10.20.1.0/31"},
        ["10.20.0.1/31 10.20.0.0", "10.20.1.0/31 10.20.1.1"],
    ),
    "no-addresses": (True, {"name": "head"}, []),
}


@pytest.mark.parametrize(("rails", "host", "expected"), CASES.values(), ids=CASES)
def test_addresses(rails, host, expected):
    assert addresses(rails, **host) == expected


@pytest.mark.parametrize(
    "typed",
    [
        json.dumps({**TWO, "mtu": 9000, "lossless": {"dscp": 26, "priority": 3}}),
        "\ufeffsubnets: 10.10.0.0/24, 10.10.1.0/24\r\nmtu: '9000'\r\nlossless: {dscp: '26', priority: [3]}\r\n",
        {
            "subnets": ["10.10.0.0/255.255.255.0 10.10.1.0/24"],
            "mtu": " 9000",
            "lossless": "{dscp: 26, priority: 3}",
            "gateway": "",
        },
    ],
)
def test_text_reads_as_the_map_does(typed):
    assert read(typed) == read({**TWO, "mtu": 9000, "lossless": {"dscp": 26, "priority": 3}})


def test_the_switches():
    assert [read(typed).rails for typed in ("yes", "False", "absent", [], "", None)] == [
        Rails(),
        *[False] * 3,
        None,
        None,
    ]
    assert read(False, addresses=["10.20.0.1/31"]).declared_rails is None


REFUSED = {
    "no-pfc": ({"lossless": {"dscp": 26, "priority": 4}}, {}, "DSCP 26 travels in priority 3, which would have no PFC"),
    "class-for-dscp": ({"lossless": {"dscp": 106, "priority": 3}}, {}, "write 26"),
    "lossless-by-default": ({"lossless": True}, {}, "needs the dscp and the priority"),
    "misspelt": ({"subnet": "10.10.0.0/24"}, {}, "Did you mean subnets"),
    "empty": ({}, {}, "Write true"),
    "a-bare-subnet": ("10.10.0.0/24", {}, "true, false or a map"),
    "an-address": ({"subnets": ["10.10.0.1/24"]}, {}, "Its subnet is 10.10.0.0/24"),
    "no-prefix": ({"subnets": ["10.10.0.0"]}, {}, "with its prefix length"),
    "ipv6": ({"subnets": ["fd00::/64"]}, {}, "IPv4"),
    "everything": ({"subnets": ["0.0.0.0/0"]}, {}, "can't reach each other"),
    "overlap": ({"subnets": ["10.10.0.0/23", "10.10.1.0/24"]}, {}, "which overlap"),
    "too-many": ({"subnets": [f"10.10.{n}.0/24" for n in range(65)]}, {}, "up to 64"),
    "gateway-as-address": ({**TWO, "gateway": "10.10.0.1"}, {}, "Give its offset"),
    "gateway-outside": ({**TWO, "gateway": 255}, {}, "outside 10.10.0.0/24"),
    "the-gateways-offset": ({**TWO, "gateway": 17}, {}, "is the gateway's"),
    "offset-outside": (TWO, {"name": "gpu-255"}, "offset 255, from the name gpu-255, is outside 10.10.0.0/24"),
    "offset-zero": (TWO, {"name": "gpu-0"}, "which has 1 to 254"),
    "offset-outside-its-part": ({"subnets": ["10.10.0.0/24"]}, {"name": "gpu-32"}, "a rail's part"),
    "no-number": (TWO, {"name": "head"}, "Set accel_rail_host"),
    "count": (TWO, {"count": 8}, "2 subnets, and this host has 8 rails"),
    "more-rails-than-parts": ({"subnets": ["10.10.0.0/16"]}, {"count": 16}, "Raise accel_rails.parts"),
    "addresses-count": (True, {"addresses": ["10.20.0.1/31"]}, "1 addresses, and this host has 2 rails"),
    "address-twice": (True, {"addresses": ["10.20.0.1/31", "10.20.0.1/24"]}, "10.20.0.1 twice"),
    "two-lines-for-nccl": ({"nccl": {"NCCL_DEBUG": "a\nb"}}, {}, "on one line"),
}


@pytest.mark.parametrize(("rails", "host", "message"), REFUSED.values(), ids=REFUSED)
def test_refusals(rails, host, message):
    with pytest.raises(FleetError, match=message):
        addresses(rails, **host)


@given(strategies.integers(18, 21), strategies.integers(1, 20), strategies.integers(1, 8), strategies.integers(1, 100))
def test_pods_get_whole_blocks_that_no_host_of_the_lower_half_is_in(prefix, per_node, count, offset):
    found = places(read({"subnets": [f"10.10.0.0/{prefix}"], "pods": {"per_node": per_node}}), f"n{offset}", count)
    for place in found:
        first, last = place.pods
        assert (int(first) - int(IPv4Address("10.10.0.1"))) % per_node == (int(last) - int(first) + 1) % per_node == 0
        assert last < place.address.network.broadcast_address
        assert not any(first <= other.address.ip <= last for other in found)
