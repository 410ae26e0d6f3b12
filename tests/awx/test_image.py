"""As much of the execution environment as shows without building it."""

import hashlib
import platform
import re
import tarfile

import pytest
import yaml

from tests.compat import package
from tests.lab import PROJECT
from tests.lab.cluster.tools import helm
from tests.lab.errors import must

PLATFORM = "linux-" + {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    folder = tmp_path_factory.mktemp("context")
    must(
        package.TOOLS / "ansible-builder", "create", "--context", folder, "--output-filename=Containerfile", cwd=PROJECT
    )
    return folder


@pytest.fixture
def release(context, tmp_path):
    """An archive in the layout and under the name of the release that the image installs."""
    (version,) = re.findall(r"^ARG HELM_VERSION=(\S+)", (context / "Containerfile").read_text(), re.MULTILINE)
    path = tmp_path / f"helm-{version}-{PLATFORM}.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=0, dereference=True) as archive:
        archive.add(helm(4), f"{PLATFORM}/helm")
    path.with_suffix(".gz.sha256").write_text(f"{hashlib.sha256(path.read_bytes()).hexdigest()}\n")
    return version, path


def install_helm(context, version, folder):
    (script,) = re.findall(r"^COPY (\S+install-helm.sh) ", (context / "Containerfile").read_text(), re.MULTILINE)
    return package.run(["sh", script, folder.as_uri(), version, folder], context, package.outside())


def test_the_build_context_has_every_list_of_dependencies(context):
    for name in ("requirements.txt", "bindep.txt"):
        assert (context / "_build" / name).read_text() == (PROJECT / name).read_text()
    collections = yaml.safe_load((context / "_build/requirements.yml").read_text())["collections"]
    declared = yaml.safe_load((PROJECT / "galaxy.yml").read_text())["dependencies"]
    assert {item["name"]: item["version"] for item in collections} == declared


def test_helm_is_installed_from_a_release_archive(context, release, tmp_path):
    done = install_helm(context, release[0], tmp_path)
    assert done.rc == 0, done.out
    assert must(tmp_path / "helm", "version", "--short").startswith("v4.")


def test_an_archive_that_differs_from_its_checksum_is_refused(context, release, tmp_path):
    with release[1].open("ab") as archive:
        archive.write(b"\0")
    done = install_helm(context, release[0], tmp_path)
    assert (done.rc, "does not match its checksum" in done.out, (tmp_path / "helm").exists()) == (1, True, False)
