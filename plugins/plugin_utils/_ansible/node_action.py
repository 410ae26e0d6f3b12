"""The controller's side of the node modules: fresh facts, a recipe, and one run of the engine."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ...module_utils._engine.rails.trial import UNCONFIRMED
from ...module_utils._errors import FleetError
from ...module_utils._facts.shapes import Facts
from ...module_utils._host import MAX_BYTES, decode, encode
from ...module_utils._options import SPECS
from ...module_utils._resources import OFFERED_SETS, HostRecipe, Rail, Resource
from .._advisories.advisories import Advisories
from .._base.inputs import check_size
from .._base.ledger import Ledger
from .._base.task import Unreachable
from .._config.egress import Egress
from .._config.rails import Rails
from .._config.settings import Settings
from .._recipe import layers, traits, updates
from .._recipe.resolve import COMPONENTS, Recipe, resolve, resolve_removal, resolve_rollback, summary
from .._rollout.additions import slurm_site, with_additions
from .._rollout.owners import recorded_owners
from .._rollout.rails.clashes import refuse_clashes
from .._rollout.rails.confirmation import confirm
from .._rollout.verifier import Verifier
from .action import FleetAction

_PACKAGE_TYPES = ("packages", "repository", "installer", "cdi")
_OF_OFFERS = ("id", "type", "component", "packages", "extras", "core")
_PROGRESS = ("changed", "can_roll_back", "mid_change")
# To load a NIC's driver, to give it its address, and to do the rest once that is confirmed. One more for a trial that
# an earlier run left open.
_MOST_PASSES = 4


class NodeAction(FleetAction):
    """The action of a node module. `version_of` names the setting that its option `version` overrides."""

    module = ""
    components: tuple[str, ...] = COMPONENTS
    version_of = "driver_version"
    _verifier: Verifier | None = None

    def perform(self) -> dict[str, Any]:
        options = self.options(SPECS[self.module])
        if options.get("slurm_only"):
            self.components = ("slurm",)
        overrides = {
            **options,
            self.version_of: options.get("version"),
            "rdma_stack": options.get("stack"),
            "rollback": None,
        }
        settings = Settings.parse({name: self.variable(name) for name in Settings.names()}, overrides)
        self.settings, self.advisories = settings, Advisories.of(self.variable)
        # A rollout makes this check itself, once its plan has told it which hosts have rails.
        checks_inventory = "rails" in self.components and not self.is_nested and settings.declared_rails
        self._unchecked = bool(checks_inventory) and options["state"] != "absent" and not options.get("rollback")
        result = self._converge(options, settings)
        latest = result
        for _pass in range(_MOST_PASSES - 1):
            if self.check_mode or not self._goes_on(latest, result):
                break
            latest = self._converge(options, settings)
            joined: dict[str, Any] = {
                key: result[key] + latest.get(key, []) for key in ("plan", "diff", "leftovers") if key in result
            }
            earlier = [note for note in result["notes"] if note == UNCONFIRMED]
            result = {**latest, **joined, "notes": earlier + latest.get("notes", []), "changed": True}
        if "follow_ups" in result:
            result["follow_ups"] |= result["again"]
        return {key: value for key, value in result.items() if key not in ("again", "on_trial")}

    @property
    def _trial_seconds(self) -> int:
        return (self.settings.declared_rails or Rails()).undo_after

    def _goes_on(self, latest: Mapping[str, Any], so_far: Mapping[str, Any]) -> bool:
        """Confirm a change of the rails if there is one, and say whether the host needs another pass.

        One is also needed for what only this pass has made readable: a new container engine's files, a new NIC's names.
        """
        if latest.get("on_trial"):
            try:
                confirm(self, self._trial_seconds)
            except Unreachable as error:
                raise AnsibleConnectionFailure(str(error)) from None
            except FleetError as error:
                error.details.update({key: so_far[key] for key in _PROGRESS})
                raise
        return not latest.get("failed") and bool(latest.get("on_trial") or (latest["changed"] and latest["again"]))

    def _remote(self, arguments: dict[str, Any]) -> dict[str, Any]:
        result = self.run_module(f"accel.fleet.{self.module}", arguments)
        result.pop("invocation", None)
        return result

    def _converge(self, options: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
        found = self._gather(options, settings)
        if found.get("failed"):
            return found
        facts = found["ansible_facts"]["accel"]
        settings = settings.keeping(facts["stack"]["settings"])
        known = {"ansible_facts": found["ansible_facts"]}
        try:
            recipe = self._recipe(facts, found["files"], options, settings)
            if self._unchecked and _rails_of(recipe):
                refuse_clashes(self, settings, facts)
        except FleetError as error:
            error.details.update(known)
            raise
        known.update(summary(recipe))
        if options.get("slurm_only"):
            known["slurm_only"] = True
        result = _nothing_to_do()
        if options.get("rollback") and not facts["stack"]["rollback"]:
            if facts["accelerators"]:
                result.update(verified=False, pending=["it has no earlier verified state to go back to"])
        elif recipe["scopes"] or recipe["resources"]:
            result = self._apply(recipe, facts, options, settings)
        stack = {} if options["state"] == "absent" else facts["stack"]
        versions = {name: stack[name]["version"] for name in traits.COMPONENTS if name in stack}
        versions = {name: result.get("versions", {}).get(name, versions.get(name)) for name in traits.COMPONENTS}
        return {
            **result,
            **known,
            **self._judged(recipe, facts, options, versions, recipe["notes"] + result.get("notes", [])),
            "versions": versions,
            "again": any(resource["id"] == "engine_package" for resource in recipe["resources"])
            or any(not rail["device"] or ("address" in rail and not rail["interface"]) for rail in _rails_of(recipe)),
        }

    def _judged(
        self, recipe: Recipe, facts: Facts, options: Mapping[str, Any], versions: dict[Any, Any], notes: list[str]
    ) -> dict[str, Any]:
        """The notes with those on the versions, and the offers if they are asked for. Neither can fail a host."""
        if options["state"] == "absent" or "driver" not in self.components:
            return {"notes": notes}
        if options.get("rollback"):
            undone = facts["stack"]["rollback"]
            return {
                "notes": notes + (updates.rollback_notes(self.settings, versions, self.advisories) if undone else [])
            }
        asked: dict[str, Any] = {}
        if options.get("offers"):
            try:
                asked["offers"] = self._offers(recipe, facts, options)
            except FleetError as error:
                notes = [*notes, f"The versions on offer are not known. {error}"]
        offers = asked.get("offers", {})
        return {**asked, "notes": notes + updates.version_notes(facts, recipe, versions, self.advisories, offers)}

    def _offers(self, recipe: Recipe, facts: Facts, options: Mapping[str, Any]) -> dict[str, list[str]]:
        """One host of each kind asks, once in a run. So a release that appears meanwhile does not split the fleet."""
        sets = [each for each in recipe["resources"] if each["type"] == "packages" and each["id"] in OFFERED_SETS]
        resources = [each for each in recipe["resources"] if each["type"] == "repository"]
        resources += [cast(Resource, {key: value for key, value in each.items() if key in _OF_OFFERS}) for each in sets]

        def ask() -> dict[str, list[str]]:
            contents: list[str] = []
            wire = {**self._wire(recipe, facts, options, self.settings, contents), "resources": resources}
            answer = self._remote({"recipe": {**wire, "offers": True}, "contents": contents, "root": options["root"]})
            if answer.get("failed"):
                raise FleetError(f"{self.host} could not ask the repositories: {answer.get('msg')}")
            return dict(answer["offers"])

        kind = json.dumps([resources, facts["os"], facts["arch"], options["root"]], sort_keys=True)
        return dict(Ledger().once(f"offers {kind}", ask)) if sets else {}

    def _gather(self, options: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
        """Gather fresh facts and the container engine's files from the host. Plans never come from cached facts."""
        wanted = {"engine": settings.engine, "foreign_files": "runtime" in self.components}
        with self._unlogged():
            if self.module == "accel_apply" and not options["root"]:
                verify = self.check_mode and self._is_whole(options) and not (options["safe"] or options["restart"])
                self._verifier = Verifier(self._execute, wanted, verify)
            found = self._verifier.report if self._verifier else None
            found = dict(found or self._remote({"root": options["root"], "recipe": {"facts": wanted}}))
        files = found.pop("files", {})
        if found.get("failed"):
            return found
        return {**found, "files": {path: text and decode(base64.b64decode(text)) for path, text in files.items()}}

    def _execute(self, command: str) -> dict[str, Any]:
        return dict(self._low_level_execute_command(f"{self._compute_environment_string()} {command}".lstrip()))

    def _is_whole(self, options: Mapping[str, Any]) -> bool:
        """Whether this is the recipe that the next run of the playbook nodes may have too."""
        return self.components == COMPONENTS and options["state"] != "absent" and not options["rollback"]

    @contextmanager
    def _unlogged(self) -> Iterator[None]:
        """Keep the connection's output out of the log.

        Files that are not ours may hold passwords, and from -vvv on the connection shows all that comes back.
        """
        context = self._connection._play_context
        if context.no_log or max(self._display.verbosity, getattr(self._display, "log_verbosity", 0)) < 3:
            yield
            return
        context.no_log = True
        try:
            yield
        except AnsibleConnectionFailure:
            # no_log has hidden the cause too, so run a harmless command to fail again with the cause shown.
            context.no_log = False
            self._low_level_execute_command("true", sudoable=False)
            raise
        finally:
            context.no_log = False

    def _recipe(
        self, facts: Facts, files: Mapping[str, str | None], options: Mapping[str, Any], settings: Settings
    ) -> Recipe:
        if options["state"] == "absent":
            return resolve_removal(facts, settings, self.components)
        recorded = {}
        if not options["root"] and facts["kubelet"]["present"] and traits.undecided_owners(facts, settings):
            recorded = recorded_owners(self, facts)
        if options.get("rollback"):
            return resolve_rollback(facts, settings, self.components, recorded)
        recipe = resolve(facts, settings, files, self.components, recorded, self.host)
        target, withheld = updates.driver_update(
            recipe, facts, settings, self.advisories, lambda: self._offers(recipe, facts, options)
        )
        if target:
            recipe = resolve(
                facts, settings.replace(driver_version=target), files, self.components, recorded, self.host
            )
        recipe["caveat"] = "; ".join(filter(None, [recipe["caveat"], withheld]))
        recipe = with_additions(self, recipe, facts, self.components)
        resources = recipe["resources"]
        if recipe["choices"].get("delivery") == "nodewright":
            resources = [resource for resource in resources if resource["component"] != "tuning"]
        if not options.get("install", True):
            resources = [
                r for r in resources if r["type"] not in _PACKAGE_TYPES or (r["type"] == "cdi" and not options["root"])
            ]
        untouched = facts["os"]["immutable"] and not resources
        return {**recipe, "resources": resources, "scopes": [] if untouched else recipe["scopes"]}

    def _apply(self, recipe: Recipe, facts: Facts, options: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
        contents: list[str] = []
        for resource in recipe["resources"]:
            if "source" in resource:
                resource["content"] = decode(self._read(resource.pop("source")))
            if "content" in resource and (resource["type"] == "edit" or resource.get("secret") or "scope" in resource):
                resource["content_index"] = len(contents)
                contents.append(base64.b64encode(encode(resource.pop("content"))).decode())
        wire = self._wire(recipe, facts, options, settings, contents)
        if facts["slurm"]["present"] and not options["root"]:
            wire["slurm"] = slurm_site(self, facts, self.is_nested)
        arguments = {"recipe": wire, "contents": contents, **{key: options[key] for key in ("root", "safe", "restart")}}
        if self._verifier and self._is_whole(options):
            if result := self._verifier.result_of(wire, contents):
                return {key: value for key, value in result.items() if key != "diff" or self.shows_diff}
            if not self.check_mode or self.serves_a_real_run:
                arguments["recipe"] = {**wire, "keep": self._verifier.request()}
        try:
            self._upload_installers(recipe, settings)
            return self._remote(arguments)
        except AnsibleConnectionFailure:
            # If it was the rails that cut the connection, the host comes back by itself and can say so.
            if not self.check_mode and (_rails_of(recipe) or facts["stack"]["rails"]):
                self._goes_on(
                    {"on_trial": True, "failed": True}, dict.fromkeys(_PROGRESS, True) | {"can_roll_back": False}
                )
            raise
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def _wire(
        self, recipe: Recipe, facts: Facts, options: Mapping[str, Any], settings: Settings, contents: list[str]
    ) -> HostRecipe:
        """The recipe as the host takes it. What may be secret is added to `contents`."""
        return {
            "resources": recipe["resources"],
            "scopes": recipe["scopes"],
            "system": recipe["system"],
            "absent": options["state"] == "absent",
            "rollback": bool(options.get("rollback")),
            "install": options.get("install", True) and bool(recipe["system"].get("packages")),
            "kernel": facts["kernel"] or "",
            "mirror": settings.mirror,
            "pins": layers.pinned_keys(),
            "trusted_keys": settings.trusted_keys or [],
            "egress_index": Egress.of(settings).for_node(contents),
            "keep_rollback": settings.rollback,
            "settings": {} if options["state"] == "absent" else settings.to_keep(),
            "lock_seconds": settings.package_lock_timeout,
            "trial_seconds": self._trial_seconds,
            "in_rollout": self.is_nested,
        }

    def _find(self, path: str) -> str:
        try:
            return str(self._find_needle("files", os.path.expanduser(path)))
        except AnsibleError:
            raise FleetError(f"{path} was not found on the controller. Give its whole path.") from None

    def _read(self, path: str) -> bytes:
        found = self._find(path)
        check_size("The file", found, MAX_BYTES >> 20)
        with open(self._loader.get_real_file(found), "rb") as file:
            return file.read()

    def _upload_installers(self, recipe: Recipe, settings: Settings) -> None:
        """Copy the user's own runfile to the node, unless its version is already installed."""
        for resource in recipe["resources"]:
            if resource["type"] != "installer" or "url" in resource or not settings.vgpu_driver:
                continue
            source = self._find(settings.vgpu_driver)
            if resource.get("found") != resource["version"] and not self.check_mode:
                folder = self._connection._shell.tmpdir or self._make_tmp_path()
                resource["upload"] = self._transfer_file(
                    source, self._connection._shell.join_path(folder, resource["file"])
                )
                self._fixup_perms2([folder, resource["upload"]])


def _rails_of(recipe: Recipe) -> list[Rail]:
    return next((resource["network"]["rails"] for resource in recipe["resources"] if resource["type"] == "rails"), [])


def _nothing_to_do() -> dict[str, Any]:
    lists: dict[str, Any] = {name: [] for name in ("plan", "pending", "problems", "busy", "leftovers")}
    return {"changed": False, "needs": "none", "verified": True, "can_roll_back": False, "rails": None, **lists}
