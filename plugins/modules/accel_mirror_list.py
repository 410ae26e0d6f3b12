#!/usr/bin/python
# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accel_mirror_list
short_description: (Internal) List the packages, keys, charts and images that a fleet needs
description:
  - The steps of the playbook C(mirror). They change no host and no cluster, and ask no package repository.
options:
  step:
    description:
      - V(host) resolves one host's recipe, and V(cluster) one cluster's operators.
      - V(write) adds up what those steps found in this run, and writes it to the folder
        C(mirror) under C(accel_report_dir). It fails if the list is not complete.
    type: str
    required: true
    choices: [host, cluster, write]
attributes:
  check_mode:
    description: Writes the files all the same, since they are its output and no part of the fleet.
    support: full
author: The accel.fleet maintainers (!UNKNOWN)
extends_documentation_fragment: accel.fleet.internal
"""

EXAMPLES = r"""
- name: See what this host would download
  accel.fleet.accel_mirror_list:
    step: host
  register: listed
"""

RETURN = r"""
needs:
  description: Its repositories, files, packages, charts, images and OLM operators, with notes and gaps.
  returned: for the steps V(host) and V(cluster)
  type: dict
path:
  description: The folder of the lists.
  returned: for the step V(write)
  type: str
counts:
  description: How many of each kind are listed.
  returned: for the step V(write)
  type: dict
"""
