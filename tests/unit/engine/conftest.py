from types import SimpleNamespace

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine.converge import converge
from ansible_collections.accel.fleet.plugins.module_utils._host import Host, encode

from tests.unit.engine.vendor import served


class Scratch:
    """A scratch root, and the engine to run on it."""

    def __init__(self, root):
        self.root = root

    def put(self, path, text):
        target = self.root / path.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(encode(text))
        return target

    def read(self, path):
        return Host(str(self.root)).read(path)

    def files(self):
        return {str(p.relative_to(self.root)): p.read_bytes() for p in self.root.rglob("*") if p.is_file()}

    def run(self, *resources, check=False, boot="grub.d", **more):
        recipe = {
            "resources": [{"id": "tuning", "component": "tuning", **resource} for resource in resources],
            "scopes": ["tuning"],
            "system": {"packages": "apt", "boot": boot, "update_grub": ["update-grub"], "initramfs": ["dracut", "-f"]},
            "install": False,
            "kernel": "6.8.0-51-generic",
            "lock_seconds": 0,
            **more,
        }
        return converge(Host(str(self.root)), recipe, check_mode=check, safe=False, restart=False)

    def converges(self, *resources, **more):
        """Check mode, apply, check mode again and apply again. Returns the result of the first apply."""
        before = self.files()
        planned = self.run(*resources, check=True, **more)
        assert self.files() == before
        applied = self.run(*resources, **more)
        assert applied["changed"]
        assert (planned["plan"], planned["needs"]) == (applied["plan"], applied["needs"])
        after = self.files()
        assert not self.run(*resources, check=True, **more)["changed"]
        assert not self.run(*resources, **more)["changed"]
        assert self.files() == after
        return applied

    def remove(self, **more):
        return self.run(absent=True, scopes=["tuning/"], **more)


@pytest.fixture
def scratch(tmp_path):
    return Scratch(tmp_path)


@pytest.fixture
def vendor(tmp_path_factory, monkeypatch):
    """A `folder` that is served at `url`, over plain HTTP."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path_factory.mktemp("vendor")
    with served(folder) as url:
        yield SimpleNamespace(folder=folder, url=url)
