"""How a task tells the callback accel.fleet.progress what it is doing.

Until a task ends, only its displayed text leaves its fork. So an event is a line of text that the callback takes out.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

_MARK = "\x1eaccel.fleet "
# The callback is loaded before any fork is made, so each inherits this.
_listeners: list[object] = []


def listen(callback: object) -> None:
    _listeners.append(callback)


def is_heard() -> bool:
    return bool(_listeners)


def packed(event: Mapping[str, Any]) -> str:
    return _MARK + json.dumps(event)


def unpacked(text: object) -> dict[str, Any] | None:
    return json.loads(text[len(_MARK) :]) if isinstance(text, str) and text.startswith(_MARK) else None
