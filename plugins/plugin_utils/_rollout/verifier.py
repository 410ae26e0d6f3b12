"""The controller's side of the verifier, which spares a converged host all but one execution."""

from __future__ import annotations

import json
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from ...module_utils._program import LAUNCH, VERIFIER
from ...module_utils._resources import HostRecipe
from ...module_utils._verifier.contract import ANSWER, Keep, as_kept, fingerprint, with_contents
from .._base.ledger import Ledger
from .._recipe.programs import ProgramSources

_FILE = "_verifier/program.py"


class Verifier:
    """One question to a host's verifier. `execute` runs a command there, and returns `rc` and `stdout`."""

    def __init__(self, execute: Callable[[str], Mapping[str, Any]], facts: Mapping[str, Any], verify: bool) -> None:
        self._digest = Ledger().once("verifier", lambda: ProgramSources(_FILE).digest)
        question = json.dumps({"digest": self._digest, "facts": facts, "verify": verify})
        outcome = execute(shlex.join(["sh", "-c", LAUNCH, "sh", VERIFIER, question]))
        _before, _mark, answer = outcome["stdout"].rpartition(f"\n{ANSWER}")
        try:
            # None where the host has no verifier, or one of other code.
            self.report: dict[str, Any] | None = None if outcome["rc"] else json.loads(answer.partition("\n")[0])
        except ValueError:
            self.report = None
        self._verified = (self.report or {}).pop("verified", None)

    def result_of(self, recipe: HostRecipe, contents: list[str]) -> dict[str, Any] | None:
        """What check mode gives for this recipe, if the host has just verified the same."""
        wanted = fingerprint(as_kept(with_contents(recipe, contents)))
        return self._verified["result"] if self._verified and self._verified["fingerprint"] == wanted else None

    def request(self) -> Keep:
        """What asks the module to keep its recipe."""
        return {} if self.report else {"digest": self._digest, "program": ProgramSources(_FILE).packed}
