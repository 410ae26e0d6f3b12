"""The settings by which a site hides packages from dnf."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine.managers.dnf import Dnf
from ansible_collections.accel.fleet.plugins.module_utils._host import Host, Output

MAIN, REPO = "/etc/dnf/dnf.conf", "/etc/yum.repos.d/site.repo"


@pytest.mark.parametrize(
    ("path", "text", "named"),
    [
        (MAIN, "[main]\nexclude=kernel*\n", "exclude=kernel*"),
        (MAIN, "\ufeff[main]\r\nexcludepkgs = php*, kernel-devel\r\n", "excludepkgs=php* kernel-devel"),
        (MAIN, "[main]\nexclude=php*\n  kernel-devel-5.14*\n", "exclude=php* kernel-devel-5.14*"),
        (REPO, "[main]\nbaseurl=https://site.test/a%20b\nincludepkgs=bash\n", "includepkgs=bash"),
        (MAIN, '[main]\nexclude="kernel* php*"\n', "exclude=kernel* php*"),
        (MAIN, "[main]\n#exclude=kernel*\nexclude=kernel\n", None),
        (REPO, "[main]\nenabled=0\nexclude=kernel*\n", None),
        (REPO, "[main]\nincludepkgs=kernel*\n", None),
    ],
)
def test_the_setting_that_hides_a_package(scratch, path, text, named):
    scratch.put(path, text)
    assert Dnf(Host(str(scratch.root)), 0).filters("kernel-devel") == ([f"{named} in {path} [main]"] if named else [])


def test_a_hidden_dependency_is_traced_to_its_setting(scratch):
    scratch.put(MAIN, "[main]\nexclude=kernel*\n")
    said = "Error: \n  - package kernel-headers-5.14.0-570.17.1.el9_6.x86_64 is filtered out by exclude filtering\n"
    error = Dnf(Host(str(scratch.root)), 0).failure("resolve the packages", Output(1, "", said))
    assert f"exclude=kernel* in {MAIN} [main] hides kernel-headers." in str(error)
