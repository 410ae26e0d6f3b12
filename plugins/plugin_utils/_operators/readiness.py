"""Wait until an operator's nodes really offer what it provides, and explain when they do not."""

from __future__ import annotations

import time
from collections.abc import Collection

from ...module_utils._errors import FleetError
from .._base.phrases import abridged
from .._base.waiting import wait_for
from .._kube.client import ApiError
from .._kube.connection import WEBHOOK_DOWN
from .._kube.explain import troubled_pods, unrolled
from .._kube.objects import Object
from .base import Operator

# No policy says which generation its status is about, so right after a change "ready" may be the old one's.
SETTLE = 2


class Readiness:
    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._site = operator.site
        self._namespace = operator.installer.namespace
        self._lacking: list[str] = []
        self._not_waited_for: list[str] = []

    def wait(self, changed: bool) -> None:
        if changed or self._blockers():
            what = f"the {self._operator.title}"
            wait_for(what, self._settled_blockers, self._operator.timeout, self._site.progress, self._explain)
        self._report([])

    def wait_for_nodes(self, names: Collection[str]) -> None:
        """Wait until these nodes, which have just been labelled, offer what they should."""

        def look() -> list[str]:
            self._site.look_again()
            nodes = (node for node in self._operator.nodes() if node.name in names)
            lacks = {node.name: lack for node in nodes if (lack := self._operator.node_blocker(node))}
            self._lacking = list(lacks)
            return [f"{name} {lack}" for name, lack in lacks.items()]

        wait_for(f"the {self._operator.title}", look, self._operator.timeout, self._site.progress, self._explain)

    def report(self) -> None:
        """Check once, without waiting, and record what is not ready as pending."""
        self._report(self._blockers())

    def wait_to_admit(self, obj: Object) -> None:
        cluster = self._site.cluster

        def blockers() -> list[str]:
            if not cluster.serves(obj["apiVersion"], obj["kind"]):
                return [f"{obj['kind']} is not served yet"]
            if found := self._operator.admission_blockers():
                return found
            try:
                cluster.dry_run.apply(obj)
            except ApiError as error:
                # A ready pod may still be making its webhook's certificate.
                if WEBHOOK_DOWN not in str(error):
                    raise
                return [str(error.body.get("message"))]
            return []

        what = f"the {self._operator.title} to take a {obj['kind']}"
        wait_for(what, blockers, max(self._operator.timeout, 60), self._site.progress, self._explain)

    def _report(self, blockers: list[str]) -> None:
        left = abridged([*blockers, *self._not_waited_for], 3)
        if left and left not in self._operator.pending:
            self._operator.pending.append(left)

    def _settled_blockers(self) -> list[str]:
        self._site.look_again()
        if found := self._blockers():
            if failures := list(filter(None, map(self._operator.node_failure, self._operator.nodes()))):
                raise FleetError("\n  ".join([*failures[:5], *self._explain()]))
            return found
        time.sleep(SETTLE)
        self._site.look_again()
        return self._blockers()

    def _blockers(self) -> list[str]:
        found, self._lacking, self._not_waited_for = [], [], []
        for node in self._operator.nodes():
            if not node.name:
                continue
            waits_for = self._site.waits_for(node)
            if (lack := self._operator.node_blocker(node)) and waits_for:
                self._not_waited_for.append(f"{node.name} {waits_for}")
            elif lack:
                self._lacking.append(node.name)
                found.append(f"{node.name} {lack}")
        if self._operator.carries_nfd:
            unseen = (node for node in self._site.survey.of() if node.name and node.ready and not node.discovered)
            found += [f"{node.name} has no feature labels yet" for node in unseen if node.name not in self._lacking]
        found += unrolled(self._site.cluster, self._namespace, "Deployment")
        # With one node down, neither a DaemonSet nor the policy above it ever reads ready.
        if not self._not_waited_for and all(node.ready for node in self._site.survey.nodes):
            found += self._operator.blockers() + unrolled(self._site.cluster, self._namespace, "DaemonSet")
        return found

    def _explain(self) -> list[str]:
        return troubled_pods(self._site.cluster, self._namespace, self._lacking) + self._operator.hints()
