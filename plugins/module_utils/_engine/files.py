"""Steps that write files of our own, edit files that someone else owns, and undo both."""

from __future__ import annotations

import contextlib
import copy
import os
from collections import Counter
from typing import Any

from .._diff import changed_lines, whole_texts
from .._errors import FleetError
from .._host import HEADER, Host, encode, sha256
from .._resources import Resource
from .._state import FileEdit, Write
from . import effects
from .lines import with_lines
from .step import HostChange, Order, Run, Step
from .undo import writes
from .undo.edits import TangledError, without


def missing_folders(host: Host, path: str) -> list[str]:
    """The folders that a write to this path would make, the deepest first."""
    folders, folder = [], os.path.dirname(path)
    while not host.exists(folder):
        folders.append(folder)
        folder = os.path.dirname(folder)
    return folders


class _Write(Step):
    """Gives one path the text that `wanted()` returns, where None means no file."""

    shows_content = True

    def wanted(self, current: str | None) -> str | None:
        raise NotImplementedError

    def intend(self, current: str | None, wanted: str | None) -> None:
        """Put what undo needs in the record."""

    def effects(self) -> dict[str, Any]:
        owed = effects.effects_of(self.resource)
        return {**owed, "defer": True} if effects.defers(self.run, self.resource) else owed

    def undo_effects(self) -> dict[str, Any]:
        """What must follow when this write is taken back. That is never deferred."""
        return effects.effects_of(self.resource)

    def mode(self) -> int | None:
        return None

    def _is_blocked(self) -> bool:
        """Whether a rollback passes over this path, since the site has masked it. Any other run is refused."""
        found = self.host.not_a_file(self.name)
        if found and self.run.recipe.get("rollback"):
            self.run.note(f"{found}, and is left so.")
        elif found:
            self.host.require_file(self.name)
        return bool(found)

    def plan(self) -> list[HostChange]:
        if self._is_blocked():
            return []
        current = self.host.read(self.name)
        wanted = self.wanted(current)
        if wanted == current:
            return []
        if wanted is None:
            verb = "remove"
        elif current is None or self.kind == "file":
            verb = "write"
        else:
            verb = "edit"
        owed = self.effects()
        if "run" in owed and self.host.live and not self.host.which(owed["run"][0]):
            self.run.note(f"{owed['run'][0]} is not installed, so it is not run.")
        if "run" in owed:
            verb += f", then run {' '.join(owed['run'])}"
        if "restart" in owed and "defer" not in owed:
            verb += f", then restart {owed['restart']}"
        return [self.change(verb, effects.needs_of(self.run, owed), diff=self._diff(current or "", wanted or ""))]

    def _diff(self, before: str, after: str) -> dict[str, str] | None:
        if self.resource.get("secret"):
            return None
        return (whole_texts if self.shows_content else changed_lines)(self.name, before, after)

    def apply(self) -> None:
        current = self.host.read(self.name)
        wanted = self.wanted(current)
        if wanted == current and self.mode() is None:
            return
        owed_before = copy.deepcopy(self.run.state.restarts)
        write: Write = {
            "path": self.name,
            "before": current,
            "after": wanted,
            "mode": None if current is None else self._present_mode(),
            "validate": self.resource.get("validate") or self.record.get("validate"),
            "key": self.key,
            "record": copy.deepcopy(self.record),
        }
        self.intend(current, wanted)
        if self.record and write["validate"]:
            self.record["validate"] = write["validate"]
        if wanted != current:
            owed = self.effects()
            effects.owe(self.run, self.component, owed, self.name, current)
            effects.note_unread(self.run, owed.get("restart"), write)
        self.run.state.save()
        if wanted is None:
            self.host.remove(self.name)
        else:
            self.host.write(self.name, encode(wanted), self.mode())
        argv = self.resource.get("validate") or []
        if reason := effects.refusal(self.run, argv):
            self.run.state.restarts = owed_before
            writes.take_back(self.run, write)
            raise FleetError(
                f"{argv[0]} refuses the new {self.name}: {reason} The file is as it was, and nothing was "
                f"restarted. Run `{' '.join(argv)}` to see whether it accepts the present one."
            )

    def _present_mode(self) -> int:
        return os.stat(self.host.path(self.name)).st_mode & 0o7777


class File(_Write):
    """A file whose whole content is ours."""

    kind = "file"

    def __init__(self, run: Run, resource: Resource, order: Order = Order.FILES) -> None:
        super().__init__(run, resource, resource["path"])
        self.order = order
        # `install: false` leaves packages alone, and with them the files that serve them.
        self.of_packages = resource["type"] in ("repository", "packages")

    def wanted(self, current: str | None) -> str | None:
        return str(self.resource["content"])

    def effects(self) -> dict[str, Any]:
        """What must follow this write.

        Nothing does if the present content is one that the resource `supersedes`: programs behave the same with both.
        """
        earlier = self.resource.get("supersedes")
        return {} if earlier and self.host.read(self.name) in earlier else super().effects()

    def mode(self) -> int:
        return int(self.resource.get("mode", "0644"), 8)

    def _taken(self) -> bool:
        """Whether someone else has put a file or a link at this path."""
        linked = os.path.dirname(self.host.resolve(self.name)) != self.host.resolve(os.path.dirname(self.name))
        return linked or (self.host.exists(self.name) and not self.record)

    def plan(self) -> list[HostChange]:
        if (self.resource.get("if_missing") and self._taken()) or self._is_blocked():
            return []
        changes = super().plan()
        if changes and not self.record and not (self.host.read(self.name) or HEADER).startswith(HEADER):
            self.run.overrides.append(f"{self.name} is replaced, and kept for the playbook uninstall.")
        if not changes and self.host.exists(self.name):
            mode = self._present_mode()
            if mode != self.mode():
                return [self.change(f"change mode from {mode:04o} to {self.mode():04o}")]
        return changes

    def intend(self, current: str | None, wanted: str | None) -> None:
        ours = current is None or current.startswith(HEADER)
        mode = None if ours else self._present_mode()
        record = self.remember(
            {"before": None if ours else current, "mode": mode, "folders": missing_folders(self.host, self.name)}
        )
        record["effects"] = self.undo_effects()
        record["secret"] = bool(self.resource.get("secret"))
        record["of_packages"] = self.of_packages


class FileUndo(_Write):
    kind = "file"

    def wanted(self, current: str | None) -> str | None:
        return self.record.get("before")

    def effects(self) -> dict[str, Any]:
        return dict(self.record.get("effects", {}))

    def mode(self) -> int | None:
        return self.record.get("mode")

    def plan(self) -> list[HostChange]:
        self.shows_content = False
        if not self.record:
            return []
        if found := self.host.not_a_file(self.name):
            self.run.leave(found)
            return [self.change("forget")]
        return super().plan() or [self.change("forget")]

    def apply(self) -> None:
        if not self.host.not_a_file(self.name):
            super().apply()
        for folder in self.record.get("folders", []):
            with contextlib.suppress(OSError):
                os.rmdir(self.host.path(folder))
        self.forget()


class Edit(_Write):
    """Puts our settings into someone else's file.

    The resource has a whole new text from the controller, or lines to ensure and lines to comment out.
    """

    kind = "edit"
    shows_content = False

    def __init__(self, run: Run, resource: Resource) -> None:
        super().__init__(run, resource, resource["path"])

    def wanted(self, current: str | None) -> str | None:
        if "lines" in self.resource:
            if current is None and not self.resource.get("create"):
                return None
            return with_lines(current or "", self.resource)
        if current != self.resource["content"] and sha256(current) != self.resource["sha256"]:
            raise FleetError(
                f"{self.name} changed after it was read for this run. It was left alone; run again.", stale=self.name
            )
        return str(self.resource["content"])

    def plan(self) -> list[HostChange]:
        if "lines" in self.resource and not self.resource.get("create") and not self.host.exists(self.name):
            self.run.note(f"{self.name} is edited once its package has installed it.")
        changes = super().plan()
        if any(change.diff and change.diff["before"].strip() for change in changes):
            # The lines themselves may hold a password.
            self.run.overrides.append(f"Lines of {self.name} are replaced. --check --diff shows which.")
        return changes

    def intend(self, current: str | None, wanted: str | None) -> None:
        record = self.remember({"edits": [], "folders": missing_folders(self.host, self.name)})
        record["effects"] = self.undo_effects()
        record["edits"].append({"before": current, "after": wanted})


class EditUndo(FileUndo):
    """Takes back our edits, newest first, except the first `keep` of them. The owner's later edits stay.

    A rollback also keeps each edit that repaired drift, since what stood before that one was never good.
    """

    kind = "edit"

    def _undone(self) -> list[FileEdit]:
        edits = self.record.get("edits", [])
        if not self.resource.get("keep"):
            return list(edits)
        later = range(self.resource["keep"], len(edits))
        return [edits[at] for at in later if not _repairs_drift(edits[at], edits[at - 1])]

    def wanted(self, current: str | None) -> str | None:
        text = current
        for edit in reversed(self._undone()):
            text, lost = without(self.name, edit, text)
            if lost:
                self.run.override(f"{self.name}: the site's {', '.join(lost)} goes with our runtime, which it needs.")
        return text

    def plan(self) -> list[HostChange]:
        """Plan the undo. An edit that can't be undone keeps its record, so that every later run tries again.

        A file that does not parse stops the run instead, before the programs that it names are removed.
        """
        if self.resource.get("keep") and (not self._undone() or self._is_blocked()):
            return []
        try:
            return super().plan()
        except FleetError as error:
            if not isinstance(error, TangledError) and not self.run.recipe.get("rollback"):
                raise
            self.run.leave(str(error))
            return []

    def apply(self) -> None:
        if not self.resource.get("keep"):
            super().apply()
            return
        _Write.apply(self)
        undone = self._undone()
        self.record["edits"] = [edit for edit in self.record["edits"] if not any(edit is one for one in undone)]
        self.run.state.save()


def _repairs_drift(edit: FileEdit, previous: FileEdit) -> bool:
    """Whether an edit puts back a line that the file had lost since our previous one."""
    earlier, before, after = (
        Counter(filter(None, map(str.strip, (text or "").splitlines())))
        for text in (previous["after"], edit["before"], edit["after"])
    )
    return bool((earlier - before) & (after - before))


def own_file(
    context: Run, owner: Resource, path: str, body: str, order: Order = Order.FILES, more: Resource | None = None
) -> File:
    """A step for the drop-in file in which another resource type keeps its settings.

    `more` adds keys to its resource, such as the effect `run`.
    """
    resource: Resource = {"type": owner["type"], "component": owner["component"], "scope": owner.get("scope")}
    return File(context, {**resource, "path": path, "content": HEADER + body, **(more or Resource())}, order)


def edit_steps(run: Run, resource: Resource) -> list[Step]:
    return [EditUndo(run, resource, resource["path"]) if "keep" in resource else Edit(run, resource)]
