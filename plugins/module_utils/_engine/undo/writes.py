"""Take back writes that a program has refused, or with which a unit does not start.

The record that each write changed comes back with its file, so an undo that was taken back is still to do. Whatever
someone else has written since stays.
"""

from __future__ import annotations

from ..._errors import FleetError
from ..._host import encode
from ..._state import OwedRestart, Write
from ..step import Run
from .edits import without


def take_back(run: Run, write: Write) -> None:
    """Take one write out of its file. Raises FleetError where that can't be done, and changes nothing then."""
    path, records = write["path"], run.state.records
    run.host.require_file(path)
    current = run.host.read(path)
    text = without(path, write, current).text
    if text is None:
        run.host.remove(path)
    elif text != current:
        run.host.write(path, encode(text), write["mode"] if current is None else None)
    if write["record"]:
        records[write["key"]] = write["record"]
    elif "edits" in records.get(write["key"], {}):
        records[write["key"]]["edits"] = []
    run.state.save()


def take_back_unread(run: Run, debt: OwedRestart) -> str:
    """Take back all that a unit had not read, newest first. Returns a clause that says how its files now stand."""
    clauses, restored = [], []
    for path, earlier in debt["files"].items():
        writes = [write for write in debt.get("writes", []) if write["path"] == path]
        try:
            for write in reversed(writes):
                take_back(run, write)
            if not writes or writes[0]["before"] != earlier:
                for write in reversed(_unlisted(run, path, earlier)):
                    take_back(run, write)
        except FleetError:
            clauses.append(f"Someone else has edited {path} since, so it is left as it is")
            continue
        if run.host.read(path) == earlier:
            restored.append(path)
        else:
            clauses.append(f"Someone else has edited {path} since, and those edits stay in it without ours")
    if restored or not clauses:
        clauses.append(f"The earlier {', '.join(restored) or 'configuration'} is back")
    return ". ".join(clauses)


def _unlisted(run: Run, path: str, earlier: str | None) -> list[Write]:
    """The writes since a file had this text, where the debt lists none, as one from the first release does not."""
    key, current = f"edit:{path}", run.host.read(path)
    record = run.state.records.get(key, {})
    edits = record.get("edits", [])
    starts = [at for at, edit in enumerate(edits) if edit["before"] == earlier]
    if starts:
        return [
            Write(path=path, key=key, mode=None, validate=None, record={**record, "edits": edits[:at]}, **edits[at])
            for at in range(starts[-1], len(edits))
        ]
    if current in (None, earlier) or f"file:{path}" in run.state.records:
        key = f"file:{path}"
        return [Write(path=path, key=key, mode=None, validate=None, record={}, before=earlier, after=current)]
    raise FleetError(f"No record says what was written to {path}.")
