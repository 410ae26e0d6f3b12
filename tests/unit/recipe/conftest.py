import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe.resolve import resolve


@pytest.fixture
def recipe():
    """A recipe, with its resources by id. Keywords are variables without their prefix."""

    def make(facts, **variables):
        resolved = resolve(facts, Settings.parse({f"accel_{name}": value for name, value in variables.items()}))
        return {**resolved, **{resource["id"]: resource for resource in resolved["resources"]}}

    return make


@pytest.fixture
def refusal(recipe):
    def message(facts, **variables):
        with pytest.raises(FleetError) as caught:
            recipe(facts, **variables)
        return str(caught.value)

    return message
