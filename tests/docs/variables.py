"""What follows from the variables' declarations: docs/variables.md, and the roles' defaults and argument specs."""

import inspect
import json
import re
from pathlib import PurePosixPath

import yaml
from ansible_collections.accel.fleet.plugins.plugin_utils._base.documents import data_file
from ansible_collections.accel.fleet.plugins.plugin_utils._config.advisories import VersionVariables
from ansible_collections.accel.fleet.plugins.plugin_utils._config.catalog import ROLES, SECTIONS
from ansible_collections.accel.fleet.plugins.plugin_utils._config.health import Watch
from ansible_collections.accel.fleet.plugins.plugin_utils._config.policy import PlanVariables, Policy, SlurmVariables
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.catalog import OPERATORS
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.site import DATA

from tests.lab import PROJECT

INTRODUCTION = """# Variables

Every variable has a default, so bare host names and a kubeconfig are a whole configuration. A role's own variables
start with its name, and are in the [reference](reference.md). The last section says
[how values may be typed](#how-values-may-be-typed).
`ansible-doc -t role accel.fleet.variables` shows this list too. `make generate` writes both from the
[declarations](architecture.md#a-variable)."""
TYPING = PROJECT / "tests/docs/typing.md"
HEADER = "---\n# `make generate` writes this from the declarations in plugins/plugin_utils/_config.\n"
# The fleet-wide variables that ansible-doc shows under the role accel_node too.
OF_HOSTS = (Settings, VersionVariables, Watch, SlurmVariables, Policy, PlanVariables)
AUTHOR = "The accel.fleet maintainers"


class Indented(yaml.SafeDumper):
    """Indents lists, as ansible-lint wants."""

    def increase_indent(self, flow=False, indentless=False):
        return super().increase_indent(flow, False)

    def ignore_aliases(self, data):
        return True


def as_yaml(content):
    return HEADER + yaml.dump(content, Dumper=Indented, sort_keys=False, width=100)


def declared(group):
    return {group.prefix + key: variable for key, variable in group.declared().items()}


def shown_default(variable):
    if variable.shown_default:
        return variable.shown_default
    if variable.default is None or variable.remembered:
        return "unset"
    return f"`{variable.default if isinstance(variable.default, str) else json.dumps(variable.default)}`"


def page():
    parts = [INTRODUCTION]
    for section in SECTIONS:
        rows = [
            f"| `{name}` | {shown_default(variable)} | {variable.description.removesuffix('.')} |"
            for group in section.groups
            for name, variable in declared(group).items()
        ]
        parts += [f"## {section.title}", section.introduction]
        parts.append("\n".join(["| Variable | Default | Meaning |", "|---|---|---|", *rows]))
    return "\n\n".join([*filter(None, parts), TYPING.read_text()])


def ansible_markup(markdown):
    linked = re.sub(
        r"\[([^]]+)\]\(([^)#]+)[^)]*\)", lambda link: f"{link[1]} ({PurePosixPath('docs', link[2])})", markdown
    )
    return re.sub(r"`([^`]+)`", r"C(\1)", " ".join(linked.split()))


def option(variable, blanks):
    """A variable's entry in an argument spec. `blanks` fill the {names} in its description."""
    text = re.sub(r"\{(\w+)\}", lambda blank: blanks.get(blank[1], blank[0]), variable.description)
    if variable.shown_default:
        text += f" Default: {variable.shown_default}."
    entry = {"description": ansible_markup(text), "type": variable.spec_type}
    if variable.spec_type == "list":
        entry["elements"] = "str"
    if variable.default is not None and not variable.remembered:
        entry["default"] = variable.default
    return {**entry, "no_log": True} if variable.no_log else entry


def argument_spec(docstring, variables, blanks):
    summary, *paragraphs = inspect.cleandoc(docstring).split("\n\n")
    spec = {
        "short_description": summary.removesuffix("."),
        "description": list(map(ansible_markup, paragraphs)),
        "author": AUTHOR,
        "options": {name: option(variable, blanks) for name, variable in variables.items()},
    }
    return as_yaml({"argument_specs": {"main": spec}})


def files():
    """Each file's path, and the text that it should have."""
    fleet = {name: each for section in SECTIONS for group in section.groups for name, each in declared(group).items()}
    about = "The fleet-wide variables\n\nThis role only describes them. It has no tasks, and nothing needs to run it."
    made = {
        PROJECT / "docs/variables.md": page(),
        PROJECT / "roles/variables/meta/argument_specs.yml": argument_spec(about, fleet, {}),
    }
    for role, group in ROLES.items():
        variables, folder = declared(group), PROJECT / "roles" / role
        blanks = data_file(DATA / f"{role}.yml") if role in OPERATORS else {}
        # A role's default would hide that a remembered variable is unset.
        defaults = {name: None if each.remembered else each.default for name, each in variables.items()}
        made[folder / "defaults/main.yml"] = as_yaml(defaults)
        shared = (
            {name: each for group in OF_HOSTS for name, each in declared(group).items()} if role == "accel_node" else {}
        )
        made[folder / "meta/argument_specs.yml"] = argument_spec(group.__doc__, variables | shared, blanks)
    return made
