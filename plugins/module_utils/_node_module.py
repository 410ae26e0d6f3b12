"""The code that the node modules share.

They differ only in the part of the recipe that their action plugin sends.
"""

from __future__ import annotations

from typing import Any, Mapping

from ansible.module_utils.basic import AnsibleModule

from ._engine.converge import converge
from ._engine.offers import offers
from ._engine.rails.proof import probe
from ._errors import FleetError
from ._facts.gather import report
from ._host import Host
from ._options import SPECS
from ._verifier import cache
from ._verifier.contract import as_kept, with_contents
from ._verifier.program import is_settled


class _Module(AnsibleModule):
    def log(self, msg: str, log_args: dict[str, Any] | None = None) -> None:
        """Log that the module ran, but not its options: the recipe's URLs may hold passwords."""
        super().log("Invoked" if log_args else msg)


def run(name: str) -> None:
    module = _Module(SPECS[name], supports_check_mode=True)
    params = dict(module.params)
    # Ansible echoes a module's options in its result, and the recipe is about to gain the files' contents.
    module.params.update(recipe=None, contents=None)
    if not params["recipe"]:
        module.fail_json(msg=f"accel.fleet.{name} gets its recipe from its action plugin. Call it as a task.")
    try:
        result = _perform(params, module.check_mode)
    except FleetError as error:
        module.fail_json(msg=str(error), **_shown(module, error.details))
    module.exit_json(**_shown(module, result))


def _perform(params: dict[str, Any], check_mode: bool) -> Mapping[str, Any]:
    """Read the facts or the offers, probe the rails, or converge. One module does all, so one payload is packed."""
    host = Host(params["root"])
    if "facts" in params["recipe"]:
        return report(host, **params["recipe"]["facts"])
    if "probe" in params["recipe"]:
        return {"changed": False, **probe(host, params["recipe"]["probe"])}
    contents, request = params["contents"] or [], params["recipe"].pop("keep", None)
    recipe = with_contents(params["recipe"], contents)
    if recipe.get("offers"):
        return {"changed": False, "offers": offers(host, recipe)}
    # The engine adds to the recipe.
    kept = as_kept(recipe)
    try:
        result = converge(host, recipe, check_mode=check_mode, safe=params["safe"], restart=params["restart"])
    except FleetError as error:
        if error.details.get("changed"):
            cache.forget(host)
        raise
    if not check_mode and (result["changed"] or not result["verified"]):
        cache.forget(host)
    if request is not None and (not check_mode or is_settled(result)):
        cache.keep(host, request, kept if result["verified"] else None)
    return result


def _shown(module: AnsibleModule, result: Mapping[str, Any]) -> dict[str, Any]:
    """The result, without its diff unless Ansible runs with --diff."""
    return {key: value for key, value in result.items() if key != "diff" or module._diff}
