import re

import pytest
import yaml

from tests.compat import controllers, package
from tests.lab.errors import must

USER, PASSWORD = "ops", "password-of-the-test"
# From ansible-core 2.16's own check of a role's arguments, and from every call of kubernetes.core.helm.
NOT_OURS = ("Using a mapping for `action`", "The 'status.values' return value")
ONLY_SUDO = f"""
id {USER} || useradd --create-home --groups sudo {USER}
echo {USER}:{PASSWORD} | chpasswd
if [ -d /root/.ssh ]; then mv /root/.ssh /home/{USER}/ && chown -R {USER}: /home/{USER}/.ssh; fi
"""


class Desk:
    """A folder outside the checkout, with the installed collection, an inventory and no ansible.cfg."""

    def __init__(self, folder, tools, source, inventory):
        self.folder, self.tools = folder, tools
        package.install(source(folder), folder, tools)
        (folder / "inventory.yml").write_text(yaml.safe_dump(inventory))

    def version(self):
        return must(self.tools / "python", "-c", "from ansible.release import __version__; print(__version__)")

    def play(self, name, *options):
        command = [self.tools / "ansible-playbook", "-i", "inventory.yml", f"accel.fleet.{name}", *options]
        settings = {"ANSIBLE_COLLECTIONS_PATH": self.folder / "collections", "ANSIBLE_BECOME_ALLOW_SAME_USER": "1"}
        run = package.run(command, self.folder, package.outside(PWD=self.folder, **settings))
        assert run.rc == 0, run.out
        warnings = re.findall(r"DEPRECATION WARNING\]: (.*)", run.out)
        assert [warning for warning in warnings if not warning.startswith(NOT_OURS)] == []
        return run


@pytest.fixture(scope="session")
def inventory(lab):
    """Root can't log in, sudo asks for a password, and the control machine has no sudo at all."""
    for node in lab.nodes:
        node.out(ONLY_SUDO)
    inventory = yaml.safe_load(lab.inventory.read_text())
    groups = inventory["all"]["children"]
    inventory["all"]["vars"] |= {"ansible_become": True, "ansible_become_password": PASSWORD}
    groups["accel_nodes"]["vars"] |= {"ansible_user": USER, "ansible_pipelining": False}
    groups["accel_clusters"]["vars"] = {"ansible_become_exe": "false"}
    return inventory


@pytest.fixture(scope="session")
def oldest(inventory, tmp_path_factory):
    return Desk(tmp_path_factory.mktemp("oldest"), controllers.oldest(), package.tarball, inventory)


@pytest.fixture(scope="session")
def newest(inventory, tmp_path_factory):
    return Desk(tmp_path_factory.mktemp("newest"), controllers.newest(), package.git_url, inventory)
