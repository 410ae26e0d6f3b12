import re

import pytest
import yaml
from ansible_collections.accel.fleet.plugins.plugin_utils._config import variables as declared
from ansible_collections.accel.fleet.plugins.plugin_utils._config.catalog import ROLES

from tests.docs import reference
from tests.lab import PROJECT

PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def defaults(role):
    return yaml.safe_load((PROJECT / "roles" / role / "defaults/main.yml").read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, PROJECT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


@each_page
def test_every_accel_name_exists(page):
    others = {path.stem for path in PROJECT.glob("plugins/modules/*.py")} | {*ROLES, *declared.ARTIFACTS}
    others |= {"accel_nodes", "accel_clusters", "accel_rack", "accel_site_"}
    names = set(re.findall(r"(?<![\w/])accel_(?!fleet_check_)\w+", page.read_text())) - others
    assert [name for name in names if not declared.is_known(name)] == []


@each_page
def test_every_make_target_and_playbook_exists(page):
    targets = set(re.findall(r"(?m)^([\w-]+):", (PROJECT / "Makefile").read_text()))
    targets |= {f"test-{folder.name}" for folder in (PROJECT / "molecule").iterdir()} | {"test-NAME"}
    assert set(re.findall(r"(?m)(?:^|`)make ([\w-]+)", page.read_text())) <= targets
    playbooks = set(re.findall(r"playbooks/[a-z]+\.yml", page.read_text()))
    assert [name for name in playbooks if not (PROJECT / name).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_every_fleet_wide_variable_is_described():
    described = set(re.findall(r"`(accel_\w+)`", (PROJECT / "docs/variables.md").read_text()))
    assert declared.FLEET - described == {"accel_node_result"}


def test_the_names_that_other_tools_used_are_let_pass():
    old = re.findall(r"(?m)^\| (.*?) \|", (PROJECT / "docs/migrating.md").read_text())
    names = re.findall(r"`(\w+)`", " ".join(old))
    assert "gpu_operator_chart_version" in names and not any(map(declared.is_known, names))
    declared.refuse_misspelt(dict.fromkeys(names))


@pytest.mark.parametrize("role", ROLES)
def test_a_roles_spec_describes_exactly_its_defaults(role):
    assert reference.role_specs()[role]["options"].keys() == defaults(role).keys()


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "Run make generate"
