from types import SimpleNamespace

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine.converge import converge
from ansible_collections.accel.fleet.plugins.module_utils._facts.gather import gather
from ansible_collections.accel.fleet.plugins.module_utils._host import Host, encode
from ansible_collections.accel.fleet.plugins.plugin_utils._base import scratch
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe.resolve import resolve, resolve_removal

from tests.lab import machines
from tests.lab.guest.files import link, put
from tests.lab.guest.trees import build_root, device_folder, interfaces

MANAGERS = {
    "netplan": {
        "/etc/netplan/50-cloud-init.yaml": "network: {ethernets: {eno1: {dhcp4: true}}}\n",
        "/usr/sbin/netplan": "",
    },
    "networkd": {"/etc/systemd/system/multi-user.target.wants/systemd-networkd.service": ""},
    "networkmanager": {"/etc/systemd/system/multi-user.target.wants/NetworkManager.service": ""},
    None: {},
}


class Image:
    """A scratch root with two GPUs and their cards, enp25s0np0 and enp41s0np0, and the way from variables to files."""

    def __init__(self, root, manager, **machine):
        self.root = root
        given = {"type": "hgx-h100", "gpus": 2, "nics": 2, "link_layer": "Ethernet", "network": "networkd", **machine}
        described = machines.machine("gpu-5", **given)
        build_root(root, described)
        for number, (name, nic) in enumerate(interfaces(described).items()):
            folder = device_folder(root, nic)
            put(folder / "net" / name / "address", f"b8:3f:d2:00:00:0{number}\n")
            link(root / "sys/class/net" / name, folder / "net" / name)
            link(root / f"sys/class/infiniband/mlx5_{number}/device", folder)
            put(root / f"sys/class/infiniband/mlx5_{number}/ports/1/link_layer", described["link_layer"])
            for key in ("arp_ignore", "arp_announce", "arp_filter", "rp_filter", "accept_local"):
                put(root / "proc/sys/net/ipv4/conf" / name / key, "0\n")
        for path, text in MANAGERS[manager].items():
            put(root / path[1:], text, 0o755)

    def put(self, path, text):
        put(self.root / path[1:], encode(text))

    def read(self, path):
        return Host(str(self.root)).read(path)

    def files(self):
        return {path: path.is_file() and path.read_bytes() for path in (self.root / "etc").rglob("*")}

    def facts(self):
        return gather(Host(str(self.root)))

    def recipe(self, rails, **variables):
        return resolve(
            self.facts(), Settings.parse({"accel_rails": rails, **variables}), components=["rails"], host="gpu-5"
        )

    def run(self, rails, check=False, **variables):
        return self._converge(self.recipe(rails, **variables), check=check)

    def uninstall(self):
        return self._converge({**resolve_removal(self.facts(), Settings()), "absent": True})

    def _converge(self, recipe, check=False):
        wire = {**recipe, "install": False, "kernel": "6.8.0", "lock_seconds": 0}
        return converge(Host(str(self.root)), wire, check_mode=check, safe=False, restart=False)


@pytest.fixture
def image(tmp_path):
    return lambda manager="networkd", **machine: Image(tmp_path, manager, **machine)


@pytest.fixture(autouse=True)
def own_ledger(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(scratch, "constants", SimpleNamespace(DEFAULT_LOCAL_TMP=str(tmp_path_factory.mktemp("run"))))
