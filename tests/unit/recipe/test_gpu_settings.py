"""The variables of the GPUs' settings, and what is refused before a host is asked."""

import json

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._gpus import mig
from ansible_collections.accel.fleet.plugins.plugin_utils._config.gpus import GpuVariables
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.devices import knowledge

from tests.unit.recipe.machines import facts

MIX = [{"gpus": None, "profiles": {"3g.40gb": 1, "2g.20gb": 2}}]
OFF = [{"gpus": None, "profiles": {}}]
TYPED = [
    ("power_limit", [500, "500", "500W", " 500 w\n", "500.00 W", 500.0], 500),
    ("power_limit", [False, "false", "Absent", ""], None),
    (
        "clocks",
        ["1200,1410", "1200-1410", [1200, 1410], (1200, 1410), "[1200, 1410]", "1200 to 1410 MHz"],
        [1200, 1410],
    ),
    ("clocks", [1410, "1410MHz"], [1410, 1410]),
    ("clocks", ["MAX"], ["max", "max"]),
    ("ecc", [False, "off", "Disabled", "no"], False),
    ("compute_mode", ["EXCLUSIVE_PROCESS", "Exclusive Process"], "exclusive-process"),
    ("mig", [MIX[0]["profiles"], '{"3g.40gb": 1, "2g.20gb": "2"}', "3g.40gb, 2g.20gb,2G.20GB", MIX], MIX),
    ("mig", [False, "False", "off", [], {}, "[]"], OFF),
    ("mig", ["1g.10gb"], [{"gpus": None, "profiles": {"1g.10gb": None}}]),
    (
        "mig",
        [[{"gpus": "0-2", "profiles": False}], {"gpus": [0, 1, 2], "profiles": "no"}],
        [{"gpus": [0, 1, 2], "profiles": {}}],
    ),
]


@pytest.mark.parametrize(("key", "forms", "clean"), TYPED)
def test_a_value_reads_the_same_however_it_is_typed_and_once_it_has_been_kept(key, forms, clean):
    variable = GpuVariables.declared()[key]
    assert [variable.read(each) for each in [*forms, json.loads(json.dumps(clean))]] == [clean] * (len(forms) + 1)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"power_limit": "80%"}, "accel_power_limit is '80%'"),
        ({"power_limit": True}, "accel_power_limit is 'True'"),
        ({"clocks": "1410,1200"}, "the lowest and the highest"),
        ({"clocks": "1,410"}, "Write 1410 with no comma"),
        ({"clocks": "0"}, "false to unlock"),
        ({"mig": True}, "not a MIG profile"),
        ({"mig": [{"gpu": 0, "profiles": "1g.10gb"}]}, "Did you mean gpus"),
        ({"mig": [{"gpus": 0, "profiles": "1g.10gb"}, {"profiles": False}]}, "GPU 0 more than one layout"),
        ({"mig": {"1g.10gb": 8}}, "8 x 1g.10gb, which does not fit on the h100 with 80 GB"),
        ({"mig": {"4g.40gb": 1, "3g.40gb": 1, "1g.10gb": 1}}, "does not fit"),
        ({"mig": "1g.5gb"}, "has only: 1g.10gb"),
    ],
)
def test_bad_settings_are_refused_on_a_host_that_has_no_driver_yet(refusal, variables, message):
    assert message in refusal(facts(), **variables)


def test_other_vendors_take_only_what_a_source_confirms(recipe, refusal):
    assert recipe(facts(model="mi300x"), power_limit=600, mig=False)["gpu_settings"]["gpu"] == {"power_limit": 600}
    assert "accel_clocks is not supported on a mi300x" in refusal(facts(model="mi300x"), clocks=1500)
    assert "accel_power_limit is not supported on a gaudi3" in refusal(facts(model="gaudi3"), power_limit=600)


def test_with_a_kubelet_mig_stays_the_operators_and_the_row_says_so(recipe):
    found = recipe(facts(kubelet={"present": True}), mig="1g.10gb", power_limit=500)
    assert found["gpu_settings"]["gpu"] == {"power_limit": 500} and "MIG is the operator's" in found["caveat"]


def test_the_exporter_is_for_hosts_without_a_kubelet_that_have_dcgm(recipe, refusal):
    assert recipe(facts(), dcgm_exporter=True, driver_source="vendor")["dcgm_exporter"]["packages"]
    assert "dcgm_exporter" not in recipe(facts(kubelet={"present": True}), dcgm_exporter=True)
    assert "needs DCGM" in refusal(facts(), dcgm_exporter=True, dcgm=False)


@pytest.mark.parametrize("table", knowledge()["mig"].values(), ids=knowledge()["mig"])
def test_each_of_the_operators_own_layouts_fits_and_one_more_instance_does_not(table):
    profiles = mig.from_table(table["profiles"], {})
    for layout in [table["balanced"], *({name: most} for name, most in table["profiles"].items())]:
        assert len(mig.place(layout, profiles, "it")) == sum(layout.values())
        last = list(layout)[-1]
        with pytest.raises(FleetError, match="does not fit"):
            mig.place({**layout, last: layout[last] + 1}, profiles, "it")
