"""Hold a Redfish conversation against DMTF's schemas."""

import json

import jsonschema

LINK = {"type": "object", "required": ["@odata.id"]}


def _offline(schema):
    """A reference to another resource's schema becomes a link. The other schemas are not at hand."""
    if isinstance(schema, list):
        return [_offline(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if str(schema.get("$ref")).startswith("http"):
        document, _, name = schema["$ref"].rpartition("/v1/")[2].partition(".json#/definitions/")
        return LINK if name in (document, "idRef") else {}
    return {key: _offline(value) for key, value in schema.items() if key not in ("$id", "$schema")}


def check(exchanges, folder):
    """Raises at the first breach. Returns the names of the schemas and actions that were checked."""
    schemas = {file.stem: _offline(json.loads(file.read_text())) for file in folder.glob("*.json")}
    (system,) = (schema for name, schema in schemas.items() if name.startswith("ComputerSystem."))
    checked = set()
    for _method, path, asked, _status, answer in exchanges:
        if (kind := (answer or {}).get("@odata.type", "").lstrip("#").rpartition(".")[0]) in schemas:
            jsonschema.Draft7Validator(schemas[kind]).validate(answer)
            checked.add(kind.partition(".")[0])
        if "/ComputerSystem." in path:
            action = path.rpartition(".")[2]
            parameters = system["definitions"][action]["parameters"]
            shape = {"properties": parameters, "additionalProperties": False, "required": ["ResourceBlock"]}
            jsonschema.Draft7Validator(shape).validate(asked)
            checked.add(action)
    return checked
