"""The helm program, and the kubernetes.core module that drives it."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from ...module_utils._engine.egress import with_system_roots
from ...module_utils._errors import FleetError
from ...module_utils._versions import numbers
from .._base.scratch import run_folder
from .._config.egress import Egress
from .._kube import kubeconfig
from .._kube.target import Target

RunModule = Callable[[str, dict[str, Any]], Mapping[str, Any]]

OLDEST_HELM = (3, 8)  # The first that reads OCI registries without a switch.
# The oldest kubernetes.core for each major version of Helm.
OLDEST_CORE = {3: (3, 0, 0), 4: (6, 4, 0)}
# Variables by which Helm or kubernetes.core would take another server or user than the API client has.
OTHER_LOGINS = ("HELM_KUBE", "K8S_AUTH_")


def check_pair(helm: str, core: str | None) -> None:
    install = "ansible-galaxy collection install --upgrade kubernetes.core"
    if core is None:
        raise FleetError(f"The collection kubernetes.core is not installed. Run: {install} (or: pip install ansible).")
    oldest = OLDEST_CORE.get(numbers(helm)[0]) if numbers(helm) >= OLDEST_HELM else None
    if oldest is None:
        raise FleetError(f"Helm {helm} is not supported. Install Helm 3.8 or later, or Helm 4.")
    if numbers(core) and numbers(core) < oldest:
        raise FleetError(
            f"Helm {helm} does not work with kubernetes.core {core}: it needs {'.'.join(map(str, oldest))} or later. "
            f"Run: {install}" + (", or point accel_helm at a Helm 3." if numbers(helm)[0] > 3 else ".")
        )


def core_version() -> str | None:
    """The version of the kubernetes.core that Ansible loads. Empty for a checkout, which states none."""
    try:
        folder = Path(next(iter(import_module("ansible_collections.kubernetes.core").__path__)))
    except ImportError:
        return None
    manifest = folder / "MANIFEST.json"
    return str(json.loads(manifest.read_bytes())["collection_info"]["version"]) if manifest.is_file() else ""


class Helm:
    def __init__(
        self,
        target: Target,
        run_module: RunModule,
        program: str | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._target = target
        self._run_module = run_module
        self._name = os.path.expanduser(program or "helm")
        given = {**os.environ, **(environment or {}), "KUBECONFIG": os.devnull}
        self._environment = {name: value for name, value in given.items() if not name.startswith(OTHER_LOGINS)}
        self._version = ""

    @cached_property
    def program(self) -> str:
        found = shutil.which(self._name, path=self._environment.get("PATH"))
        if not found:
            raise FleetError(
                f"Helm is missing on the control machine: no program '{self._name}' was found. "
                "Install Helm 3 or 4 (https://helm.sh/docs/intro/install/), or set accel_helm to its path."
            )
        return os.path.abspath(found)

    @property
    def version(self) -> str:
        """Helm's version. Raises as `check_version` does."""
        self.check_version()
        return self._version

    def check_version(self) -> None:
        """Refuse a Helm that is unsupported, or does not work with the installed kubernetes.core."""
        if not self._version:
            version = self._run(["version", "--short"], "tell its version").strip().partition("+")[0]
            check_pair(version, core_version())
            self._version = version

    def run(self, arguments: Sequence[str], purpose: str, values: Any = None, timeout: float = 300) -> str:
        """Run a Helm command against the cluster, and return its output.

        Values go on standard input, so that no file and no process list shows them.
        """
        self.check_version()
        given = [] if values is None else ["--values", "-"]
        with self._kubeconfig() as path:
            return self._run([*arguments, *given], purpose, json.dumps(values), timeout, {"KUBECONFIG": path})

    def download(self, arguments: Sequence[str], purpose: str, egress: Egress) -> None:
        """Run a Helm command that downloads from a chart repository.

        Only these commands get the site's proxy and CA. The API server is reached as its kubeconfig says.
        """
        self.check_version()
        with tempfile.NamedTemporaryFile("w", suffix=".pem") as bundle:
            bundle.write(with_system_roots(egress.ca) if egress.ca else "")
            bundle.flush()
            trust = {"SSL_CERT_FILE": bundle.name} if egress.ca else {}
            self._run(arguments, purpose, timeout=300, environment={**egress.environment(), **trust})

    def module(self, purpose: str, **arguments: Any) -> None:
        """Run kubernetes.core.helm."""
        self.check_version()
        given = {key: value for key, value in arguments.items() if value is not None}
        with self._kubeconfig() as path:
            result = self._run_module(
                "kubernetes.core.helm", {**given, "kubeconfig": path, "binary_path": self.program}
            )
        if result.get("failed"):
            raise FleetError(f"Helm could not {purpose}: {_error_text(result.get('stderr') or result.get('msg', ''))}")

    @contextmanager
    def _kubeconfig(self) -> Iterator[str]:
        """A private file with the target's one context.

        The user's own would not do: it may be encrypted, or be several files, and kubernetes.core moves it away from
        the files that it names.
        """
        with tempfile.NamedTemporaryFile("w", dir=run_folder()) as file:
            json.dump(kubeconfig.read(self._target).as_kubeconfig(), file, default=str)
            file.flush()
            yield file.name

    def _run(
        self,
        arguments: Sequence[str],
        purpose: str,
        stdin: str = "",
        timeout: float = 60,
        environment: Mapping[str, str] | None = None,
    ) -> str:
        try:
            done = subprocess.run(
                [self.program, *arguments],
                input=stdin,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env={**self._environment, **(environment or {})},
                timeout=timeout,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise FleetError(f"Helm could not {purpose} within {timeout:g} s.") from None
        except OSError as error:
            raise FleetError(f"{self.program} cannot be run: {error.strerror}. Check accel_helm.") from None
        if done.returncode:
            raise FleetError(f"Helm could not {purpose}: {_error_text(done.stderr)}")
        return done.stdout


def _error_text(stderr: str) -> str:
    """Helm's error, without the warnings before it and the advice after it."""
    text = stderr.partition("Error: ")[2] or stderr
    text = re.sub(r"://[^/@\s]+@", "://", text.partition("Use --debug")[0])
    return " ".join(text.split())[:1000].rstrip(".") + "."
