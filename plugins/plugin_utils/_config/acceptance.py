"""The variables of the playbook accept."""

from __future__ import annotations

from typing import Any

from ...module_utils._errors import FleetError
from .._base import fields
from .._base.inputs import flag, is_unset, mapping, text
from .._base.redfish import Access, service_url
from .declaration import Variables, variable
from .readers import a_map, existing_file

_BMC = ("url", "username", "password", "ca_file", "verify_tls")


def _bmc(name: str, value: Any) -> Access | None:
    try:
        typed = mapping(name, value)
    except FleetError:
        # That message would quote the value, and with it the password.
        raise FleetError(f"{name} must be a map with url, username and password.") from None
    if not typed:
        return None
    given = fields.mapping(name, typed, _BMC)
    if missing := [key for key in _BMC[:3] if key not in given]:
        raise FleetError(f"{name}.{missing[0]} is missing. A BMC needs its url, username and password.")
    if isinstance(given["password"], bool | float | list | dict):
        raise FleetError(f"{name}.password must be text. Put it in quotes.")
    return Access(
        service_url(f"{name}.", given["url"]),
        text(f"{name}.username", given["username"]),
        str(given["password"]),
        existing_file(f"{name}.ca_file", given["ca_file"]) if "ca_file" in given else None,
        flag(f"{name}.verify_tls", given.get("verify_tls", True)),
        prefix=f"{name}.",
    )


def _firmware(name: str, value: Any) -> dict[str, list[str]]:
    given = fields.mapping(name, value, ("gpu", "nic", "bios", "bmc"))
    return {
        key: [text(f"{name}.{key}", one, what="a version") for one in fields.several(item)]
        for key, item in given.items()
    }


def _bios(name: str, value: Any) -> dict[str, list[Any]]:
    given = {str(key): fields.several(item) for key, item in a_map(name, value).items() if not is_unset(item)}
    return {
        key: [one if isinstance(one, bool) else text(f"{name}.{key}", one, what="a setting") for one in items]
        for key, items in given.items()
    }


class Acceptance(Variables):
    """What a machine is held to, beside its health and its tests."""

    bmc = variable(
        _bmc,
        "A host's BMC: `url`, `username` and `password`, and where needed `ca_file` or `verify_tls`. "
        "`accept` reads it, and `repair` may cycle the host's power.",
        no_log=True,
    )
    firmware = variable(
        _firmware,
        "The wanted version, or a list of them, under `gpu`, `nic`, `bios` and `bmc`. The rest is held to its peers.",
        default={},
    )
    bios = variable(_bios, "Wanted BIOS settings, by the BMC's names. The rest are held to their peers.", default={})
    accept_resume = variable(
        flag, "`false` repeats the tests that passed in an acceptance that did not end.", default=True
    )
