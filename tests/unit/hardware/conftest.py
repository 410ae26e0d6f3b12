"""A server that is put together card by card beneath a scratch root, and what each part of the product makes of it."""

import json
import re
from types import SimpleNamespace

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.nodes import read_node
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.record import record_patch
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe.resolve import resolve, summary
from ansible_collections.accel.fleet.plugins.plugin_utils._rollout.status import host_record, node_record

from tests.unit.facts.conftest import Tree
from tests.unit.health.helpers import bus, port

PCI_IDS = "/usr/share/misc/pci.ids"


class Server(Tree):
    """Ubuntu 24.04 on bare metal. Card n sits at the address of GPU n in the health tests' nvidia-smi."""

    def __init__(self, root):
        super().__init__(root)
        self.slots = 0
        self.more_facts = {}
        self.write(
            {
                "/etc/os-release": "ID=ubuntu\nID_LIKE=debian\nVERSION_ID=24.04\n",
                "/proc/sys/kernel/osrelease": "6.8.0-51-generic\n",
                "/proc/sys/kernel/arch": "x86_64\n",
            }
        )

    def add(self, pci_id, pci_class="0302", count=1, override=None, **more):
        """Returns the last card's address."""
        for _card in range(count):
            address = f"0000:{bus(self.slots % 14) + self.slots // 14:02x}:00.0"
            folder = self.device(address, pci_id, pci_class, parents=[f"0000:00:{self.slots:02x}.0"], **more)
            (folder / "driver_override").write_text(f"{override or '(null)'}\n")
            self.slots += 1
        return address

    def add_rdma(self, pci_id, name, count=1, pci_class="0200", state="4: ACTIVE", layer="Ethernet", **more):
        for number in range(count):
            address = self.add(pci_id, pci_class, **more)
            self.write(port(f"{name}{number}", state=state, layer=layer, card=pci_id))
            self.link(f"/sys/class/infiniband/{name}{number}/device", f"../../../bus/pci/devices/{address}")
        return address

    def bind(self, address, driver):
        link = self.root / "sys/bus/pci/devices" / address / "driver"
        link.unlink(missing_ok=True)
        link.symlink_to(f"../drivers/{driver}")

    def set_up_with(self, packages, records, resources=()):
        """Leave the packages and the state file of a run that verified."""
        stanza = "Package: {}\nStatus: install ok installed\nVersion: {}\n\n"
        state = {
            "format": 1,
            "records": {key: {"kind": "packages", "scope": key.split(":")[1], **more} for key, more in records.items()},
            "commands": [], "restarts": {}, "reboots": {}, "verified": True, "rollback": None,
            "good": {"scopes": [], "resources": list(resources)},
        }  # fmt: skip
        self.write({"/var/lib/dpkg/status": "".join(stanza.format(*package) for package in packages.items())})
        self.write({"/var/lib/accel-fleet/state.json": json.dumps(state)})

    def facts(self):
        return {**super().facts(), **self.more_facts}

    def recipe(self, **variables):
        """The recipe, with its resources by id and its notes as one text."""
        resolved = resolve(self.facts(), Settings.parse({f"accel_{k}": v for k, v in variables.items()}))
        return {**resolved, **{r["id"]: r for r in resolved["resources"]}, "said": " ".join(resolved["notes"])}

    def refusal(self, **variables):
        with pytest.raises(FleetError) as caught:
            self.recipe(**variables)
        return str(caught.value)

    def result(self, **variables):
        """As much of a node module's result as the rollout reads of the hardware."""
        return {**summary(self.recipe(**variables)), "versions": {}, "ansible_facts": {"accel": self.facts()}}

    def raw_node(self, earlier=None, **variables):
        """Its Node with the record that a run leaves, over the Node from before that run."""
        record = host_record(self.facts(), self.result(**variables))
        entry = SimpleNamespace(record=record, state="verified", reason="", manages_rails=False)
        metadata = record_patch({"metadata": {}}, node_record(entry, earlier or {"metadata": {}}))["metadata"]
        return {"metadata": {"name": "gpu", **metadata}}

    def node(self, earlier=None, **variables):
        return read_node(self.raw_node(earlier, **variables))


@pytest.fixture
def server(tmp_path):
    return Server(tmp_path)


@pytest.fixture(scope="session")
def pci_names():
    """The PCI ID Project's names, by `vendor:device`."""
    try:
        with open(PCI_IDS, encoding="utf-8") as file:
            rows = re.findall(r"^(\t?)([0-9a-f]{4})  (.*)", file.read(), re.MULTILINE)
    except FileNotFoundError:
        pytest.skip(f"{PCI_IDS} is absent: install the package pci.ids")
    names, vendor = {}, None
    for indent, number, name in rows:
        if indent:
            names[f"{vendor}:{number}"] = name
        else:
            vendor = number
    return names
