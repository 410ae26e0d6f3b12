"""Which cluster is meant, and authenticated HTTP to it."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import yaml

from ...module_utils._errors import FleetError
from .._base.inputs import check_size, is_unset, suggestion, trimmed
from .._base.scratch import run_folder
from .._config.clusters import ClusterVariables

RETRIED = frozenset({429, 500, 502, 503, 504})
WEBHOOK_DOWN = "failed calling webhook"
# Also answered with 500: a field that the schema lacks, and a webhook that is not there.
NOT_FROM_LOAD = ("failed to create typed", WEBHOOK_DOWN)
PAUSES = (0.5, 1, 2, 4, 8)


class ApiError(FleetError):
    """The API server refused a request. `status` is the HTTP status, 0 where no answer came."""

    def __init__(self, message: str, status: int, body: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.body = body or {}


@dataclass(frozen=True)
class Target:
    """A cluster that the user has named."""

    kubeconfig: str
    context: str | None = None

    @classmethod
    def of(cls, variables: ClusterVariables) -> Target | None:
        return cls.parse(variables.kubeconfig, variables.context)

    @classmethod
    def parse(cls, kubeconfig: Any, context: Any) -> Target | None:
        """The cluster that the variables or the environment name.

        None where nothing is named: kubectl's current context is never a choice.
        """
        if is_unset(kubeconfig):
            kubeconfig = os.environ.get("K8S_AUTH_KUBECONFIG")
        if is_unset(context):
            context = os.environ.get("K8S_AUTH_CONTEXT")
        if is_unset(kubeconfig) and is_unset(context):
            return None
        if is_unset(kubeconfig):
            kubeconfig = os.environ.get("KUBECONFIG") or "~/.kube/config"
        if not isinstance(kubeconfig, str) or "\n" in kubeconfig.strip():
            raise FleetError("accel_kubeconfig must be the path of a kubeconfig file, not its content.")
        paths = [os.path.abspath(os.path.expanduser(path)) for path in trimmed(kubeconfig).split(os.pathsep) if path]
        return cls(os.pathsep.join(paths), None if is_unset(context) else trimmed(context))


class Connection:
    """Requests to one API server, repeated while it is busy or briefly away."""

    def __init__(self, target: Target) -> None:
        try:
            from kubernetes.client import Configuration, rest
        except ImportError:
            raise FleetError(
                "The Python library 'kubernetes' is missing on the control machine. "
                "Run: pip install -r requirements.txt"
            ) from None
        self._configuration = Configuration()
        _load(target, self._configuration)
        self.server = str(self._configuration.host).rstrip("/")
        self._pool = rest.RESTClientObject(self._configuration).pool_manager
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
                asked = (error.body.get("details") or {}).get("retryAfterSeconds", 0)
                time.sleep(max(pause, min(asked, 30)))
        return self._send(method, url, path, body, headers or {})

    def _send(self, method: str, url: str, path: str, body: Any, headers: Mapping[str, str]) -> Any:
        import urllib3

        credentials = {item["key"]: item["value"] for item in self._configuration.auth_settings().values()}
        try:
            response = self._pool.request(
                method,
                url,
                body=None if body is None else json.dumps(body).encode(),
                headers={
                    "Accept": "application/json, */*",
                    "Accept-Encoding": "gzip",
                    "Content-Type": "application/json",
                    "User-Agent": "accel-fleet",
                    **{key: value for key, value in credentials.items() if value},
                    **headers,
                },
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
        answer: Any = response.data.decode(errors="replace")
        if answer and "json" in response.headers.get("Content-Type", ""):
            answer = json.loads(answer)
        if response.status < 300:
            return answer
        status = answer if isinstance(answer, dict) else {"message": answer.strip()[:300]}
        remedy = {
            401: " Renew the credentials in the kubeconfig.",
            403: " Grant that right, or name a kubeconfig that has it.",
        }.get(response.status, "")
        reason = str(status.get("message") or response.reason).rstrip(".")
        raise ApiError(
            f"The Kubernetes API server at {self.server} answered {response.status} to {method} {path}: "
            f"{reason}.{remedy}",
            response.status,
            status,
        )


def _load(target: Target, configuration: Any) -> None:
    """Read the kubeconfig into the client's configuration. No message quotes the file, since it holds credentials."""
    from kubernetes import config

    if not any(os.path.isfile(path) for path in target.kubeconfig.split(os.pathsep)):
        raise FleetError(f"The kubeconfig {target.kubeconfig} does not exist. Set accel_kubeconfig to its path.")
    for path in target.kubeconfig.split(os.pathsep):
        check_size("The kubeconfig", path, 16)
    try:
        merged = config.kube_config.KubeConfigMerger(target.kubeconfig).config
        names = [str(entry["name"]) for entry in merged.value["contexts"]]
        context = target.context or merged.value.get("current-context")
        if context not in names:
            missing = f"context '{context}'" if context else "current context"
            raise FleetError(
                f"The kubeconfig {target.kubeconfig} has no {missing}. "
                f"Set accel_context to one of: {', '.join(names) or '(it has none)'}.{suggestion(context or '', names)}"
            )
        # Embedded keys become files. Ansible removes this folder, which a worker's own exit would not.
        folder = str(run_folder())
        configuration.host = ""  # The library's default is a server on this machine.
        config.kube_config.KubeConfigLoader(
            merged, active_context=context, config_base_path=None, temp_file_path=folder
        ).load_and_set(configuration)
        if str(configuration.host).startswith(("https://", "http://")):
            return
        cause = "its cluster has no server, or one that is no URL"
    except config.ConfigException as error:
        cause = str(error).partition("{")[0].strip().rstrip(".")
    except OSError as error:
        cause = str(error.strerror)
    except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError):
        cause = "it is not a kubeconfig in YAML and UTF-8"
    raise FleetError(f"The kubeconfig {target.kubeconfig} cannot be used: {cause}. Check accel_kubeconfig.")
