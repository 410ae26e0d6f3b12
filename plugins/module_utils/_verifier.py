"""The verifier: a program on the host that reads its facts, and holds it against the recipe that last verified.

It only reads, and uses no network. The controller still resolves the recipe from the fresh facts. Only if that is the
very recipe which the verifier has tried does its result count, so no change of anything can be missed.
"""

# It runs as a program of its own, and so prints.
# pylint: disable=ansible-bad-function

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import sys
from typing import Any, Mapping, TypedDict

from ._engine.converge import converge
from ._engine.index import Offline
from ._engine.program import write_program
from ._engine.result import ConvergeResult
from ._engine.step import CACHE
from ._errors import FleetError
from ._facts.gather import report
from ._host import Host, decode
from ._program import VERIFIER, digest_of
from ._resources import HostRecipe
from ._state import PATH as STATE

RECIPE = f"{CACHE}/verified.json"
FORMAT = 1
# Begins the line of its answer. A login or sudo may print others.
ANSWER = "accel.fleet: "


class Keep(TypedDict, total=False):
    """The controller's request to keep the recipe. A host that lacks the verifier gets it too."""

    digest: str
    program: str


def with_contents(recipe: HostRecipe, contents: list[str]) -> HostRecipe:
    """The recipe with the files' contents and the proxy settings put back.

    They may hold secrets, so they travel apart from it, in an option that is never logged.
    """
    whole: HostRecipe = {**recipe, "resources": [resource.copy() for resource in recipe["resources"]]}
    for resource in whole["resources"]:
        if "content_index" in resource:
            resource["content"] = decode(base64.b64decode(contents[resource.pop("content_index")]))
    if (index := whole.pop("egress_index", None)) is not None:
        whole["egress"] = json.loads(base64.b64decode(contents[index]))
    return whole


def as_kept(recipe: HostRecipe) -> str:
    """The file's text for a recipe. The proxy is never written to the host, and the verifier has no use for it."""
    offline = {**recipe, "egress": {"ca": recipe.get("egress", {}).get("ca")}, "offline": True}
    return json.dumps({"format": FORMAT, "recipe": offline})


def fingerprint(kept: str) -> str:
    return hashlib.sha256(kept.encode()).hexdigest()


def keep(host: Host, request: Keep, kept: str | None) -> None:
    """Write the verifier, and the recipe if one has verified. They are a cache, so a full disk fails nothing.

    A host without a state file gets neither, since no uninstall would remove them.
    """
    if not host.exists(STATE):
        return
    with contextlib.suppress(FleetError):
        if "program" in request:
            write_program(host, VERIFIER, request["digest"], request["program"], 0o700)
        if kept and host.read(RECIPE) != kept:
            host.write(RECIPE, kept.encode(), 0o600)


def forget(host: Host) -> None:
    with contextlib.suppress(OSError):
        host.remove(RECIPE)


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
        print(f"unknown: {error!r}")
        return 2
    changes = [f"{each['component']}: {each['type']} {each['name']}: {each['change']}" for each in result["plan"]]
    lines = [*changes, *result["pending"], *result["problems"]]
    print("no drift" if is_settled(result) else "drift: run the playbook nodes", *lines, sep="\n  ")
    return 0 if is_settled(result) else 1
