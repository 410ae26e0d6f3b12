"""The run's temporary folder on the control machine."""

from __future__ import annotations

from pathlib import Path

from ansible import constants


def run_folder() -> Path:
    """A folder that all forks of one ansible-playbook share, and that Ansible removes when it ends."""
    return Path(constants.DEFAULT_LOCAL_TMP)
