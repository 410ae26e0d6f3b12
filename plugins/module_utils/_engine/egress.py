"""Use the site's proxy and private CA for all that the engine downloads. The proxy is never written to the host."""

from __future__ import annotations

import contextlib
import os
import tempfile
from typing import Any, Iterator, Mapping

from .._errors import FleetError
from .._resources import Resource
from .download import shown
from .files import File
from .step import Order, Run, Step

# Where each family of systems takes a site's certificates, and the program that adds them to its trust store.
_ANCHORS = {
    "/etc/pki/ca-trust/source/anchors": "update-ca-trust",
    "/etc/pki/trust/anchors": "update-ca-certificates",
    "/usr/local/share/ca-certificates": "update-ca-certificates",
}
_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")


def with_system_roots(certificates: str) -> str:
    """The system's root certificates, followed by these.

    The programs take one file of certificates, and the public ones must go on working.
    """
    import ssl  # It is slow to load, and most hosts have no CA of the site's.

    for path in (ssl.get_default_verify_paths().cafile, *_BUNDLES):
        if path and os.path.isfile(path):
            with open(path, encoding="ascii", errors="ignore") as file:
                return f"{file.read()}\n{certificates}"
    return certificates


@contextlib.contextmanager
def applied(egress: Mapping[str, Any]) -> Iterator[None]:
    """Put the proxy and the CA into the environment for a block, and strip logins from its errors.

    Downloads, package managers and vendors' installers inherit the environment.
    """
    before = dict(os.environ)
    with contextlib.ExitStack() as stack:
        os.environ.update(egress.get("environment", {}))
        if egress.get("ca"):
            bundle = stack.enter_context(tempfile.NamedTemporaryFile("w", prefix="accel-fleet-", suffix=".pem"))
            bundle.write(with_system_roots(egress["ca"]))
            bundle.flush()
            os.environ["SSL_CERT_FILE"] = bundle.name
        try:
            yield
        except FleetError as error:
            # A package manager may quote the proxy's whole address, and a URL of the user's may be presigned.
            raise FleetError(_without_logins(str(error)), **_without_logins(error.details)) from None
        finally:
            os.environ.clear()
            os.environ.update(before)


def trust_steps(run: Run) -> list[Step]:
    """The step that adds the site's CA to the host's trust store, if there is such a CA.

    The host needs it for itself: its own package runs read our repositories too, and its container engine pulls from
    the registry.
    """
    certificates = run.recipe.get("egress", {}).get("ca")
    if not certificates or run.recipe.get("absent"):
        return []
    folder = next((folder for folder in _ANCHORS if run.host.exists(folder)), None)
    if folder is None:
        raise FleetError("This host has no trust store to take accel_ca_file. Install its package ca-certificates.")
    resource: Resource = {
        "type": "repository",
        "component": "shared" if "shared" in run.recipe["scopes"] else run.recipe["scopes"][0].split("/")[0],
        "path": f"{folder}/accel-fleet.crt",
        "content": certificates,
        "run": [_ANCHORS[folder]],
    }
    return [_Anchor(run, resource, Order.SOURCES)]


class _Anchor(File):
    def programs(self) -> list[tuple[str, ...]]:
        return [(self.resource["run"][0],)]

    def apply(self) -> None:
        super().apply()
        # Update the trust store at once, since a vendor's installer calls the package manager itself.
        if self.host.live:
            self.host.must("trust accel_ca_file", self.resource["run"])


def _without_logins(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_logins(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_logins(item) for item in value]
    return shown(value) if isinstance(value, str) else value
