"""What the controller and a host's verifier must agree on: the text of a kept recipe, and the mark of an answer."""

from __future__ import annotations

import base64
import hashlib
import json
from typing import TypedDict

from .._host import decode
from .._resources import HostRecipe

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
