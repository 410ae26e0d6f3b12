"""The site's proxy and private CA, in the forms that hosts, Helm and pods take them."""

from __future__ import annotations

import base64
import json
import re
import ssl
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import unquote, urlsplit

from ...module_utils._errors import FleetError
from .settings import Settings

LARGEST_CA = 512 << 10  # Half of what a ConfigMap holds.
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


@dataclass(frozen=True)
class Egress:
    proxy: str | None = field(default=None, repr=False)
    no_proxy: tuple[str, ...] = ()
    ca_file: str | None = None

    @classmethod
    def of(cls, settings: Settings) -> Egress:
        return cls(settings.proxy, tuple(settings.no_proxy or ()), settings.ca_file)

    @property
    def secrets(self) -> list[str]:
        password = urlsplit(self.proxy or "").password
        return [password, unquote(password)] if password else []

    def environment(self, direct: Iterable[str] = ()) -> dict[str, str]:
        """The proxy's environment variables, in both letter cases, since programs disagree on which to read.

        `direct` are more hosts to reach without the proxy.
        """
        if not self.proxy:
            return {}
        exempt = ",".join(dict.fromkeys(["localhost", "127.0.0.1", *self.no_proxy, *direct]))
        lower = {"http_proxy": self.proxy, "https_proxy": self.proxy, "no_proxy": exempt}
        return {**{name.upper(): value for name, value in lower.items()}, **lower}

    @cached_property
    def ca(self) -> str | None:
        """The certificates in accel_ca_file, as PEM text.

        All else is left out: the text goes to every host, and a private key may lie in the same file.
        """
        if not self.ca_file:
            return None
        where = f"accel_ca_file is {self.ca_file}, which"
        try:
            with open(self.ca_file, "rb") as file:
                data = file.read(LARGEST_CA + 1)
        except OSError as error:
            raise FleetError(f"{where} cannot be read on the control machine: {error.strerror}.") from None
        if len(data) > LARGEST_CA:
            raise FleetError(f"{where} is larger than {LARGEST_CA >> 10} KiB. Give the site's own certificates alone.")
        blocks = _CERTIFICATE.findall(data.decode("ascii", "ignore"))
        text = "".join(f"{line.strip()}\n" for block in blocks for line in block.splitlines() if line.strip())
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
        except (ssl.SSLError, ValueError):
            raise FleetError(
                f"{where} holds no whole certificate in PEM form. Convert a binary one: openssl x509 -inform der."
            ) from None
        return text

    def check_ca(self) -> bool:
        """Refuse an accel_ca_file that can't be used. Returns whether there is one."""
        return self.ca is not None

    def for_node(self, contents: list[str]) -> int | None:
        """Append the proxy and CA to `contents` and return their index, or None if neither is set.

        `contents` is the node modules' option that is never logged.
        """
        if not (self.proxy or self.ca):
            return None
        contents.append(
            base64.b64encode(json.dumps({"environment": self.environment(), "ca": self.ca}).encode()).decode()
        )
        return len(contents) - 1
