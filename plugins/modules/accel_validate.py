#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_validate
short_description: Run smoke and bandwidth tests on a cluster's accelerator nodes
description:
  - Runs Kubernetes Jobs on the nodes whose accelerators are idle, and removes them afterwards.
  - Saves the result in C(accel_report_dir) for the report, and fails if it has any finding.
options:
  tests:
    description: The tests to run, of smoke, diag, nic, node, pairs, scale and soak. The smoke test always runs.
    type: raw
    default: [smoke, node, pairs, scale]
  nodes:
    description: Names of the Nodes to test. Empty means every accelerator node.
    type: raw
    default: []
  selector:
    description: A label selector that limits the Nodes.
    type: str
    default: ""
  namespace:
    description: An existing namespace for the Jobs. Empty means one that is made for the run and removed after it.
    type: str
    default: ""
  timeout:
    description: Seconds that each round of Jobs may take, pulling its image included.
    type: raw
    default: 900
  tolerance:
    description: By how many percent a bandwidth may be under its floor or its peers.
    type: raw
    default: 10
  floors:
    description: Floors in GB/s for each model, under the keys node and across. They replace the published ones.
    type: dict
    default: {}
  images:
    description: For each vendor, such as nvidia, any of image, smoke_image, diag_image and program.
    type: dict
    default: {}
  env:
    description: Environment variables for every rank, such as NCCL_IB_HCA.
    type: dict
    default: {}
  level:
    description: The level of the test diag.
    type: raw
    default: 3
  parameters:
    description: DCGM's parameters for diag and soak.
    type: raw
    default: []
  soak:
    description: How long the test soak loads the accelerators.
    type: raw
    default: 30m
  path:
    description: Folders that hold the tests' programs. Only hosts outside Kubernetes use it.
    type: raw
    default: []
  port:
    description: The first of three TCP ports on which the tests meet.
    type: raw
    default: 22022
  pod_spec:
    description: Merged last into the spec of each pod, for fields such as imagePullSecrets.
    type: dict
    default: {}
attributes:
  check_mode:
    description: Names the nodes that it would test, and runs nothing.
    support: full
author: The accel.fleet maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Test two nodes and the link between them
  accel.fleet.accel_validate:
    nodes: [gpu-1, gpu-2]
"""

RETURN = r"""
path:
  description: The JSON file with every figure and finding.
  returned: unless in check mode
  type: str
lines:
  description: The main figures, for the terminal.
  returned: success
  type: list
  elements: str
"""
