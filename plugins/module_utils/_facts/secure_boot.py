"""Whether the kernel will load a module that DKMS builds here."""

from __future__ import annotations

import re

from .._errors import FleetError
from .._host import Host
from .shapes import SecureBoot
from .text import assignments, read_at

_EFI = "/sys/firmware/efi"
_SECURE_BOOT = f"{_EFI}/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
_KEY_LISTS = (f"{_EFI}/mok-variables/MokListRT", f"{_EFI}/efivars/MokListRT*", f"{_EFI}/efivars/db-*")
_DKMS_CERTIFICATES = ("/var/lib/shim-signed/mok/MOK.der", "/var/lib/dkms/mok.pub")


def read_secure_boot(host: Host) -> SecureBoot:
    enabled = _enabled(host)
    chosen = re.search(r"\[(\w+)\]", host.value("/sys/kernel/security/lockdown"))
    lockdown = chosen.group(1) if chosen else "none"
    enforced = lockdown != "none" or host.value("/sys/module/module/parameters/sig_enforce") == "Y"
    return {
        "enabled": enabled,
        "lockdown": lockdown,
        "signatures_enforced": enforced,
        "dkms_key_enrolled": _enrolled(host),
    }


def _enabled(host: Host) -> bool | None:
    if host.exists(_SECURE_BOOT):
        # Four bytes of attributes, then the value.
        data = read_at(host, _SECURE_BOOT, 0, 8)
        return data[-1] == 1 if data else None
    variables_hidden = host.exists(_EFI) and not host.glob(f"{_EFI}/efivars/*")
    return None if variables_hidden else False


def _enrolled(host: Host) -> bool | None:
    """Whether DKMS's certificate is enrolled.

    The firmware's lists hold certificates whole, in the DER form in which DKMS keeps its own.
    """
    settings: dict[str, str] = {}
    for path in ("/etc/dkms/framework.conf", *host.glob("/etc/dkms/framework.conf.d/*.conf")):
        settings.update(assignments(host, path))
    paths = [settings["mok_certificate"]] if settings.get("mok_certificate") else _DKMS_CERTIFICATES
    try:
        certificate = next(filter(None, map(host.read_bytes, paths)), None)
        if certificate is None:
            return False
        return any(certificate in (host.read_bytes(path) or b"") for glob in _KEY_LISTS for path in host.glob(glob))
    except FleetError:
        return None
