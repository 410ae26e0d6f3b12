#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_runtime
short_description: Give the container engine the accelerator vendor's runtime
description:
  - Installs the vendor's container toolkit, adds its runtime to the engine, and keeps the CDI specification
    current.
  - In the engine's own files it changes its keys and keeps every other byte. The engine validates the result.
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.node
options:
  engine:
    description:
      - The container engine, one of V(containerd), V(docker), V(crio), V(podman), V(k3s), V(rke2) and V(microk8s).
      - Overrides C(accel_engine). By default it is the one that the kubelet uses.
    type: str
  version:
    description:
      - The toolkit's version. Overrides C(accel_toolkit_version).
      - Unset keeps what is installed.
    type: raw
  install:
    description: With V(false), configure only. Packages and repositories are neither added nor removed.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Set up the engine that the kubelet uses, and restart it
  accel.fleet.accel_runtime:
    restart: true

- name: Configure Docker in an image that has the toolkit
  accel.fleet.accel_runtime:
    root: /mnt/image
    engine: docker
    install: false
"""

RETURN = r"""
needs:
  description: What it takes for all changes to be in effect. In check mode, what the whole plan would take.
  returned: success
  type: str
  choices: [none, restart, reboot]
plan:
  description: Each change made or, in check mode, to be made.
  returned: success
  type: list
  elements: dict
  sample: [{component: runtime, type: cdi, name: /var/run/cdi/nvidia.yaml, change: generate, needs: none}]
verified:
  description: Whether nothing differs, nothing is pending and the live checks pass.
  returned: success
  type: bool
pending:
  description: What waits for a restart or a reboot. docs/nodes.md lists the further return values.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._node_module import run


def main() -> None:
    run("accel_runtime")


if __name__ == "__main__":
    main()
