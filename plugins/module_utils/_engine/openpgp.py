"""Split a file of OpenPGP public keys into its keys, and name each by its fingerprint. It checks no signature."""

from __future__ import annotations

import base64
import hashlib
import re
from dataclasses import dataclass
from typing import Iterator

# Packet types of RFC 9580. A key is a primary key, and the signatures, names and subkeys that follow it.
_PRIMARY = 6
_ATTACHED = (2, 13, 14, 17)
_IGNORED = (10, 12, 21)


@dataclass(frozen=True)
class Key:
    fingerprint: str
    packets: bytes

    def armoured(self) -> bytes:
        text = base64.b64encode(self.packets)
        lines = [text[start : start + 64] for start in range(0, len(text), 64)]
        lines.append(b"=" + base64.b64encode(_crc24(self.packets)))
        return b"-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n%s\n-----END PGP PUBLIC KEY BLOCK-----\n" % b"\n".join(lines)


def keys(file: bytes) -> list[Key]:
    """The keys of a binary or armoured file. Anything else is a ValueError."""
    found: list[Key] = []
    for kind, body, packet in _packets(_binary(file)):
        if kind == _PRIMARY:
            found.append(Key(_fingerprint(body), packet))
        elif kind in _ATTACHED and found:
            found[-1] = Key(found[-1].fingerprint, found[-1].packets + packet)
        elif kind not in _IGNORED:
            raise ValueError("it holds other data than public keys")
    if not found:
        raise ValueError("it holds no key")
    return found


def _binary(file: bytes) -> bytes:
    blocks = re.findall(rb"-----BEGIN PGP PUBLIC KEY BLOCK-----(.*?)-----END PGP", file, re.DOTALL)
    if not blocks:
        return file
    decoded = []
    for block in blocks:
        # Headers have a colon, and the checksum begins with an equals sign.
        lines = [line.strip() for line in block.splitlines() if b":" not in line]
        decoded.append(base64.b64decode(b"".join(line for line in lines if not re.fullmatch(rb"=.{4}", line))))
    return b"".join(decoded)


def _packets(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each packet's type, its body, and the whole of it."""
    while data:
        kind, start, length = _header(data[:6].ljust(6, b"\0"))
        if start + length > len(data):
            raise ValueError("it is cut short")
        yield kind, data[start : start + length], data[: start + length]
        data = data[start + length :]


def _header(head: bytes) -> tuple[int, int, int]:
    """A packet's type, where its body starts, and the body's length. Keys never come in partial lengths."""
    if 0x80 <= head[0] < 0xC0 and head[0] & 3 != 3:
        size = 1 << (head[0] & 3)
        return head[0] >> 2 & 0x0F, 1 + size, int.from_bytes(head[1 : 1 + size], "big")
    if head[0] >= 0xC0:
        kind = head[0] & 0x3F
        if head[1] < 192:
            return kind, 2, head[1]
        if head[1] < 224:
            return kind, 3, ((head[1] - 192) << 8) + head[2] + 192
        if head[1] == 255:
            return kind, 6, int.from_bytes(head[2:6], "big")
    raise ValueError("it holds other data than public keys")


def _fingerprint(body: bytes) -> str:
    if body[:1] == b"\x04" and len(body) < 1 << 16:
        return hashlib.sha1(b"\x99" + len(body).to_bytes(2, "big") + body).hexdigest().upper()
    if body[:1] == b"\x06":
        return hashlib.sha256(b"\x9b" + len(body).to_bytes(4, "big") + body).hexdigest().upper()
    raise ValueError("its key is of a version that is no longer in use")


def _crc24(data: bytes) -> bytes:
    """The armour's checksum, which older releases of rpm require."""
    crc = 0xB704CE
    for byte in data:
        crc ^= byte << 16
        for _bit in range(8):
            crc <<= 1
            if crc & 0x1000000:
                crc ^= 0x1864CFB
    return crc.to_bytes(3, "big")
