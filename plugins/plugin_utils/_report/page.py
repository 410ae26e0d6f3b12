"""Put the report's data, style and script into one HTML file."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Any

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = (
    *("dom.js", "view.js", "search.js", "grid.js", "exports.js", "versions.js"),
    *("topology.js", "plots.js", "sheets.js", "repairs.js", "fabric.js", "node.js", "fleet.js"),
)


def render(report: Mapping[str, Any]) -> str:
    """Return the report as one HTML page.

    The script writes data into the page as text only, and the content security policy lets nothing else run or load.
    """
    style = _asset("report.css")
    script = "\n".join(map(_asset, _SCRIPTS))
    return Template(_asset("report.html")).substitute(
        policy=f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}",
        style=style,
        script=script,
        data=json.dumps(report, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
