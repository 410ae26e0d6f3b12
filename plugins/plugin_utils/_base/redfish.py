"""A session with a Redfish service, over DMTF's library."""

from __future__ import annotations

import json
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from ...module_utils._errors import FleetError
from .inputs import trimmed
from .nested import dig

Object = dict[str, Any]
ROOT = "/redfish/v1/"
REQUEST_TIMEOUT = 60
BUSY_RETRIES = 5
# A gateway's answers. The service behind it may still be at work.
GATEWAY_ERRORS = (502, 504)


class Refused(FleetError):
    """The service answered with an error, so the request has ended."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Access:
    url: str
    username: str
    password: str = field(repr=False)
    ca_file: str | None = None
    verify_tls: bool = True
    # How the names of the variables that gave these begin.
    prefix: str = "gpu_fabric_"


def service_url(prefix: str, value: Any) -> str:
    """Check the variable `prefix` + url and reduce it to https://HOST. No error repeats it: it may hold a password."""
    typed = trimmed(value)
    try:
        parts = urlsplit(typed if "://" in typed else f"https://{typed}")
    except ValueError:
        raise FleetError(f"{prefix}url is not a URL. Write it like https://chassis.example.com.") from None
    if "@" in parts.netloc:
        raise FleetError(f"{prefix}url holds a user name. Move it to {prefix}username and {prefix}password.")
    if parts.scheme != "https" or not parts.hostname or parts.path.rstrip("/") not in ("", "/redfish/v1"):
        raise FleetError(f"{prefix}url must be like https://chassis.example.com: Redfish logs in over TLS only.")
    return f"https://{parts.netloc}"


class RedfishService:
    """A logged-in session with a Redfish service.

    Use it in `with`, which ends the session: a BMC has only a few. It calls `pulse` while it waits.
    """

    def __init__(self, access: Access, timeout: float, pulse: Callable[[], None] = lambda: None) -> None:
        self.access = access
        self.timeout = timeout
        self.pulse = pulse

    def __enter__(self) -> RedfishService:
        try:
            import redfish
        except ImportError:
            raise FleetError(
                f"{self.access.prefix}url needs DMTF's Redfish library on the controller: pip install redfish."
            ) from None
        access = self.access
        if not access.verify_tls:
            warnings.filterwarnings("ignore", "Unverified HTTPS request")
        # The library verifies nothing unless it is given a CA, and would repeat a POST whose answer was lost.
        trust = (access.ca_file or True) if access.verify_tls else None
        with self._translate_errors("reading the service root"):
            self._client = redfish.redfish_client(
                access.url, access.username, access.password, cafile=trust, timeout=REQUEST_TIMEOUT, max_retry=0
            )
        self._log_in()
        return self

    def __exit__(self, *_unused: object) -> None:
        with suppress(FleetError), self._translate_errors("logging out"):
            self._client.logout()

    def get(self, uri: str) -> Object:
        """Read a resource. Its ETag is in @odata.etag, even where only the header has it."""
        response = self._request("GET", uri)
        with self._translate_errors(f"reading {uri}"):
            etag = response.getheader("ETag")
            return {**response.dict, **({"@odata.etag": etag} if etag else {})}

    def members(self, uri: str | None) -> Iterator[Object]:
        """Read every member of a collection, page by page. The collection's own count is not trusted."""
        while uri:
            page = self.get(uri)
            yield from (self.get(member["@odata.id"]) for member in page.get("Members") or [])
            uri = page.get("Members@odata.nextLink")

    def act(self, target: str, body: Object) -> None:
        """Post an action, and follow its task to the end."""
        response = self._request("POST", target, body)
        monitor, deadline = response.getheader("Location"), time.monotonic() + self.timeout
        while response.status == 202:
            if not monitor or time.monotonic() > deadline:
                raise FleetError(f"The Redfish service has not finished {target} after {self.timeout:g} s. Run again.")
            self._pause(response)
            try:
                response = self._request("GET", monitor)
            except Refused as refusal:
                if refusal.status not in (401, 403, 404, 410, 503):
                    raise
                raise FleetError(f"The outcome of {target} is not known, so run again. {refusal}") from None
        with self._translate_errors(f"reading the outcome of {target}"):
            if response.dict.get("TaskState") in ("Exception", "Killed", "Cancelled"):
                said = " ".join(message.get("Message", "") for message in response.dict.get("Messages", []))
                raise Refused(f"The Redfish service failed to carry out {target}: {said}", 500)

    def _pause(self, response: Any) -> None:
        time.sleep(min(max(response.retry_after or 0, 1), 30))
        self.pulse()

    def _log_in(self) -> None:
        with self._translate_errors(f"logging in as {self.access.username}"):
            self._client.set_session_key(None)
            self._client.login(auth="session")

    def _request(self, method: str, uri: str, body: Object | None = None) -> Any:
        # A link may be absolute. The token goes to the configured service all the same.
        path = urlsplit(uri)._replace(scheme="", netloc="", fragment="").geturl()
        renewed = False
        for _unused in range(BUSY_RETRIES):
            with self._translate_errors(f"{method} {path}"):
                response = self._client.post(path, body=body) if method == "POST" else self._client.get(path)
            if response.status == 401 and not renewed:
                renewed = True
                self._log_in()
            elif response.status == 503:
                self._pause(response)
            else:
                break
        if response.status >= 300:
            message = f"The Redfish service answered {response.status} to {method} {path}: {_reason(response)}"
            raise FleetError(message) if response.status in GATEWAY_ERRORS else Refused(message, response.status)
        return response

    @contextmanager
    def _translate_errors(self, doing: str) -> Iterator[None]:
        from redfish.rest import v1
        from requests.exceptions import SSLError

        where, prefix = f"The Redfish service at {self.access.url}", self.access.prefix
        try:
            yield
        except v1.InvalidCredentialsError:
            raise FleetError(f"{where} refused {doing}. Check {prefix}username and {prefix}password.") from None
        except v1.RetriesExhaustedError as error:
            remedy = f"Name its CA in {prefix}ca_file." if isinstance(error.__cause__, SSLError) else "Is it up?"
            raise FleetError(f"{where} failed while {doing} ({error.__cause__}). {remedy}") from None
        except (
            v1.ServerDownOrUnreachableError,
            v1.SessionCreationError,
            v1.JsonDecodingError,
            v1.BadRequestError,
            v1.RedfishPasswordChangeRequiredError,
        ) as error:
            raise FleetError(f"{where} failed while {doing}: {str(error).splitlines()[0]}") from None


def _reason(response: Any) -> str:
    try:
        error = json.loads(response.text)["error"]
    except (ValueError, KeyError, TypeError):
        return "no reason given."
    details = dig(error, "@Message.ExtendedInfo", default=[])
    return " ".join(filter(None, (one.get("Message") for one in details))) or str(error.get("message"))
