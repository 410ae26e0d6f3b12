"""The key with which the nodes of one run reach each other."""

from __future__ import annotations


def key_files() -> dict[str, str]:
    """A new key pair, by file name. It identifies both ends of each connection."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    ).decode()
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()
    return {"key": private, "key.pub": f"{public}\n", "known_hosts": f"* {public}\n"}
