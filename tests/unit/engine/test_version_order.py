"""Versions in each manager's own order, against the managers themselves."""

import itertools
import shutil
import subprocess

import pytest
from ansible_collections.accel.fleet.plugins.module_utils import _versions
from ansible_collections.accel.fleet.plugins.module_utils._engine import grub
from ansible_collections.accel.fleet.plugins.module_utils._host import Host

from tests.unit.engine.vendor import needs_apt, plan, publish

VERSIONS = [
    "1.18.0-1", "1.18.0~rc.6-1", "1.18.0~rc.10-1", "1.18.0~~-1", "1.18.0-1~22.04", "1.18.0-1ubuntu1",
    "1.18.0-1.el9", "1.18.0-10", "1.18.0-01", "1.18-1", "1.18.0.0-1", "1.18.0a-1",
    "1.18.0A-1", "1.18.0+dfsg-1", "1.18.a-1", "0:1.18.0-1", "1:1.0-1", "2:0.9-1",
    "10:0.1-1", "1.3.0~24.04-1", "5.14.0-570.el9+6", "5.14.0-570.5.1.el9+6",
]  # fmt: skip


def by_key(key, pairs):
    return [(key(one) > key(other)) - (key(one) < key(other)) for one, other in pairs]


@pytest.mark.skipif(not shutil.which("dpkg"), reason="needs dpkg")
def test_the_order_is_dpkgs():
    ranked = sorted([*VERSIONS, "1.18.0", "1.3.0~24.04", "1.18.0-0", "1.18.0-rc-1"], key=_versions.dpkg_order)
    neighbours = list(itertools.pairwise(ranked))
    for (one, other), ours in zip(neighbours, by_key(_versions.dpkg_order, neighbours), strict=True):
        subprocess.run(["dpkg", "--compare-versions", one, "lt" if ours else "eq", other], check=True)


@pytest.mark.skipif(not shutil.which("rpm"), reason="needs rpm, which the lab installs")
def test_the_order_is_rpms():
    pairs = list(itertools.combinations([*VERSIONS, "1.18.0^git1-1", "1.18.0^-1", "1_18_0-1"], 2))
    script = "".join(f'print(rpm.vercmp("{one}", "{other}") .. " ") ' for one, other in pairs)
    theirs = subprocess.check_output(["rpm", "--eval", f"%{{lua: {script}}}"], text=True)
    assert by_key(_versions.rpm_order, pairs) == [int(word) for word in theirs.split()]


@needs_apt
@pytest.mark.parametrize(
    ("offered", "expected"),
    [
        (["1.18.0~rc.6-1", "1.18.0-1", "1.17.8-1"], "1.18.0-1"),
        (["2.0-1", "1:1.5-1"], "1:1.5-1"),
        (["1.5-2", "1:1.5-1"], "1:1.5-1"),
        (["1.5-1~22.04", "1.5-1"], "1.5-1"),
    ],
    ids=["candidate", "epoch", "epoch-of-one-release", "backport"],
)
def test_the_newest_is_the_managers_newest(scratch, vendor, offered, expected):
    publish(vendor.folder, offered)
    assert [row["change"] for row in plan(scratch, vendor.url)["plan"] if row["name"] == "tool"] == [
        f"install {expected}"
    ]


def test_a_z_stream_kernel_is_newer_than_its_base(scratch):
    base, patched = "5.14.0-570.el9_6.x86_64", "5.14.0-570.5.1.el9_6.x86_64"
    for release in (base, patched):
        scratch.put(f"/boot/vmlinuz-{release}", "")
        scratch.put(f"/lib/modules/{release}/modules.dep", "")
    assert grub.installed_kernels(Host(str(scratch.root))) == [base, patched]
