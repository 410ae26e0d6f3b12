"""Vaulted values are recognised by Ansible's internals, which differ between its releases."""

import json
import os
import subprocess

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from tests.compat import controllers, package
from tests.lab import PROJECT

PROBE = """
from ansible.plugins.action import ActionBase
from ansible_collections.accel.fleet.plugins.plugin_utils._ansible import vault
from ansible_collections.accel.fleet.plugins.plugin_utils._kube import kubeconfig, target


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        vault.open_kubeconfigs_with(self._loader)
        texts = vault.vaulted_texts(["chart", "chart_in_vault"], task_vars, self._templar.template)
        with open("found", "w") as file:
            print(kubeconfig.read(target.Target("kubeconfig")).user["token"], *texts, file=file)
        return {}
"""
KUBECONFIG = {
    "current-context": "a",
    "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
    "clusters": [{"name": "a", "cluster": {"server": "https://cluster.invalid"}}],
    "users": [{"name": "a", "user": {"token": "token"}}],
}


def encrypted(text):
    return VaultLib([("default", VaultSecret(b"password"))]).encrypt(text).decode()


def inline(text):
    return "!vault |\n    " + encrypted(text).replace("\n", "\n    ")


CHART = f"""
chart:
  direct: {inline("direct")}
  list: ["{{{{ named }}}}", "{{{{ relay }}}}", "{{{{ ordinary }}}}", "{{{{ account.word }}}}", open]
  derived: "{{{{ named | upper }}}}"
named: {inline("named")}
unused: {inline("unused")}
relay: "{{{{ filed }}}}"
ordinary: ordinary
"""
VAULT = "filed: filed\naccount: {word: nested}\nchart_in_vault: {pin: 123456, switch: true}\nother: unused\n"


@pytest.mark.quick
@pytest.mark.parametrize(
    "controller", [controllers.oldest, lambda: package.TOOLS, controllers.newest], ids=["oldest", "pinned", "newest"]
)
def test_what_comes_from_a_vault_is_found_and_nothing_else(tmp_path, controller):
    files = {
        "action_plugins/probe.py": PROBE,
        "group_vars/all/chart.yml": CHART,
        "group_vars/all/vault.yml": encrypted(VAULT),
        "kubeconfig": encrypted(json.dumps(KUBECONFIG)),
        "password": "password",
        "play.yml": "[{hosts: all, connection: local, gather_facts: false, tasks: [{probe: {}}]}]",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    command = [controller() / "ansible-playbook", "-i", "lab,", "--vault-password-file", "password", "play.yml"]
    environment = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(PROJECT / "collections")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    found = set((tmp_path / "found").read_text().split())
    assert found == {"token", "direct", "named", "NAMED", "filed", "nested", "123456"}
