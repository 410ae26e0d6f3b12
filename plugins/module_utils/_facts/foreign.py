"""The site's files that the controller parses or edits. They can hold passwords, so they are never facts."""

from __future__ import annotations

import base64

from .._host import Host
from .shapes import Facts

TOOLKIT_CONFIG = "/etc/nvidia-container-runtime/config.toml"


def read_foreign(host: Host, facts: Facts) -> dict[str, str | None]:
    """Each file in base64, or None where there is none. One that can't be read is an error, never taken as empty."""
    paths = [*facts["engine"]["files"], TOOLKIT_CONFIG] if facts["engine"] else []
    contents = {path: host.read_bytes(path) for path in paths}
    return {path: None if data is None else base64.b64encode(data).decode() for path, data in contents.items()}
