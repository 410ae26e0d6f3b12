"""What Ansible's own tools say of the installed collection."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.compat import package
from tests.compat.controllers import python
from tests.lab.cache import cache_folder

NODE_PYTHON = "3.8"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball")
    return package.install(package.tarball(folder), folder)


def contents(collection):
    listed = json.loads((collection / "FILES.json").read_text())["files"]
    return {entry["name"]: entry["chksum_sha256"] for entry in listed if entry["ftype"] == "file"}


def run(program, *arguments, cwd, **settings):
    done = package.run([package.TOOLS / program, *arguments], cwd, package.outside(**settings))
    assert done.rc == 0, done.out
    return done.out


def sanity_home():
    """A home in which ansible-test keeps its virtual environments, and takes pip from Python and not from the web."""
    from ansible_test._internal.host_configs import NativePythonConfig
    from ansible_test._internal.python_requirements import get_venv_packages

    home = cache_folder() / "sanity"
    pip = get_venv_packages(NativePythonConfig(version=NODE_PYTHON))["pip"]
    bootstrap = home / f".ansible/test/cache/get_pip_{pip.replace('.', '_')}.py"
    bootstrap.parent.mkdir(parents=True, exist_ok=True)
    bootstrap.write_text("import ensurepip\n\nensurepip.bootstrap()\n")
    for settings in (".config", ".pip"):
        if not (home / settings).is_symlink():
            (home / settings).symlink_to(Path.home() / settings)
    return home


def test_a_git_url_installs_the_same_files_as_the_tarball(installed, tmp_path):
    assert contents(package.install(package.git_url(tmp_path), tmp_path)) == contents(installed)


def test_nothing_but_the_product_is_shipped(installed):
    assert {name.split("/")[0] for name in contents(installed)} == {
        *("CHANGELOG.md", "LICENSE", "README.md", "bindep.txt", "requirements.txt", "site.yml"),
        *("docs", "extensions", "inventories", "meta", "playbooks", "plugins", "roles"),
    }
    assert not (installed / "inventories/lab").exists()


def test_antsibull_docs_lints_it_clean(installed):
    checks = ("--plugin-docs", "--validate-collection-refs=self", "--check-extra-docs-refs")
    path = f"{package.TOOLS}{os.pathsep}{os.environ['PATH']}"
    assert run("antsibull-docs", "lint-collection-docs", *checks, ".", cwd=installed, PATH=path) == ""


@pytest.mark.quick
@pytest.mark.parametrize("side", ["controller", "node"])
def test_ansible_test_sanity_passes(installed, side):
    own = f"{sys.version_info.major}.{sys.version_info.minor}"
    chosen = {"controller": ["--python", own], "node": ["--python", NODE_PYTHON, "--test=compile", "--test=import"]}
    path = os.pathsep.join([str(package.TOOLS), str(python(NODE_PYTHON).parent), os.environ["PATH"]])
    out = run("ansible-test", "sanity", *chosen[side], cwd=installed, HOME=sanity_home(), PATH=path)
    assert f'Running sanity test "import" on Python {chosen[side][1]}' in out
