"""Make docs/reference.md from the roles' argument specs and the plugins' own."""

import ast
import json
import re

import yaml
from ansible_collections.accel.fleet.plugins.plugin_utils._config.variables import FLEET

from tests.lab import PROJECT

PAGE = PROJECT / "docs" / "reference.md"
INTRODUCTION = """# Roles and modules

Generated from the argument specs by `make generate`; a test fails when it is out of date.
[variables.md](variables.md) has the fleet-wide variables, and `ansible-doc accel.fleet.NAME` adds examples.
A plugin marked "(internal)" serves the collection's own playbooks and roles, so use those instead."""
KINDS = {
    "modules": "plugins/modules",
    "callback": "plugins/callback",
    "filter": "plugins/filter",
    "lookups": "plugins/lookup",
    "inventory plugin": "plugins/inventory",
    "event source": "extensions/eda/plugins/event_source",
}


def documentation(path):
    assigned = (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Assign))
    return yaml.safe_load(next(node.value.value for node in assigned if ast.unparse(node.targets) == "DOCUMENTATION"))


def role_specs():
    files = sorted(folder.with_name("meta") / "argument_specs.yml" for folder in PROJECT.glob("roles/*/defaults"))
    specs = {file.parents[1].name: yaml.safe_load(file.read_text())["argument_specs"]["main"] for file in files}
    # The fleet-wide variables have a page of their own.
    return {
        role: spec | {"options": {name: each for name, each in spec["options"].items() if name not in FLEET}}
        for role, spec in specs.items()
    }


def prose(description):
    text = " ".join(description) if isinstance(description, list) else description
    return re.sub(r"\b(?:[CVOEMP]|RV)\(((?:[^()]|\([^()]*\))*)\)", r"`\1`", " ".join(text.split())).replace("|", r"\|")


def table(options):
    def default(option):
        if option.get("required"):
            return "required"
        value = option.get("default")
        return "" if value in (None, "") else f"`{value if isinstance(value, str) else json.dumps(value)}`"

    rows = [f"| `{name}` | {default(option)} | {prose(option['description'])} |" for name, option in options.items()]
    return "\n".join(["| Name | Default | Meaning |", "|---|---|---|", *rows]) if rows else ""


def entry(name, spec):
    summary = f"{prose(spec['short_description']).rstrip('.')}."
    if spec.get("extends_documentation_fragment") == "accel.fleet.node":
        summary += " It also takes the [node modules' options](#node-modules-options)."
    return [f"### {name}", summary, table(spec.get("options") or {})]


def page():
    parts = [INTRODUCTION, "## The roles"]
    for name, spec in role_specs().items():
        parts += entry(name, spec)
    parts += ["## Node modules' options", table(documentation(PROJECT / "plugins/doc_fragments/node.py")["options"])]
    for kind, folder in KINDS.items():
        parts.append(f"## The {kind}")
        for file in sorted((PROJECT / folder).glob("[!_]*.py")):
            parts += entry(file.stem, documentation(file))
    return "\n\n".join(filter(None, parts)) + "\n"
