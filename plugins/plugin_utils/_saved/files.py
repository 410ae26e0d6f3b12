"""The versioned JSON files in the report's folder."""

from __future__ import annotations

import json
import os
import tempfile
from datetime import datetime, timezone
from typing import Any
from urllib.parse import quote

from ...module_utils._errors import FleetError
from ...module_utils._host import Host
from .._base.inputs import check_size
from .._config.health import Reporting

FORMAT = 1
_MOST_MEBIBYTES = 1024
_REMEDIES = {
    "validation": "Remove it and validate again.",
    "snapshot": "The playbook report writes a new one.",
    "plan": "The playbook plan writes a plan.json.",
}
_REMEDY = "Remove it, and run the playbook accept again."
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def folder_of(value: Any) -> str:
    """The report's folder as an absolute path.

    A relative one starts from where the user typed the command, not from the playbook's folder.
    """
    return Reporting.report_dir.read(value)


def user_path(value: Any) -> str:
    return os.path.abspath(os.path.expanduser(str(value).strip()))


def validation_path(folder: Any, cluster: str | None) -> str:
    """A cluster's, or with None that of the hosts outside Kubernetes."""
    return os.path.join(
        folder_of(folder), f"validation-{quote(cluster, safe='')}.json" if cluster else "validation.json"
    )


def cabling_path(folder: Any) -> str:
    return os.path.join(folder_of(folder), "cabling.json")


def acceptance_path(folder: Any) -> str:
    return os.path.join(folder_of(folder), "acceptance.json")


def stamped(kind: str, content: dict[str, Any]) -> dict[str, Any]:
    taken = datetime.now(timezone.utc).strftime(TIME_FORMAT)
    return {"kind": f"accel.fleet/{kind}", "format": FORMAT, "taken": taken, **content}


def save(path: str, content: dict[str, Any] | str) -> None:
    text = content if isinstance(content, str) else json.dumps(content, separators=(",", ":")) + "\n"
    Host().write(path, text.encode())


def check_writable(path: str) -> None:
    folder = os.path.dirname(path)
    try:
        os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise FleetError(f"Could not write in {folder}: {error.strerror}. Set accel_report_dir to another.") from error


def load_if_there(path: str, kind: str) -> dict[str, Any] | None:
    return load(path, kind) if os.path.exists(path) else None


def load(path: str, kind: str) -> dict[str, Any]:
    check_size(f"The {kind}", path, _MOST_MEBIBYTES)
    try:
        with open(path, "rb") as file:
            return parse(file.read(), path, kind)
    except OSError as error:
        raise FleetError(
            f"Could not read the {kind} {path}: {error.strerror}. {_REMEDIES.get(kind, _REMEDY)}"
        ) from error


def parse(text: str | bytes, path: str, kind: str) -> dict[str, Any]:
    remedy = _REMEDIES.get(kind, _REMEDY)
    try:
        content = json.loads(text, parse_constant=_refuse_constant, object_hook=_in_utc)
    except (ValueError, RecursionError) as error:
        raise FleetError(f"The {kind} {path} is not whole JSON: {error}. {remedy}") from error
    if not isinstance(content, dict) or content.get("kind") != f"accel.fleet/{kind}":
        raise FleetError(f"{path} is not a {kind} of accel.fleet. {remedy}")
    if content.get("format") != FORMAT:
        raise FleetError(
            f"The {kind} {path} has format {content.get('format')!r}, and this release reads format {FORMAT}. "
            "Use the release that wrote it, or a newer one."
        )
    return content


def _refuse_constant(name: str) -> None:
    """Refuse NaN and Infinity. Python reads them, but the browser would then show an empty page."""
    raise ValueError(f"{name} is no JSON value")


def _in_utc(part: dict[str, Any]) -> dict[str, Any]:
    """Convert a document's `taken` time to UTC, since some JSON tools rewrite times with an offset."""
    if "kind" in part and isinstance(part.get("taken"), str):
        taken = datetime.strptime(part["taken"].replace(" ", "T"), "%Y-%m-%dT%H:%M:%S%z")
        part["taken"] = taken.astimezone(timezone.utc).strftime(TIME_FORMAT)
    return part
