# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: progress
type: stdout
short_description: Show the nodes in work and the time left, and keep quiet about what is converged
description:
  - On a terminal it keeps a live line for each node in work, beneath a count and the time left. Elsewhere it prints
    plain lines.
  - A failure is told at once, with its cause first. The recap has only the hosts that changed or failed.
  - Plays that are not the collection's, and all plays under C(-v), look as they do with the default callback.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment:
  - ansible.builtin.default_callback
  - ansible.builtin.result_format_callback
requirements:
  - set as C(stdout_callback) in ansible.cfg, as it is in a clone
"""

from ..plugin_utils._ansible.progress import Progress


class CallbackModule(Progress):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "accel.fleet.progress"
