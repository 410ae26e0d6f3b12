import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._config.policy import Policy
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings

from tests.docs.examples import read_inventory


def clean(variables):
    return vars(Settings.parse(variables)) | vars(Policy.parse(variables))


ACCEPTED = [
    *(("driver_version", typed, "580") for typed in (580, "580", "r580", "R580", " 580\r\n", "\ufeff580", "'580'")),
    ("driver_version", "580.10", "580.10"),
    ("toolkit_version", "v1.20.0", "1.20.0"),
    ("driver_version", "", None),
    *(("intent", typed, "multiNodeTraining") for typed in ("multi-node-training", "MULTI_NODE_TRAINING")),
    ("reboot", "Auto\r", "auto"),
    ("reboot", " ", "never"),
    *(("gds", typed, True) for typed in ("yes", "True", "ON", 1, "1")),
    *(("rollback", typed, False) for typed in ("no", "FALSE", "off", 0)),
    *(("drain_timeout", typed, 5400) for typed in (5400, "5400", "90m", "1h30m", "90 minutes")),
    ("max_unavailable", "10 %", "10%"),
    ("max_unavailable", 4, "4"),
    ("no_proxy", '["a.com", "*.b.com"]', ["a.com", ".b.com"]),
    ("ca_file", "\ufeff/etc/ca.pem\r\n", "/etc/ca.pem"),
    *(("imex_peers", typed, ["a", "b"]) for typed in (["a", "b"], "a,b", "a, b", "a b", '["a", "b"]', "a\r\nb")),
    *(("sysctls", typed, {"vm.swappiness": "1"}) for typed in ('{"vm.swappiness": 1}', "vm.swappiness: 1")),
]
REFUSED = [
    ("driver_version", 580.10, "Put the version in quotes"),
    ("driver_version", "580; reboot", "not a version"),
    ("intent", "inferense", "Did you mean inference"),
    ("reboot", True, "never, auto"),
    ("gds", "maybe", "neither true nor false"),
    ("drain_timeout", "1.5h", "such as 600, 10m or 2h"),
    *(("max_unavailable", typed, "a percentage such as 10%") for typed in (0, 0.1, "1.000", "101%")),
    *(("kernel_arguments", typed, "iommu=pt") for typed in ("a=$(id)", 'a="b"', "a=`id`", "a;b")),
    ("sysctls", {"vm.swappiness": "1\nkernel.panic=1"}, "on one line"),
    *(("sysctls", typed, "neither YAML nor JSON") for typed in ("{vm.swappiness:", "a: !!bool maybe", "a: !!int ''")),
    pytest.param("imex_peers", "a " * 2**20, "longer than 1 MiB", id="too-long"),
]


@pytest.mark.parametrize(("name", "typed", "meant"), ACCEPTED)
def test_a_value_as_people_type_it(name, typed, meant):
    assert clean({f"accel_{name}": typed})[name] == meant


@pytest.mark.parametrize(("name", "typed", "remedy"), REFUSED)
def test_a_wrong_or_ambiguous_value_is_named(name, typed, remedy):
    with pytest.raises(FleetError) as caught:
        clean({f"accel_{name}": typed})
    assert f"accel_{name}" in str(caught.value) and remedy in str(caught.value)


INI = "[accel_nodes]\na\n[accel_nodes:vars]\naccel_driver_version=v580.10\naccel_gds=yes\naccel_intent=\n"
YAML = "accel_nodes:\n  hosts:\n    a:\n  vars:\n    accel_driver_version: '580.10'\n    accel_gds: true\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.ini", INI), ("a.ini", INI.replace("\n", "\r\n")), ("a.yml", "\ufeff" + YAML.replace("\n", "\r\n"))],
    ids=["ini", "ini-crlf", "yaml-bom-crlf"],
)
def test_an_inventory_as_people_save_it(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    groups, hosts = read_inventory(tmp_path / name)
    assert groups["accel_nodes"] == ["a"]
    assert Settings.parse(hosts["a"]) == Settings(driver_version="580.10", gds=True)
