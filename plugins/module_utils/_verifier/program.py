"""The verifier: a program on the host that reads its facts, and holds it against the recipe that last verified.

It only reads, and uses no network. The controller still resolves the recipe from the fresh facts. Only if that is the
very recipe which the verifier has tried does its result count, so no change of anything can be missed.
"""

# It runs as a program of its own, and so prints.
# pylint: disable=ansible-bad-function

from __future__ import annotations

import contextlib
import json
import sys
from typing import Any, Mapping

from .._engine.converge import converge
from .._engine.index import Offline
from .._engine.result import ConvergeResult
from .._errors import FleetError
from .._facts.gather import report
from .._host import Host
from .._program import VERIFIER, digest_of
from .cache import RECIPE
from .contract import ANSWER, FORMAT, fingerprint


def main() -> int:
    host = Host()
    if sys.argv[1:] == ["--drift"]:
        return _tell_drift(host)
    question = json.loads(sys.argv[1])
    if digest_of(host, VERIFIER) != question["digest"]:
        return 2
    answer = report(host, **question["facts"])
    if question["verify"]:
        # Whatever goes wrong here, the module meets it again and reports it.
        with contextlib.suppress(Exception):
            kept = host.read(RECIPE) or ""
            result = _verify(host, kept)
            if is_settled(result):
                answer["verified"] = {"fingerprint": fingerprint(kept), "result": result}
    print(f"\n{ANSWER}{json.dumps(answer)}")
    return 0


def is_settled(result: Mapping[str, Any]) -> bool:
    return bool(result["verified"] and not result["changed"])


def _verify(host: Host, kept: str) -> ConvergeResult:
    stored = json.loads(kept)
    if stored["format"] != FORMAT:
        raise FleetError(f"{RECIPE} is from another release. Run the playbook nodes.")
    return converge(host, stored["recipe"], check_mode=True, safe=False, restart=False)


def _tell_drift(host: Host) -> int:
    """Exits like accel-fleet-check: with 0 for no drift, 1 for some, and 2 if it can't tell."""
    try:
        kept = host.read(RECIPE)
        if not kept:
            raise FleetError("The last run has not left this host verified. Run the playbook nodes.")
        result = _verify(host, kept)
    except Offline:
        print("drift: its packages or their signing keys differ. The playbook nodes, with --check, tells how.")
        return 1
    except FleetError as error:
        stale = error.details.get("stale")
        print(f"drift: {stale} has been edited. Run the playbook nodes." if stale else f"unknown: {error}")
        return 1 if stale else 2
    except Exception as error:  # Python's own status would be 1.
        print(f"unknown: {error!r}. {RECIPE} may be damaged. Run the playbook nodes.")
        return 2
    changes = [f"{each['component']}: {each['type']} {each['name']}: {each['change']}" for each in result["plan"]]
    lines = [*changes, *result["pending"], *result["problems"]]
    print("no drift" if is_settled(result) else "drift: run the playbook nodes", *lines, sep="\n  ")
    return 0 if is_settled(result) else 1
