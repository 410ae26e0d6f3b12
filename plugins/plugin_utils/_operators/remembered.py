"""Notice that a variable with which an operator was converged is unset now.

Its namespace has an annotation with the names of those variables, and never their values, which may be secret.
"""

from __future__ import annotations

import json
from collections.abc import Iterable

from ...module_utils._errors import FleetError, newer_format
from .._base.nested import dig
from .._kube.names import PREFIX
from .base import Operator

FORMAT = 1


class Remembered:
    """One operator's variables that are declared as `remembered`."""

    def __init__(self, operator: Operator) -> None:
        self._key = f"{PREFIX}{operator.name.replace('_', '-')}-variables"
        self.earlier = self._read(operator)
        # Those that have an effect in this run, and those that had one and are unset.
        self.given: set[str] = set()
        self.forgotten: set[str] = set()
        for group in (operator.options, operator.site.settings, operator.site.policy):
            for key, variable in group.declared().items():
                name = group.prefix + key
                if variable.remembered and getattr(group, key) != variable.read(None):
                    self.given.add(name)
                elif name in self.earlier and not group.is_given(key):
                    self.forgotten.add(name)

    @property
    def objection(self) -> str:
        return (
            f"its changes are withheld: it was converged with {' and '.join(sorted(self.forgotten))}, which this run "
            "lacks. Set that again, or to false to do without"
        )

    def annotation(self, names: Iterable[str]) -> dict[str, str]:
        listed = sorted(names)
        return {self._key: json.dumps({"format": FORMAT, "set": listed})} if listed else {}

    def _read(self, operator: Operator) -> set[str]:
        installer = operator.installer
        namespace = operator.site.cluster.get("v1", "Namespace", installer.namespace) if installer.installed else None
        if (text := dig(namespace, "metadata", "annotations", self._key)) is None:
            return set()
        where = f"The annotation {self._key} of the namespace {installer.namespace}"
        try:
            record = json.loads(text)
            if record["format"] > FORMAT:
                raise newer_format(where)
            return set(record["set"])
        except (ValueError, TypeError, KeyError):
            raise FleetError(f"{where} is damaged. Remove it, and run with all of the operator's variables.") from None
