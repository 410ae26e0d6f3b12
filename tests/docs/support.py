"""Make docs/support.md from the recipe data and the labs' own files."""

import re
import sys

import yaml

from tests.lab import PROJECT

sys.path.insert(0, str(PROJECT / "collections"))

from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._facts.pci_ids import ACCELERATORS
from ansible_collections.accel.fleet.plugins.module_utils._hardware.models import MODELS
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe.resolve import resolve

from tests.lab.machines import machine
from tests.unit.recipe.machines import SYSTEMS, facts

PAGE = PROJECT / "docs" / "support.md"
BRANCHES = ("535", "570", "580", "595", "610", "620")
NVIDIA = {
    "V100, and Maxwell to Volta": ("v100", "x86_64"),
    "H100, and Turing to Hopper": ("h100", "x86_64"),
    "B200": ("b200", "x86_64"),
    "B300": ("b300", "x86_64"),
    "GH200, on arm64": ("gh200", "aarch64"),
    "GB200, on arm64": ("gb200", "aarch64"),
    "GB300, on arm64": ("gb300", "aarch64"),
}
OTHERS = {"Gaudi 2 and 3": "gaudi3", "AMD Instinct": "mi300x"}
# Any further vendor is shown by its last model.
_SHOWN = {"nvidia", *(MODELS[model].vendor for model in OTHERS.values())}
OTHERS |= {model.vendor: model.name for model in MODELS.values() if model.vendor not in _SHOWN}
INTRODUCTION = """# What has run on what

Generated from the recipe data by `make generate`; a test fails when it is out of date.

**Nothing has been installed on real accelerators.** Package names and addresses come from the vendors' sources, and the
lab's packages are stand-ins with those names. `make test-vm` builds Debian's real driver, with no GPU behind it.

[The lab's page](lab.md#what-is-real) says which of its parts are real. Each feature's page says what it has run on:

| Area | What has run |
|---|---|
| Hosts | [Detection](facts.md#what-has-run), [container engines](runtimes.md#what-has-run), \
[rails](rails.md#what-has-run), [the GPUs' settings](gpus.md#what-has-run), [Slurm](slurm.md#what-has-run) |
| Clusters | [Operators](operators.md#what-has-run), [clouds and OpenShift](clouds.md#what-has-run), \
[pools and queues](pools.md#what-has-run), [a PCIe chassis](fabric.md#what-has-run) |
| Faults | [Acceptance](accept.md#what-has-run), [health](health.md#what-has-run), [repair](repair.md#what-has-run) |
| Around a run | [Air gaps](air-gap.md#what-has-run), [AWX and events](automation.md#what-has-run), \
[credentials](credentials.md#what-has-run) |

The tables below are for each accelerator's driver on each system.

| Mark | Meaning |
|---|---|
| lab | A lab node with that accelerator converges, with the real apt, dnf or zypper. |
| lab* | The same, but the node is Debian under that system's os-release. |
| resolved | A test resolves the recipe; it has not been applied. |
| unconfirmed (n) | It resolves, and rests on something that no primary source confirms. |
| refused (n) | The run stops before any change, for that reason. |

The RHEL rows hold for Rocky, Alma, Oracle Linux (Red Hat compatible kernel) and other derivatives by `ID_LIKE`. COS,
Bottlerocket, Flatcar, RHCOS, Talos and the other [immutable systems](facts.md#system) get no package and take the
[cluster path](operators.md).

## Older hardware

A card that the id table lacks is placed by its id's range. Of this table, only a Pascal card beside an A40 has run in
the lab. An RDMA stack that is already installed is kept, with a note.

| Hardware | Outcome |
|---|---|
| Kepler and older | Refused, unless the driver is the image's. Beside newer GPUs, or as a display card, left alone |
| Maxwell, Pascal, Volta | The proprietary module up to branch 580, also beside Turing to Hopper |
| The same, beside a GPU that needs the open module | A display card is left alone, and a compute card is refused |
| Goya, Greco | Refused. Beside a Gaudi, left alone |
| The first Gaudi | Release 1.21, the last that lists it. A later one gets a note |
| MI25, MI50, MI60 | Set up, with a note that ROCm has dropped them |
| Radeon | A VGA-class card is not set up, and gets a note from Vega on |
| ConnectX-3, Connect-IB and older | The inbox stack. DOCA-OFED, and MLNX_OFED from 5.1 on, are refused |
| ConnectX-4, other than Lx | The inbox stack. DOCA-OFED after 2.9 is refused |
"""


def in_the_lab():
    """(system, model) of each node in a scenario that keeps the default branch."""
    found = set()
    for path in ("molecule/fleet/lab.yml", "tests/lab/labs/default.yml", "tests/hosts/kernels.yml"):
        for name, given in yaml.safe_load((PROJECT / path).read_text())["machines"].items():
            node = machine(name, **given)
            if node["gpu_slots"] and not node["vgpu"]:
                found.add((node["os"]["name"].replace("rocky", "rhel"), ACCELERATORS[node["gpu"]["id"]]))
    return found


def page():
    notes, lab = {}, in_the_lab()

    def note(text):
        return notes.setdefault(text, len(notes) + 1)

    def cell(system, model, arch="x86_64", branch=None):
        known = facts(system, model, arch=arch)
        try:
            recipe = resolve(known, Settings(driver_version=branch))
        except FleetError as error:
            general = re.sub(r"(?:, not for|,? and this host would get|, not \d).*?\.(?= [A-Z])", ".", str(error))
            return f"refused ({note(general)})"
        ran = (system, model) in lab and branch in (None, resolve(known, Settings())["choices"]["branch"])
        mark = ("lab" if system.startswith("debian") else "lab*") if ran else ""
        doubts = ", ".join(str(note(f"Unconfirmed: {what}.")) for what in recipe["unconfirmed"])
        return ", ".join(filter(None, (mark, doubts and f"unconfirmed ({doubts})"))) or "resolved"

    def table(title, columns, row):
        lines = [f"\n## {title}\n", f"| System | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
        return lines + [f"| {system} | {' | '.join(row(system))} |" for system in SYSTEMS]

    lines = [INTRODUCTION.rstrip()]
    for title, (model, arch) in NVIDIA.items():
        lines += table(title, BRANCHES, lambda system, m=model, a=arch: [cell(system, m, a, b) for b in BRANCHES])
    lines += table("Other vendors", OTHERS, lambda system: [cell(system, model) for model in OTHERS.values()])
    return "\n".join([*lines, "\n## Reasons\n", *(f"{number}. {text}" for text, number in notes.items())]) + "\n"
