"""Throw-away signing keys, one for each vendor, so that the wrong key fails as it does in the field."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..cache import cached
from ..errors import must

# RHEL 9's rpm refuses a key that signed itself with SHA-1, and Debian's, which the nodes run, does not. It refuses an
# ECDSA key in the same way, so this owner's key is one.
REFUSED_BY_RPM = "retired"


@contextlib.contextmanager
def _gpg_home() -> Iterator[str]:
    # The agent's socket needs a short path.
    with tempfile.TemporaryDirectory(prefix="gpg-", dir="/tmp") as home:
        try:
            yield home
        finally:
            subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=False)


def key(owner: str) -> Path:
    """A folder with secret.asc, public.asc and public.gpg."""

    def build(folder: Path) -> None:
        with _gpg_home() as home:
            gpg = ["gpg", "--homedir", home, "--batch", "--pinentry-mode=loopback", "--passphrase="]
            algorithm = "nistp256" if owner == REFUSED_BY_RPM else "rsa2048"
            name = f"Lab stand-in for {owner} <{owner}@lab.invalid>"
            must(*gpg, "--quick-generate-key", name, algorithm, "sign", "0")
            must(*gpg, "--output", folder / "secret.asc", "--armor", "--export-secret-keys")
            must(*gpg, "--output", folder / "public.asc", "--armor", "--export")
            must(*gpg, "--output", folder / "public.gpg", "--export")

    return cached("key", owner, build)


def fingerprint(owner: str) -> str:
    with _gpg_home() as home:
        listing = must("gpg", "--homedir", home, "--show-keys", "--with-colons", key(owner) / "public.gpg")
    return next(line.split(":")[9] for line in listing.splitlines() if line.startswith("fpr:"))


@contextlib.contextmanager
def keyring(owner: str) -> Iterator[str]:
    """A GnuPG home that holds this owner's secret key alone."""
    with _gpg_home() as home:
        must("gpg", "--homedir", home, "--batch", "--import", key(owner) / "secret.asc")
        yield home


def sign(owner: str, file: Path, signature: Path, *how: str) -> None:
    with keyring(owner) as home:
        must("gpg", "--homedir", home, "--batch", "--digest-algo=SHA256", "--output", signature, *how, file)
