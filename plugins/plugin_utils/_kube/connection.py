"""Authenticated HTTP to a cluster's API server."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .credentials import log_in
from .target import Target

RETRIED = frozenset({429, 500, 502, 503, 504})
WEBHOOK_DOWN = "failed calling webhook"
# Also answered with 500: a field that the schema lacks, and a webhook that is not there.
NOT_FROM_LOAD = ("failed to create typed", WEBHOOK_DOWN)
PAUSES = (0.5, 1, 2, 4, 8)
HEADERS = {
    "Accept": "application/json, */*",
    "Accept-Encoding": "gzip",
    "Content-Type": "application/json",
    "User-Agent": "accel-fleet",
}


class ApiError(FleetError):
    """The API server refused a request. `status` is the HTTP status, 0 where no usable answer came."""

    def __init__(self, message: str, status: int, body: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.body = body or {}


@contextmanager
def suppress_forbidden() -> Iterator[None]:
    """Leave the block quietly where the account lacks a right that it needs. Other errors pass."""
    try:
        yield
    except ApiError as error:
        if error.status != 403:
            raise


class Connection:
    """Requests to one API server, repeated while it is busy or briefly away."""

    def __init__(self, target: Target) -> None:
        self._login = log_in(target)
        # A renewal keeps to this context, even if the file's current one has changed.
        self._target = replace(target, context=self._login.context)
        self.server = self._login.server
        self._answered = False

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        retry: bool = True,
    ) -> Any:
        """Send a request, and return the answer, parsed where it is JSON."""
        arguments = urlencode({key: value for key, value in (query or {}).items() if value is not None})
        url = f"{self.server}{path}?{arguments}" if arguments else self.server + path
        for pause in PAUSES if retry else ():
            try:
                return self._send(method, url, path, body, headers or {})
            except ApiError as error:
                # A server that has never answered is more likely misnamed than restarting: give up sooner.
                away = error.status == 0 and (self._answered or pause <= 1)
                busy = error.status in RETRIED and not any(cause in str(error) for cause in NOT_FROM_LOAD)
                if not busy and not away:
                    raise
                asked = dig(error.body, "details", "retryAfterSeconds")
                time.sleep(max(pause, min(asked, 30)) if isinstance(asked, int) else pause)
        return self._send(method, url, path, body, headers or {})

    def _send(self, method: str, url: str, path: str, body: Any, headers: Mapping[str, str]) -> Any:
        """Send a request. After a 401 it is sent once more, if the credentials have changed meanwhile."""
        if time.time() > self._login.renew_at:
            with suppress(ApiError):  # The old token may still serve. If not, the 401 brings the error back.
                self._renew()
        used = self._login
        try:
            return self._exchange(method, url, path, body, headers)
        except ApiError as error:
            if error.status != 401:
                raise
            self._renew()
            if self._login.same_credentials(used):
                raise
        return self._exchange(method, url, path, body, headers)

    def _renew(self) -> None:
        try:
            login = log_in(self._target)
            if login.server != self.server:
                raise self._target.unusable(f"it now names another server, {login.server}")
        except FleetError as error:
            raise ApiError(f"The login to {self.server} could not be renewed. {error}", 401) from None
        self._login = login

    def _exchange(self, method: str, url: str, path: str, body: Any, headers: Mapping[str, str]) -> Any:
        import urllib3

        login = self._login
        # This kind of map can repeat a header, as the groups of an impersonation need.
        sent = urllib3.response.HTTPHeaderDict({**HEADERS, **headers})
        sent.extend(login.headers)
        try:
            # Plain `request` would join the repeated headers under urllib3 1.
            response = login.pool.request_encode_url(
                method,
                url,
                body=None if body is None else json.dumps(body).encode(),
                headers=sent,
                timeout=urllib3.Timeout(connect=10, read=90),
                retries=False,
            )
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ApiError(
                f"The Kubernetes API server at {self.server} cannot be reached ({error.__cause__ or error}). "
                "Check that it is up, and that accel_kubeconfig and accel_context name the right cluster.",
                0,
            ) from None
        self._answered = True
        text = response.data.decode(errors="replace")
        is_json = "json" in response.headers.get("Content-Type", "")
        answer = _json_object(text) if is_json else None
        if response.status < 300:
            if is_json and answer is None:
                raise ApiError(
                    f"The Kubernetes API server at {self.server} answered {method} {path} with malformed JSON. "
                    "Check the server, and any proxy in front of it.",
                    0,
                )
            return answer if is_json else text
        status = {"message": text.strip()[:300]} if answer is None else answer
        holder = "K8S_AUTH_API_KEY" if self._target.server else "the kubeconfig"
        remedy = {
            401: f" Renew the credentials in {holder}.",
            403: " Grant that right, or name a kubeconfig that has it.",
        }.get(response.status, "")
        reason = str(status.get("message") or response.reason).rstrip(".")
        raise ApiError(
            f"The Kubernetes API server at {self.server} answered {response.status} to {method} {path}: "
            f"{reason}.{remedy}",
            response.status,
            status,
        )


def _json_object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
