# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  state:
    description:
      - V(absent) restores the files and keys that we changed and removes the packages that we added.
      - It never autoremoves, and lists what is left over.
    type: str
    choices: [present, absent]
    default: present
  root:
    description: Read and write beneath this directory, and leave the running system alone.
    type: path
  service:
    description:
      - The managed Kubernetes service, one of V(auto), V(none), V(eks), V(gke), V(aks), V(oke) and V(openshift).
      - Overrides C(accel_service).
    type: str
  safe:
    description: Change only what harms no running work. The rest is downloaded, with what a rollback would need.
    type: bool
    default: false
  restart:
    description:
      - The host is drained, so restart the services whose configuration changed.
      - A service that does not come back gets its earlier files back.
    type: bool
    default: false
  recipe:
    description: Internal, so do not set it. The action plugin fills it in.
    type: dict
  contents:
    description: Internal, so do not set it. The action plugin fills it in.
    type: list
    elements: str
attributes:
  action:
    description: Gathers fresh facts and resolves the recipe on the controller, from them and the C(accel_) variables.
    support: full
  check_mode:
    description: Gives the exact plan, on a bare host too.
    support: full
  diff_mode:
    description: Shows our files whole, and only the changed lines of anyone else's.
    support: full
notes:
  - The module never reboots. It returns C(needs), and the role C(accel_node) acts once on the sum.
  - A host without accelerators is never changed, except by an undo or a rollback.
"""
