import re
from importlib import import_module

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._base.inputs import flag
from ansible_collections.accel.fleet.plugins.plugin_utils._config import catalog
from ansible_collections.accel.fleet.plugins.plugin_utils._config.declaration import Variables, variable
from ansible_collections.accel.fleet.plugins.plugin_utils._config.readers import a_map, duration
from ansible_collections.accel.fleet.plugins.plugin_utils._config.variables import is_known

from tests import generate
from tests.docs.reference import documentation
from tests.lab import PROJECT

GROUPS = [*catalog.ROLES.values(), *(group for section in catalog.SECTIONS for group in section.groups)]


class Shared(Variables):
    wait = variable(duration(), "How long.", default="2m")
    loud = variable(flag, "Whether to be loud.")
    extra = variable(a_map, "More.", default={})


class Demo(Shared):
    prefix = "demo_"


def test_unset_and_blank_give_the_default_through_its_reader():
    assert Demo({"demo_wait": " "}.get).as_dict() == {"wait": 120, "loud": None, "extra": {}}


def test_a_changed_default_does_not_reach_the_next_reader():
    Demo().extra["a"] = 1
    assert Demo().extra == {}


def test_only_what_is_used_is_looked_up_and_only_once():
    asked = []
    demo = Demo(asked.append)
    assert (demo.wait, demo.wait, asked) == (120, 120, ["demo_wait"])


@pytest.mark.parametrize(
    ("read", "named"),
    [
        (lambda: Demo.parse({"demo_loud": "maybe"}), "demo_loud"),
        (lambda: Demo.parse({"demo_loud": True}, {"loud": "maybe"}), "loud"),
        (lambda: Demo.of_options({"loud": "maybe"}, {"demo_loud": True}.get).loud, "demo_loud"),
    ],
    ids=["variable", "option", "option that a role passes on"],
)
def test_an_error_names_what_the_user_typed(read, named):
    with pytest.raises(FleetError, match=f"^{named} is 'maybe'"):
        read()


@pytest.mark.parametrize("group", GROUPS, ids=lambda group: group.__name__)
def test_every_default_passes_its_own_check_and_every_variable_is_described(group):
    group().checked()
    assert [key for key, each in group.declared().items() if not each.description.endswith(".")] == []


def test_no_name_is_declared_twice():
    names = [name for group in GROUPS for name in group.names()]
    assert len(names) == len(set(names))


def test_every_role_with_defaults_is_declared():
    assert {path.parent.name for path in PROJECT.glob("roles/*/defaults")} == set(catalog.ROLES)


@pytest.mark.parametrize(("role", "module"), [("gpu_pools", "accel_pools"), ("accel_validate", "accel_validate")])
def test_a_role_hands_each_variable_to_its_module_which_documents_it(role, module):
    tasks = (PROJECT / "roles" / role / "tasks/main.yml").read_text()
    assert [name for name in catalog.ROLES[role].names() if not re.search(rf"\b{name}\b", tasks)] == []
    taken = import_module(f"ansible_collections.accel.fleet.plugins.action.{module}").OPTIONS
    assert taken.keys() == documentation(PROJECT / f"plugins/modules/{module}.py")["options"].keys()


def test_no_variable_is_read_past_its_declaration():
    # The inventory plugin sets variables, and reads back only what it has set.
    files = [file for file in PROJECT.glob("plugins/**/*.py") if file.parent.name != "inventory"]
    read = {(file.name, name) for file in files for name in re.findall(r'(?:variable|get)\("(\w+)"', file.read_text())}
    assert [place for place in read if is_known(place[1])] == []


def test_the_generated_files_are_current():
    stale = [path for path, text in generate.sources().items() if not path.exists() or path.read_text() != text]
    assert stale == [], "Run make generate"


@pytest.mark.parametrize(
    ("key", "typed"), [("member_rules", [None]), ("exempt_namespaces", [""]), ("exempt_namespaces", [None])]
)
def test_an_empty_item_in_a_list_of_the_pools_is_refused(key, typed):
    with pytest.raises(FleetError, match=f"gpu_pools_{key} is (empty|missing)"):
        catalog.ROLES["gpu_pools"].parse({f"gpu_pools_{key}": typed})
