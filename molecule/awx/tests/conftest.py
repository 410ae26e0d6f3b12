import pytest

from tests.awx.launcher import Launcher
from tests.awx.server import Awx
from tests.lab.guest.files import load
from tests.lab.redfish import USERNAME, Chassis


@pytest.fixture(scope="session")
def chassis(lab, tmp_path_factory):
    rack = Chassis(tmp_path_factory.mktemp("chassis"), {"System1": lab.node("gpu-1").machine["system_uuid"]})
    yield rack
    rack.close()


@pytest.fixture(scope="session")
def secrets(lab, chassis):
    """What a person types into a credential of each type."""
    return {
        "kubeconfig": {"kubeconfig": lab.cluster.kubeconfig.read_text()},
        "NGC key": {"api_key": "nvapi-key-of-the-test"},
        "BMC": {"username": "monitor", "password": "of-the-test-{{ 6 * 7 }}'\"#"},
        "PCIe fabric": {"username": USERNAME, "password": chassis.password},
    }


@pytest.fixture(scope="session")
def launch(lab, secrets, tmp_path_factory):
    """An AWX that was set up as docs/automation.md says. Only a credential leads to the cluster."""
    awx = Awx()
    try:
        loaded = awx.load()
        assert loaded.rc == 0, loaded.out
        for name, inputs in secrets.items():
            kind = awx.one("credential_types", f"accel.fleet {name}")
            assert inputs.keys() == {field["id"] for field in kind["inputs"]["fields"]}
            awx.add("credentials", name=name, credential_type=kind["id"], inputs=inputs)
        loaded = awx.load(accel_awx_credentials=list(secrets))
        assert loaded.rc == 0, loaded.out
    finally:
        awx.close()
    inventory = load(lab.folder / "inventory.json")
    del inventory["cluster_lab"]["vars"]["accel_kubeconfig"]
    return Launcher(awx, inventory, tmp_path_factory.mktemp("jobs"))
