import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._config.variables import refuse_misspelt


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("accel_rebot", "accel_reboot"),
        ("acel_reboot", "accel_reboot"),
        ("ACCEL_REBOOT", "accel_reboot"),
        ("\ufeffaccel_reboot", "accel_reboot"),
        ("accel-driver-version", "accel_driver_version"),
        ("accel_max_unavailible", "accel_max_unavailable"),
        ("accel_pool", "accel_pools"),
        ("accel_validate_test", "accel_validate_tests"),
        ("gpu_operator_valeus", "gpu_operator_values"),
    ],
)
def test_a_misspelt_name_is_refused_with_the_nearest(typed, meant):
    with pytest.raises(FleetError, match=rf"Did you mean {meant}\?"):
        refuse_misspelt({typed: 1})


def test_a_name_of_our_prefix_must_be_ours_or_declared():
    refuse_misspelt({"accel_site_rack": 1}, ["accel_site_*"])
    with pytest.raises(FleetError, match="list it in accel_own_variables"):
        refuse_misspelt({"accel_site_rack": 1})


def test_other_projects_names_registered_results_and_artifacts_pass():
    refuse_misspelt(
        {"gpu_operator_helm_repo": "", "access_log": "", "accel_out": {"changed": False}, "accel_fleet": {}}
        | {"accel_report": {}}
    )
