"""Read a target's kubeconfig down to one context, which the API client and Helm both use.

No message quotes a kubeconfig, since it holds credentials.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ...module_utils._errors import FleetError
from .._base.documents import parse
from .._base.inputs import check_size, flag, is_unset, suggestion, words
from .target import Target, from_environment

VAULT_HEADER = b"$ANSIBLE_VAULT;"
# Keys whose values are paths, which start at the folder of the file that holds them.
PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

_decrypt: Callable[[str], bytes | None] | None = None


def decrypt_with(decrypt: Callable[[str], bytes | None]) -> None:
    """Let this process read vault-encrypted kubeconfigs. `decrypt` takes a path, and gives None if no password fits."""
    global _decrypt
    _decrypt = decrypt


@dataclass(frozen=True, repr=False)
class Context:
    """A kubeconfig's context with its cluster and its user. Their paths are absolute."""

    name: str
    cluster: dict[str, Any]
    user: dict[str, Any]
    # Where a login program runs.
    folder: str | None = None

    def as_kubeconfig(self) -> dict[str, Any]:
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.name,
            "contexts": [{"name": self.name, "context": {"cluster": self.name, "user": self.name}}],
            "clusters": [{"name": self.name, "cluster": self.cluster}],
            "users": [{"name": self.name, "user": self.user}],
        }


def read(target: Target) -> Context:
    """The target's context, as its files or the environment have it now."""
    try:
        context = _from_environment(target) if target.server else _from_files(target)
    except OSError as error:
        raise target.unusable(str(error.strerror)) from None
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError):
        raise target.unusable("it is not a kubeconfig in YAML and UTF-8") from None
    if not str(context.cluster.get("server")).startswith(("https://", "http://")):
        raise target.unusable("its cluster has no server, or one that is no URL")
    if user := from_environment("IMPERSONATE_USER"):
        context.user["as"] = user
    if groups := from_environment("IMPERSONATE_GROUPS"):
        context.user["as-groups"] = words("K8S_AUTH_IMPERSONATE_GROUPS", groups.split(","))
    return context


def _from_environment(target: Target) -> Context:
    """The context that kubernetes.core's variables describe. AWX's bearer token credential sets them."""
    verify = flag("K8S_AUTH_VERIFY_SSL", from_environment("VALIDATE_CERTS", "VERIFY_SSL") or True)
    cluster = {
        "server": target.server,
        "certificate-authority": from_environment("CA_CERT", "SSL_CA_CERT") if verify else "",
        "insecure-skip-tls-verify": not verify,
        "proxy-url": from_environment("PROXY"),
    }
    user = {
        "token": from_environment("API_KEY"),
        "client-certificate": from_environment("CLIENT_CERT", "CERT_FILE"),
        "client-key": from_environment("CLIENT_KEY", "KEY_FILE"),
    }
    if not user["token"] and not (user["client-certificate"] and user["client-key"]):
        raise target.unusable("it needs K8S_AUTH_API_KEY, or K8S_AUTH_CERT_FILE and K8S_AUTH_KEY_FILE")
    return Context("environment", _anchored(cluster, os.getcwd()), _anchored(user, os.getcwd()))


def _from_files(target: Target) -> Context:
    files = {path: _document(path) for path in target.kubeconfig.split(os.pathsep) if os.path.isfile(path)}
    if not files:
        raise FleetError(f"{target.source} does not exist. Set accel_kubeconfig to its path.")
    contexts, clusters, users = (_entries(files, kind) for kind in ("context", "cluster", "user"))
    name = _context_name(target, files, list(contexts))
    chosen = contexts[name][0]
    cluster_name, user_name = (str(chosen.get(kind, "")) for kind in ("cluster", "user"))
    if cluster_name not in clusters:
        raise target.unusable(f"it has no cluster '{cluster_name}', which the context '{name}' names")
    cluster = clusters[cluster_name][0]
    # A plain HTTP server is a proxy such as kubectl's, which logs in itself.
    if user_name and user_name not in users and str(cluster.get("server")).startswith("https://"):
        raise target.unusable(f"it has no user '{user_name}', which the context '{name}' names")
    return Context(name, cluster, *users.get(user_name, ({}, None)))


def _context_name(target: Target, files: dict[str, Any], names: list[str]) -> str:
    current = {str(document["current-context"]) for document in files.values() if document.get("current-context")}
    # kubectl takes the first file's current context and kubernetes.core the last one's, so neither is assumed.
    name = target.context or (current.pop() if len(current) == 1 else "")
    if name not in names:
        missing = f"context '{name}'" if name else "single current context" if current else "current context"
        raise FleetError(
            f"{target.source} has no {missing}. "
            f"Set accel_context to one of: {', '.join(names) or '(it has none)'}.{suggestion(name, names)}"
        )
    return name


def _document(path: str) -> Any:
    check_size("The kubeconfig", path, 16)
    content: bytes | None = Path(path).read_bytes()
    if content and content.startswith(VAULT_HEADER):
        content = _decrypt(path) if _decrypt else None
    if content is None:
        raise FleetError(
            f"The kubeconfig {path} is encrypted, and no vault password of this run opens it. "
            "Give its password with --ask-vault-pass or --vault-password-file."
        )
    return parse(content, f"The kubeconfig {path}") or {}


def _entries(files: dict[str, Any], kind: str) -> dict[str, tuple[dict[str, Any], str]]:
    """The contexts, clusters or users by name, each with its file's folder. The first of a name wins."""
    found: dict[str, tuple[dict[str, Any], str]] = {}
    for path, document in files.items():
        folder = os.path.dirname(os.path.abspath(path))
        for entry in document.get(f"{kind}s") or []:
            found.setdefault(str(entry["name"]), (_anchored(entry.get(kind) or {}, folder), folder))
    return found


def _anchored(entry: dict[str, Any], folder: str) -> dict[str, Any]:
    """An entry without its empty keys, and with its paths made absolute."""
    result = {key: value for key, value in entry.items() if not is_unset(value)}
    result |= {key: os.path.join(folder, result[key]) for key in PATHS if key in result}
    # A bare name is looked up on the PATH.
    if "/" in result.get("exec", {}).get("command", ""):
        command = os.path.normpath(os.path.join(folder, result["exec"]["command"]))
        result["exec"] = {**result["exec"], "command": command}
    return result
