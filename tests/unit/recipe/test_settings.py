import re

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.accel.fleet.plugins.filter.recipe import recipe as recipe_filter
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings

from tests.unit.recipe.machines import facts


@pytest.mark.parametrize(
    ("name", "typed", "clean"),
    [
        ("driver_version", 580, "580"),
        ("driver_version", " R580\r\n", "580"),
        ("driver_version", "580.10", "580.10"),
        ("driver_version", "", None),
        ("toolkit_version", "v1.20.0", "1.20.0"),
        ("intent", "multi-node-training", "multiNodeTraining"),
        ("service", "EKS", "eks"),
        ("gds", "Yes", True),
        ("kernel_arguments", "no", False),
        ("package_lock_timeout", "30", 30),
        ("vgpu_feature_type", 4, "4"),
    ],
)
def test_input_as_people_type_it(name, typed, clean):
    assert getattr(Settings.parse({f"accel_{name}": typed}), name) == clean


@pytest.mark.parametrize(
    ("name", "typed", "cause"),
    [
        ("intent", "inferrence", "Did you mean inference?"),
        ("service", "aws", "not one of: auto, none, eks, gke, aks, oke, openshift"),
        ("driver_version", 580.10, "Put the version in quotes"),
        ("driver_version", "newest", "not a version"),
        ("mirror", "mirror.example.com", "https://"),
        ("mirror", "http://a/b\ndeb http://c /", "https://"),
        ("kernel_arguments", ['quiet"; reboot; "'], "letters, digits"),
        ("kernel_arguments", ["a=$(id)"], "letters, digits"),
        ("sysctls", {"vm.swappiness": "1\nkernel.panic = 1"}, "on one line"),
        ("sysctls", {"vm/../../../etc/passwd": 1}, "vm.swappiness"),
        ("gds", "maybe", "neither true nor false"),
    ],
)
def test_bad_input_names_the_variable_and_the_cause(name, typed, cause):
    with pytest.raises(FleetError, match=f"(?s)accel_{name}.*{re.escape(cause)}"):
        Settings.parse({f"accel_{name}": typed})


def test_the_filter():
    resolved = recipe_filter({"accel": facts()}, intent="inference", service="eks")
    assert (resolved["choices"]["intent"], resolved["choices"]["service"]) == ("inference", "eks")
    with pytest.raises(AnsibleFilterError, match="Did you mean intent"):
        recipe_filter(facts(), intnet="inference")
    with pytest.raises(AnsibleFilterError, match="accel_facts first"):
        recipe_filter({})


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"run": "netplan apply"}, "run must be a list"),
        ({"reboot": "maybe"}, "reboot must be true or false"),
        ({"runs": ["true"]}, "it takes no key 'runs'"),
        ({"source": "a"}, "either content or source"),
    ],
)
def test_a_bad_layer_names_the_key_and_what_it_must_be(refusal, more, words):
    layer = {"resources": {"net": {"type": "file", "path": "/etc/a", "content": "a", **more}}}
    assert words in refusal(facts("ubuntu-24.04"), layers=[layer])
