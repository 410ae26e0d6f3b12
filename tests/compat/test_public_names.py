"""No name that a playbook or an inventory could use in the last release is gone."""

import ast
import re

import pytest
import yaml

from tests.lab import PROJECT
from tests.released import Release


def documented(file, block):
    """A plugin's DOCUMENTATION or RETURN."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) == block:
            return yaml.safe_load(node.value.value) or {}
    return {}


def entries(path, described):
    """Options or return values, with their choices and those beneath them."""
    for name, entry in described.items():
        yield f"{path}.{name}"
        yield from (f"{path}.{name}={choice}" for choice in entry.get("choices", []))
        for below in ("suboptions", "options", "contains"):
            yield from entries(f"{path}.{name}", entry.get(below, {}))


def tags_of(playbook):
    for play in yaml.safe_load(playbook.read_text()):
        tags, imported = play.get("tags", []), play.get("ansible.builtin.import_playbook", "")
        yield from [tags] if isinstance(tags, str) else tags
        if imported.endswith(".yml"):
            yield from tags_of(playbook.parent / imported)


def public_names(root):
    for kind in ("modules", "filter", "lookup", "inventory", "doc_fragments"):
        for file in (root / "plugins" / kind).glob("*.py"):
            plugin, documentation = f"{kind} {file.stem}", documented(file, "DOCUMENTATION")
            yield plugin
            yield from entries(f"{plugin} option", documentation.get("options", {}))
            yield from entries(f"{plugin} returns", documented(file, "RETURN"))
    for role in (root / "roles").iterdir():
        for entry_point, spec in yaml.safe_load((role / "meta/argument_specs.yml").read_text())[
            "argument_specs"
        ].items():
            yield from entries(f"role {role.name} {entry_point}", spec.get("options", {}))
    for playbook in [root / "site.yml", *(root / "playbooks").glob("*.yml")]:
        name = f"playbook {playbook.relative_to(root)}"
        yield name
        yield from (f"{name} tag {tag}" for tag in tags_of(playbook))
    for file in (root / "extensions").rglob("*.*"):
        if "eda" in file.parts and file.suffix in (".py", ".yml"):
            yield f"event {file.relative_to(root)}"
    yield from (f"variable {name}" for name in re.findall(r"`(accel_\w+)`", (root / "docs/variables.md").read_text()))


@pytest.mark.quick
def test_every_public_name_of_the_release_is_still_there(tmp_path):
    released = set(public_names(Release(tmp_path).folder))
    some = {"modules accel_apply option.rollback", "playbook playbooks/site.yml tag pools", "variable accel_reboot"}
    assert some <= released
    assert released - set(public_names(PROJECT)) == set()
