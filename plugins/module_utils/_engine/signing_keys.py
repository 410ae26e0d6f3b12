"""Fetch the vendors' signing keys, and decide which of them to trust.

HTTPS vouches for the server that sent a key. Plain HTTP vouches for nothing, so there a key's fingerprint has to be the
one that is pinned for its address, or one that the site lists in accel_trusted_keys.
"""

from __future__ import annotations

import contextlib
import fnmatch
import re
from typing import Sequence

from .._errors import FleetError
from .._host import decode
from .._resources import Resource
from . import download, openpgp
from .openpgp import Key
from .step import Run


def of_repository(run: Run, repository: Resource, installed: bytes | None) -> list[Key]:
    """Fetch a repository's keys, and return those that are trusted.

    A vendor that rotates its key may retire the old file, so one of several is enough. `installed` is our file of this
    repository's keys, if the host has one. A key that is already in it is not refused.
    """
    present: list[str] = []
    with contextlib.suppress(ValueError):
        present = [key.fingerprint for key in openpgp.keys(installed or b"")]
    keys: list[Key] = []
    missing = FleetError(f"{repository['keys'][0]} names no signing key. Check accel_mirror.")
    for listed in repository["keys"]:
        for url in _named_keys(listed, run.recipe.get("mirror")):
            try:
                file = download.fetch(f"file://{run.host.path(url[7:])}" if url.startswith("file:///etc/") else url)
            except FleetError as error:
                if error.details["status"] != 404:
                    raise
                missing = error
            else:
                keys += trusted(run, url, file, present, named_by=listed)
    if not keys:
        raise missing
    return list(dict.fromkeys(keys))


def trusted(run: Run, url: str, file: bytes, present: Sequence[str] = (), named_by: str = "") -> list[Key]:
    """The keys to trust in a file that came from `url`. Those that nothing vouches for get a note."""
    where = download.shown(url)
    try:
        keys = openpgp.keys(file)
    except ValueError as error:
        raise FleetError(
            f"{where} is not an OpenPGP key: {error}. Check accel_mirror, and any proxy that rewrites pages."
        ) from None
    pins = run.recipe.get("pins", {})
    pinned = [one for address in pins if fnmatch.fnmatchcase(url, f"*/{address}") for one in pins[address]]
    known = {*pinned, *run.recipe.get("trusted_keys", [])}
    plain = url.startswith("http://") or named_by.startswith("http://")
    if plain and pinned:
        allowed = [key for key in keys if key.fingerprint in known or key.fingerprint in present]
        if not allowed:
            raise FleetError(
                f"{where} holds the key {keys[0].fingerprint}, and the vendor's is {pinned[0]}. It came over plain "
                "HTTP, so it is not used. If the mirror signs with that key or the vendor has announced it, list it "
                "in accel_trusted_keys."
            )
        keys = allowed
    for key in keys:
        if key.fingerprint not in known and (plain or pinned):
            doubt = f"is not the vendor's {pinned[0]}" if pinned else "came over plain HTTP, and none is pinned for it"
            run.note(f"The key {key.fingerprint} of {where} {doubt}. Check it, and list it in accel_trusted_keys.")
    return keys


def _named_keys(url: str, mirror: str | None) -> list[str]:
    """The URLs of the keys that `url` stands for: itself or, if it is a .repo file, the keys that it names."""
    if not url.endswith(".repo"):
        return [url]
    keys = " ".join(re.findall(r"^gpgkey\s*=(.*)$", decode(download.fetch(url)), re.MULTILINE)).split()
    return [re.sub("^https://", f"{mirror}/", key) if mirror and not key.startswith(mirror) else key for key in keys]
