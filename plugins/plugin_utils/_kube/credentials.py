"""Log in to an API server as a kubeconfig's user: the headers and the TLS settings of its requests.

The kubernetes library's own loader prints a bad token, ignores impersonation, and goes on anonymously when a login
program fails. So tokens and login programs are handled here, and the library gets only the rest.
"""

from __future__ import annotations

import base64
import math
import re
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...module_utils._errors import FleetError
from .._base.inputs import check_size, trimmed
from .._base.nested import dig
from .._base.scratch import run_folder
from . import kubeconfig
from .kubeconfig import Context
from .target import Target

# A token is renewed this many seconds before it ends, but is always kept for SHORTEST_USE.
RENEWAL_MARGIN = 30
SHORTEST_USE = 10


@dataclass(frozen=True, repr=False)
class Login:
    """One reading of the credentials."""

    context: str
    server: str
    headers: list[tuple[str, str]]
    certificate: bytes
    # urllib3's pool, with the TLS settings and the proxy.
    pool: Any
    renew_at: float

    def same_credentials(self, other: Login) -> bool:
        return (self.headers, self.certificate) == (other.headers, other.certificate)


def log_in(target: Target) -> Login:
    """Read the target's credentials, and run its login program if it has one."""
    try:
        from kubernetes import client, config
    except ImportError:
        raise FleetError(
            "The Python library 'kubernetes' is missing on the control machine. Run: pip install -r requirements.txt"
        ) from None
    context = kubeconfig.read(target)
    try:
        return _log_in(target, context, client.Configuration())
    except config.ConfigException as error:
        cause = str(error).partition("{")[0].strip().rstrip(".")
    except OSError as error:
        cause = str(error.strerror or type(error).__name__)
    except FleetError:
        raise
    except Exception as error:  # An auth-provider's libraries raise errors of their own, which may quote a token.
        what = "its auth-provider failed" if "auth-provider" in context.user else "a value in it is malformed"
        cause = f"{what} ({type(error).__name__})"
    raise target.unusable(cause)


def _log_in(target: Target, context: Context, configuration: Any) -> Login:
    from kubernetes.client.rest import RESTClientObject
    from kubernetes.config import load_kube_config_from_dict

    user = {key: value for key, value in context.user.items() if key not in ("token", "tokenFile", "exec")}
    token, expiry = _stored_token(target, context.user), math.inf
    if not token and "exec" in context.user and "auth-provider" not in user:
        token, certificate_keys, expiry = _run_login_program(context)
        user |= certificate_keys
    if not re.fullmatch(r"[ -~]*", token):
        raise target.unusable("its token has characters that no token has, such as a line break")

    # Embedded keys become files. Ansible removes this folder, which a worker's own exit would not.
    load_kube_config_from_dict(
        replace(context, user={**user, "token": token} if token else user).as_kubeconfig(),
        client_configuration=configuration,
        persist_config=False,
        temp_file_path=str(run_folder()),
    )
    if "proxy-url" in context.cluster:  # Older releases of the library ignore it.
        configuration.proxy = context.cluster["proxy-url"]
    # Releases differ in the name under which they keep the header's value.
    authorization = [("Authorization", value) for value in set(configuration.api_key.values())]
    if "auth-provider" in user and not authorization:
        name = dig(user, "auth-provider", "name")
        raise target.unusable(f"its auth-provider {name} gives no token. Replace it with a login program under `exec`")
    headers = [*authorization, *_impersonation(target, user)]
    return Login(
        context.name,
        str(configuration.host).rstrip("/"),
        headers,
        Path(configuration.cert_file).read_bytes() if configuration.cert_file else b"",
        RESTClientObject(configuration).pool_manager,
        max(expiry - RENEWAL_MARGIN, time.time() + SHORTEST_USE),
    )


def _stored_token(target: Target, user: dict[str, Any]) -> str:
    """The user's token, or "". As in kubectl, a tokenFile that can be read wins over `token`."""
    token, path = trimmed(user.get("token", "")), user.get("tokenFile")
    if not path:
        return token
    check_size("The tokenFile", path, 1)
    try:
        token, cause = trimmed(Path(path).read_text("utf-8", "replace")) or token, "it is empty"
    except OSError as error:
        cause = str(error.strerror)
    if not token:
        raise target.unusable(f"its tokenFile {path} gives no token: {cause}")
    return token


def _run_login_program(context: Context) -> tuple[str, dict[str, str], float]:
    """Run the user's exec plugin. Returns its token, its certificate as a user's keys, and the time when they end."""
    from kubernetes.config import ConfigException
    from kubernetes.config.dateutil import parse_rfc3339
    from kubernetes.config.exec_provider import ExecProvider
    from kubernetes.config.kube_config import ConfigNode

    plugin = context.user["exec"]
    remedy = "Check that kubectl works with this kubeconfig, as the user who runs Ansible."
    provider = ExecProvider(ConfigNode("exec", plugin), context.folder, ConfigNode("cluster", dict(context.cluster)))
    try:
        status = provider.run()
        pem = {
            "client-certificate-data": status.get("clientCertificateData"),
            "client-key-data": status.get("clientKeyData"),
        }
        keys = {key: base64.b64encode(text.encode()).decode() for key, text in pem.items() if all(pem.values())}
        token, end = trimmed(status.get("token") or ""), status.get("expirationTimestamp")
        if token or keys:
            return token, keys, parse_rfc3339(end).timestamp() if end else math.inf
        cause = "gave neither a token nor a certificate with its key"
    except FileNotFoundError:
        cause = "was not found on the control machine"
        remedy = " ".join(str(plugin.get("installHint") or "Install it, or put it on the PATH.").split())
    except OSError as error:
        cause = f"cannot be run: {error.strerror}"
    except ConfigException as error:
        cause = f"failed: {' '.join(str(error).removeprefix('exec: ').split())[:500].rstrip('.')}"
    except (ValueError, TypeError, AttributeError):
        cause = "gave no ExecCredential"
    raise FleetError(f"The login program {plugin['command']} of the context '{context.name}' {cause}. {remedy}")


def _impersonation(target: Target, user: dict[str, Any]) -> list[tuple[str, str]]:
    """The headers for `as` and its kin."""
    lists = {
        "Impersonate-User": [user["as"]] if "as" in user else [],
        "Impersonate-Uid": [user["as-uid"]] if "as-uid" in user else [],
        "Impersonate-Group": user.get("as-groups", []),
    }
    for key, values in user.get("as-user-extra", {}).items():
        lists[f"Impersonate-Extra-{quote(key, safe='')}"] = values
    if not all(isinstance(values, list) for values in lists.values()):
        raise target.unusable("as-groups and each key of as-user-extra must hold a list")
    headers = [(name, str(value)) for name, values in lists.items() for value in values]
    if headers and "as" not in user:
        raise target.unusable("it has groups, a UID or extras to impersonate, but no `as`")
    if not all(value.isprintable() for _name, value in headers):
        raise target.unusable("a name to impersonate holds a control character")
    # Python sends a header's text as Latin-1, and the server reads UTF-8.
    return [(name, value.encode().decode("latin-1")) for name, value in headers]
