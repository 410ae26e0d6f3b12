import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._container_engines import json_text, toml_text


@pytest.mark.parametrize("depth", [200, 5000])
@pytest.mark.parametrize(("reader", "form"), [(json_text, '{{"a": {}}}'), (toml_text, "a = {}")], ids=["json", "toml"])
def test_an_engines_file_that_is_nested_too_deep_is_refused(reader, form, depth):
    with pytest.raises(FleetError, match="/etc/engine is nested more than"):
        reader.parse("/etc/engine", form.format("[" * depth + "]" * depth))
