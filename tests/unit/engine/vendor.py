"""A vendor's site on loopback, and a recipe that takes a package from it."""

import contextlib
import functools
import shutil
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from tests.lab.repos import deb
from tests.lab.repos.package import Package, Site
from tests.lab.repos.signing import key

needs_apt = pytest.mark.skipif(not shutil.which("apt-get") or not shutil.which("gpg"), reason="needs apt and gpg")


@contextlib.contextmanager
def served(folder):
    with HTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def public(owner):
    return (key(owner) / "public.asc").read_bytes()


def publish(folder, versions=("1.0-1",)):
    """An apt repository in x86_64/ with one package, and beside it the key of the lab's owner `cuda`."""
    packages = [Package("tool", version) for version in versions]
    deb.build(folder / "x86_64", Site("", "flat", "cuda", packages), packages)
    (folder / "vendor.pub").write_bytes(public("cuda"))


def plan(scratch, url, **recipe):
    """The real apt's plan for that package on a scratch root."""
    scratch.put("/var/lib/dpkg/status", "")
    repository = {"id": "vendor", "type": "repository", "url": f"{url}/x86_64/", "keys": [f"{url}/vendor.pub"]}
    packages = {"id": "tool", "type": "packages", "packages": ["tool"], "family": ["tool"]}
    return scratch.run(repository, packages, check=True, install=True, keep_rollback=False, **recipe)
