import pytest
from ansible_collections.accel.fleet.plugins.module_utils._facts.gather import gather
from ansible_collections.accel.fleet.plugins.module_utils._host import Host

from tests.lab.pci_tree import add_device


class Tree:
    """A machine's files beneath a scratch root."""

    def __init__(self, root):
        self.root = root

    def write(self, files):
        for name, content in files.items():
            path = self.root / name.lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def link(self, name, target):
        path = self.root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)

    def dmi(self, **fields):
        return self.write({f"/sys/class/dmi/id/{name}": f"{value}\n" for name, value in fields.items()})

    def device(self, address, pci_id, pci_class, **more):
        return add_device(self.root, address, *pci_id.split(":"), pci_class, **more)

    def facts(self, engine=None):
        return gather(Host(str(self.root)), engine)


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path)
