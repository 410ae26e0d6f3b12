"""Hold an example against the product's own readers, with no host and no cluster."""

import ast
import runpy
from unittest.mock import patch

import yaml
from ansible.inventory.helpers import get_group_vars
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible_collections.accel.fleet.plugins.plugin_utils._config import variables as declared
from ansible_collections.accel.fleet.plugins.plugin_utils._config.catalog import ROLES, SECTIONS
from ansible_collections.accel.fleet.plugins.plugin_utils._fabric.settings import FabricSettings
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.catalog import OPERATORS
from ansible_collections.accel.fleet.plugins.plugin_utils._operators.site import Site
from ansible_collections.accel.fleet.plugins.plugin_utils._pool_spec import spec as pools
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe.resolve import resolve
from jinja2 import Environment

from tests.docs.reference import documentation
from tests.lab import PROJECT
from tests.lab.machines import Layout
from tests.unit.recipe.machines import CONNECTX, accelerator, facts


def under(prefix, variables):
    return {name.removeprefix(prefix): value for name, value in variables.items() if name.startswith(prefix)}


def rendered(value):
    """Each name in a template is a secret from the user's vault."""
    if isinstance(value, dict):
        return {str(key): rendered(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(rendered, value))
    if isinstance(value, str) and "{{" in value:
        secrets = dict.fromkeys(("vault_bmc_password", "vault_fabric_password", "vault_proxy_password"), "p@ss/word")
        return Environment().from_string(value).render(secrets)
    return value


def check_variables(given):
    variables = rendered(given)
    own = variables.get(declared.OWN, ())
    declared.refuse_misspelt(variables, own)
    assert own or [name for name in variables if not (declared.is_known(name) or name.startswith("ansible_"))] == []

    site = Site(None, variables, None)
    for operator in OPERATORS.values():
        operator(site)
    gpu = accelerator("h100", vgpu="accel_vgpu_driver" in variables)
    resolve(facts(accelerators=[gpu], nics=CONNECTX), site.settings)
    for group in [*ROLES.values(), *(group for section in SECTIONS for group in section.groups)]:
        group.parse(variables)
    pools.parse(variables.get("accel_pools"), variables.get("accel_teams"))
    if "gpu_fabric_url" in variables:
        FabricSettings.parse(under("gpu_fabric_", variables))


def read_inventory(path):
    """Ansible's own reading: the groups, and each host's variables."""
    with patch("ansible.constants.INVENTORY_ANY_UNPARSED_IS_FAILED", True):
        inventory = InventoryManager(DataLoader(), [str(path)])
    hosts = {host.name: get_group_vars(host.get_groups()) | host.vars for host in inventory.get_hosts()}
    return inventory.get_groups_dict(), {
        host: {name: value for name, value in variables.items() if not name.startswith("inventory_")}
        for host, variables in hosts.items()
    }


def check_inventory(path):
    groups, hosts = read_inventory(path)
    controllers = {each["accel_slurm_controller"] for each in hosts.values() if "accel_slurm_controller" in each}
    assert hosts and {*groups.get("accel_nodes", ()), *groups.get("accel_clusters", ()), *controllers} == hosts.keys()
    for variables in {repr(variables): variables for variables in hosts.values()}.values():
        check_variables(variables)
    return groups, hosts


def check_tasks(tasks):
    for task in tasks:
        for name, arguments in under("accel.fleet.", task).items():
            options = documentation(PROJECT / f"plugins/modules/{name}.py")["options"]
            assert (arguments or {}).keys() <= options.keys()
        for expression in filter(lambda value: "{{" in str(value), task.get("ansible.builtin.debug", {}).values()):
            Environment().parse(expression)
        assert any(key.startswith(("accel.fleet.", "ansible.builtin.")) for key in task)


def check_play(play):
    assert all(role["role"].removeprefix("accel.fleet.") in ROLES for role in play.get("roles", ()))
    check_tasks(play.get("tasks", ()))


def check_inventory_plugin(config):
    constructed = {"compose", "groups", "keyed_groups", "strict"}
    assert config.keys() <= documentation(PROJECT / "plugins/inventory/cluster.py")["options"].keys() | constructed
    assert all(ast.parse(expression) for expression in config.get("compose", {}).values())


def check_pod(pod):
    from kubernetes import client

    assert pod.keys() <= set(client.V1Pod.attribute_map.values())
    assert pod["spec"].keys() <= set(client.V1PodSpec.attribute_map.values())
    assert all(item.keys() <= set(client.V1Container.attribute_map.values()) for item in pod["spec"]["containers"])


def check_example(text, folder):
    """By its kind. One of no known kind is held to be variables, and so fails."""
    example = yaml.safe_load(text)
    if isinstance(example, list):
        for item in example:
            check_play(item) if "hosts" in item else check_tasks([item])
    elif example.keys() & {"all", "accel_nodes", "accel_clusters"}:
        (folder / "inventory.yml").write_text(text)
        check_inventory(folder / "inventory.yml")
    elif "plugin" in example:
        check_inventory_plugin(example)
    elif "sources" in example:
        source = runpy.run_path(PROJECT / "extensions/eda/plugins/event_source/cluster.py")
        source["checked"](example["sources"][0]["accel.fleet.cluster"])
    elif "machines" in example:
        check_variables(Layout.read(example).vars)
    elif example.get("kind") == "List":
        check_pod(example["items"][-1]["spec"]["template"])
    elif example.get("kind") == "Pod":
        check_pod(example)
    else:
        check_variables(example)
