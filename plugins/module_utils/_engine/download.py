"""Fetch a vendor's key or installer on the node. Proxies come from the environment."""

from __future__ import annotations

import io
import re
import shutil
import time
from typing import BinaryIO

from .._errors import FleetError

_PAUSES = (1, 3, 0)


def shown(text: str) -> str:
    """The text without the logins and signed queries of its URLs, so that it is safe to print."""
    return re.sub(r"(\w+://)(?:[^/\s]*@)?([^?\s]*)(?:\?\S*)?", r"\1\2", text)


def fetch_to(url: str, file: BinaryIO | None) -> None:
    """Download a URL into a file. With no file, only check that the URL answers.

    It tries again after a transient error: 429, 5xx or a dropped connection.
    """
    # These are slow to load, and a converged host downloads nothing.
    import http.client
    import urllib.error
    import urllib.request

    status = None
    for pause in _PAUSES:
        try:
            # A new opener, since urlopen keeps the proxies and certificates of its first call.
            with urllib.request.build_opener().open(url, timeout=30) as response:
                if file:
                    file.seek(0)
                    file.truncate()
                    shutil.copyfileobj(response, file)
                    # A body that is read in pieces may end early without an error.
                    if getattr(response, "length", None):
                        raise ConnectionError(f"the connection dropped {response.length} bytes before the end")
            return
        except urllib.error.HTTPError as error:
            status = error.code
            reason = f"it answers {error.code} {error.reason}"
            if error.code != 429 and error.code < 500:
                break
        except (OSError, http.client.HTTPException, ValueError) as error:
            reason = str(getattr(error, "reason", error))
        time.sleep(pause)
    raise FleetError(
        shown(f"Could not fetch {url} from the repository: {reason}.") + f" {remedy(reason)}",
        status=status,
    )


def remedy(reason: str) -> str:
    if re.search(r"\b407\b", reason):
        return "The proxy wants another login: check the user and password in accel_proxy."
    if re.search(r"(?i)certificate.verif|SSL certificate|issuer", reason):
        return "If the site has a CA of its own, name it in accel_ca_file."
    return "Check this host's network, accel_mirror and accel_proxy."


def fetch(url: str) -> bytes:
    buffer = io.BytesIO()
    fetch_to(url, buffer)
    return buffer.getvalue()
