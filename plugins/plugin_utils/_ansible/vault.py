"""Ansible Vault: decrypt kubeconfigs with the run's passwords, and tell which values came out of a vault."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing import vault

from .._kube import kubeconfig

try:
    from ansible._internal._datatag._tags import Origin
except ImportError:  # Before ansible-core 2.19, a value has its place in `ansible_pos`.
    Origin = None

TEMPLATE = re.compile(r"(?s)\{\{.*?\}\}|\{%.*?%\}")


def open_kubeconfigs_with(loader: Any) -> None:
    """From now on, decrypt kubeconfigs with the passwords of this DataLoader."""

    def decrypt(path: str) -> bytes | None:
        try:
            copy = loader.get_real_file(path)
        except AnsibleError:
            return None
        try:
            return Path(copy).read_bytes()
        finally:
            loader.cleanup_tmp_file(copy)

    kubeconfig.decrypt_with(decrypt)


def vaulted_texts(names: Iterable[str], raw: Mapping[str, Any], template: Callable[[Any], Any]) -> list[str]:
    """The texts in these variables that come from a vault: an inline value or an encrypted file.

    Templating loses that trace. So this reads the variables as they were written, and follows the names that their
    templates mention. A text that a template makes of a vaulted one counts too.
    """
    texts: list[str] = []
    followed: dict[str, bool] = {}

    def follow(name: str) -> bool:
        if name not in followed and name in raw and name not in ("vars", "hostvars", "groups"):
            followed[name] = False  # A template may mention its own name.
            followed[name] = visit(raw[name], False)
        return followed.get(name, False)

    def visit(value: Any, in_vault: bool) -> bool:
        """Collect the value's secrets, and return whether it is one itself."""
        in_vault = in_vault or _is_vaulted(value)
        if isinstance(value, Mapping | list | tuple):
            for item in value.values() if isinstance(value, Mapping) else value:
                visit(item, in_vault)
            return False
        mentioned = re.findall(r"\w+", " ".join(TEMPLATE.findall(value))) if isinstance(value, str) else []
        sources = [name for name in mentioned if name == "unvault" or follow(name)]
        if in_vault or sources:
            # A value that can't be decrypted or templated is shown nowhere.
            with suppress(AnsibleError):
                result = template(value)
                if _is_inline(result) or (isinstance(result, str | int | float) and not isinstance(result, bool)):
                    texts.append(str(result))
                    return True
        return False

    for name in names:
        follow(name)
    return texts


def _is_vaulted(value: Any) -> bool:
    path = getattr(Origin.get_tag(value), "path", None) if Origin else getattr(value, "ansible_pos", [None])[0]
    return _is_inline(value) or bool(path and _is_encrypted_file(str(path)))


def _is_inline(value: Any) -> bool:
    if Origin:
        return vault.VaultHelper.get_ciphertext(value, with_tags=False) is not None
    return hasattr(type(value), "__ENCRYPTED__")


@cache
def _is_encrypted_file(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return bool(vault.is_encrypted_file(file))
