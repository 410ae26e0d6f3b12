"""What the cluster's action plugins share."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from ansible.utils.unsafe_proxy import wrap_var

from ...module_utils._errors import FleetError
from .._base.hostnames import short_name
from .._base.ledger import Ledger
from .._base.nested import check_shape, dig, plain
from .._base.redaction import redacted, replaced_secrets
from .._config.clusters import ClusterVariables
from .._config.policy import Policy
from .._config.variables import is_known
from .._helm.program import OTHER_LOGINS, Helm
from .._kube.client import Cluster
from .._operators.catalog import OPERATORS
from .._operators.site import Site
from .action import FleetAction

_TARGET = (ClusterVariables.kubeconfig.name, ClusterVariables.context.name)


class ClusterAction(FleetAction):
    """An action that works on one cluster. Subclasses write `act`. Secrets in the variables are hidden."""

    def act(self, site: Site) -> dict[str, Any]:
        raise NotImplementedError

    def perform(self) -> dict[str, Any]:
        self.check_names()
        prefixes = ("accel_", *(f"{name}_" for name in OPERATORS))
        names = [name for name in self.task_vars if name.startswith(prefixes) and is_known(name)]
        for name in names:
            check_shape(name, self.task_vars[name])
        variables = {name: self.variable(name) for name in names}
        self.secrets = self.secrets_of(names)
        try:
            site = self._site(variables)
            self.secrets += site.egress.secrets
            result = self.act(site)
            self.secrets += replaced_secrets(result.get("diff", []), self.secrets)
            return result | {
                key: self.hidden(result[key]) for key in ("notes", "diff", "steps", "pending") if key in result
            }
        except FleetError as error:
            raise FleetError(self.hidden(str(error)), **self.hidden(error.details)) from None

    def remember(self, result: Mapping[str, Any]) -> None:
        if facts := dig(result, "ansible_facts", "fleet_cluster"):
            Ledger().write("cluster_facts", self.host, plain(facts))

    def hidden(self, value: Any) -> Any:
        return redacted(value, self.secrets)

    @property
    def earlier(self) -> dict[str, Any]:
        """The cluster's facts as the earlier tasks of this run left them."""
        return dict(Ledger().read("cluster_facts", self.host) or {})

    def _site(self, variables: Mapping[str, Any]) -> Site:
        cluster = Cluster.named(self)
        helm = Helm(cluster.target, self._run_module, ClusterVariables(variables.get).helm, self._environment())
        return Site(cluster, variables, helm, self._ssh_host, self.progress, self.earlier)

    def _run_module(self, name: str, arguments: dict[str, Any]) -> Mapping[str, Any]:
        """Run a module on the control machine, for Helm.

        Its result holds the chart's values, so it is read here and never shown.
        """
        if self._connection.transport not in ("local", "ansible.builtin.local"):
            raise FleetError("Operators are installed from the control machine. Give this play connection: local.")
        own_python = {**self.task_vars, "ansible_python_interpreter": self.task_vars["ansible_playbook_python"]}
        # Never escalate here. An inventory's ansible_become is meant for the nodes, but overrides the play's `become`.
        self._connection.set_become_plugin(None)
        # Without no_log the module would write its arguments to this machine's journal.
        no_log, self._task.no_log = self._task.no_log, True
        try:
            with self._without_other_logins():
                return dict(self._execute_module(module_name=name, module_args=arguments, task_vars=own_python))
        finally:
            self._task.no_log = no_log

    @contextmanager
    def _without_other_logins(self) -> Iterator[None]:
        """Keep a module from the variables that would override its kubeconfig, be they the play's or this process's."""
        of_play = {key: value for key, value in self._environment().items() if not key.startswith(OTHER_LOGINS)}
        inherited = {key: os.environ.pop(key) for key in list(os.environ) if key.startswith(OTHER_LOGINS)}
        original, self._task.environment = self._task.environment, [wrap_var(of_play)]
        try:
            yield
        finally:
            self._task.environment = original
            os.environ.update(inherited)

    def _environment(self) -> dict[str, str]:
        """The play's and the task's `environment`."""
        environment: dict[str, Any] = {}
        self._compute_environment_string(environment)
        return {key: str(value) for key, value in environment.items()}

    def _ssh_host(self, node: str) -> Mapping[str, Any] | None:
        """The planned record of the host in accel_nodes that has this Node's name or address.

        It is empty unless a dry run has planned one, and None if there is no such host.
        Neither --limit nor an unreachable host changes what the inventory lists.
        """
        for name in self._by_name.get(short_name(node)) or self._by_alias.get(short_name(node)) or []:
            variables = self.task_vars["hostvars"][name]
            if all(variables.get(key) in (None, self.variable(key)) for key in _TARGET):
                return dict(Ledger().read("planned_record", name) or {})
        return None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        hosts: dict[str, list[str]] = {}
        for name in dig(self.task_vars, "groups", "accel_nodes", default=[]):
            hosts.setdefault(short_name(name), []).append(name)
        return hosts

    @cached_property
    def _by_alias(self) -> dict[str, list[str]]:
        """The hosts by their other names: the matched Node, accel_node_name and ansible_host.

        It reads every host's variables, so it is used only when `_by_name` has no match.
        """
        hosts: dict[str, list[str]] = {}
        for name in dig(self.task_vars, "groups", "accel_nodes", default=[]):
            variables = self.task_vars["hostvars"][name]
            matched = dig(Ledger().read("planned_record", name), "name")
            for alias in filter(None, (matched, variables.get(Policy.node_name.name), variables.get("ansible_host"))):
                # A loopback address names no host: all hosts behind forwarded ports share it.
                if not str(alias).startswith("127."):
                    hosts.setdefault(short_name(str(alias)), []).append(name)
        return hosts
