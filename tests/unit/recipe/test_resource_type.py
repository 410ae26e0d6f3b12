"""The type that mypy checks and the schema that checks users' layers describe the same resources."""

import re

from ansible_collections.accel.fleet.plugins.module_utils._resources import DeclaredResource
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe import layers


def keys_of(schema):
    """The keys that one part of the schema allows. Its patterns are all of the form ^(one|other)$."""
    patterns = schema.get("patternProperties", {})
    listed = [key for pattern in patterns for key in re.fullmatch(r"\^\(([\w|]+)\)\$", pattern)[1].split("|")]
    return {*schema.get("properties", {}), *listed}


def test_the_type_has_the_keys_that_the_schema_allows():
    resource = layers.load("schema")["$defs"]["resource"]
    allowed = keys_of(resource).union(*(keys_of(rule["then"]) for rule in resource["allOf"]))
    assert set(DeclaredResource.__annotations__) == allowed
