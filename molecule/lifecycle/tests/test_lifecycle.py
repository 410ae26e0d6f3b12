"""One host's life. Each test starts where the last one ended."""

import re
from pathlib import Path

import pytest

OLD, NEW = "570.133.20", "580.178.04"
CONTAINERD = "/etc/containerd/config.toml"
# What package managers keep for themselves.
THEIRS = ("/var/lib/apt", "/var/cache/apt", "/var/lib/dpkg", "/etc/ld.so.cache")
# The daemons' users, which the vendor's packages add and leave.
THEIRS += ("/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow", "/etc/.pwd.lock")
# The toolkit's install script makes this file, and no script removes it.
THEIRS += ("/etc/nvidia-container-runtime/config.toml",)
HOOK = """
echo "$1" >> /var/log/hook.log
[ "$1" = resume ] || systemctl stop lab-job || true
"""


@pytest.fixture(scope="module")
def node(lab):
    return lab.node("solo")


@pytest.fixture(scope="module", autouse=True)
def bare(node):
    return {"files": node.snapshot(), "packages": node.packages(), "containerd": node.read(CONTAINERD)}


@pytest.fixture
def play(lab):
    def play(name, *arguments, rc=0, **variables):
        extra = [f"--extra-vars=accel_{key}={value}" for key, value in variables.items()]
        run = lab.playbook(name if name.endswith(".yml") else f"playbooks/{name}.yml", *arguments, *extra)
        assert run.rc == rc, run.out
        return run

    return play


def state(run):
    return re.search(r"^solo .* (verified|pending|failed)\b(?!=)", run.out, re.MULTILINE)[1]


def loaded(node):
    return node.state["driver"]


def test_the_operators_nic_driver_is_refused_under_the_management_link(node, play, bare):
    run = play("nodes", rc=2, rdma_owner="operator", driver_version=570)
    assert "management" in run.out and "accel_rdma_over_management_link" in run.out
    assert node.snapshot() == bare["files"]


def test_without_leave_nothing_reboots_or_reloads_and_the_host_is_pending(node, play):
    nic_driver = node.state["modules"]["mlx5_core"]
    run = play("nodes", reboot="never", driver_version=570)
    assert (state(run), node.boots) == ("pending", 1)
    assert "reboot pending: accel_reboot is never" in run.out
    assert (node.state["modules"]["mlx5_core"], node.unit_starts("openibd")) == (nic_driver, 0)


def test_the_role_works_alone(node, play):
    run = play(str(Path(__file__).parents[1] / "role.yml"), driver_version=570)
    assert f"state=verified driver={OLD}" in run.out
    assert (loaded(node), node.boots) == (OLD, 2)


def test_a_rerun_does_nothing_though_the_repository_has_moved_on(lab, node, play):
    def observed():
        reloads = node.out("systemctl show --property=UnitsLoadTimestampMonotonic")
        return node.snapshot(), node.boots, node.unit_starts("containerd"), reloads

    lab.mirror.publish()
    before, modules = observed(), len(node.module_runs())
    run = play("nodes", driver_version=570)
    assert (state(run), run.changed) == ("verified", {"solo": 0}) and len(node.module_runs()) - modules <= 1
    assert observed() == before


def test_a_restart_waits_while_a_job_uses_the_gpu(node, play, bare):
    node.write(CONTAINERD, bare["containerd"])
    node.out("systemctl restart containerd")
    node.hold_gpu()
    starts = node.unit_starts("containerd")
    assert re.search(rf"{CONTAINERD}.*\[restart\]", play("nodes", "--check").out)
    run = play("nodes")
    assert (state(run), node.unit_starts("containerd")) == ("pending", starts)
    assert "accelerators are in use" in run.out


def test_an_upgrade_runs_between_the_hooks(node, play, tmp_path):
    (tmp_path / "hook").write_text(HOOK)
    assert state(play("nodes", driver_version=580, drain_hook=tmp_path / "hook")) == "verified"
    assert (loaded(node), node.boots, node.read("/var/log/hook.log").split()) == (NEW, 3, ["drain", "resume"])


def test_rollback_installs_and_loads_the_earlier_version_without_the_repository(lab, node, play):
    lab.mirror.fail(status=None)
    try:
        assert state(play("rollback")) == "verified"
        assert play("rollback").changed == {"solo": 0}
    finally:
        lab.mirror.heal()
    assert (loaded(node), node.boots) == (OLD, 4)
    assert not [name for name, version in node.packages().items() if NEW in version]


def test_a_driver_replaced_behind_our_back_is_pending_on_every_run(node, play):
    names = [name for name, version in node.packages().items() if OLD in version]
    wanted = " ".join(f"{name}={version}" for name in names for version in offered(node, name, "570.172.08"))
    node.out(f"apt-get install -y --allow-change-held-packages {wanted}")
    assert "mismatch" in node.run("nvidia-smi").stdout
    for _ in range(2):
        run = play("nodes", reboot="never")
        assert state(run) == "pending" and "reboot pending" in run.out
        assert f"{OLD} -> 570.172.08" in run.out


def offered(node, name, version):
    node.out("rm -f /etc/apt/preferences.d/*accel*")
    if version not in node.out(f"apt-cache madison {name}"):
        node.out("apt-get update")
    return re.findall(rf"\| +(\S*{version}\S*) \|", node.out(f"apt-cache madison {name}"))[:1]


def test_no_reboot_into_a_kernel_without_the_modules(node, play):
    node.fault("build_fails", "6.8.0-52-generic")
    run = play("kernel", rc=2)
    node.clear_faults()
    assert "Bad return status for module build on kernel: 6.8.0-52-generic" in run.out
    assert node.state["kernel"] == "6.8.0-51-generic"
    node.reboot()
    assert node.state["kernel"] == "6.8.0-51-generic" and "H100" in node.out("nvidia-smi -L")


def test_the_kernel_playbook_brings_the_modules_along(node, play):
    assert state(play("kernel")) == "verified"
    assert node.state["kernel"] == "6.8.0-52-generic"
    assert "H100" in node.out("nvidia-smi -L")


def test_uninstall_leaves_the_bare_host_and_the_users_later_edit(node, play, bare):
    later = "# An administrator's own line.\n"
    node.write(CONTAINERD, later + node.read(CONTAINERD))
    run = play("uninstall")
    assert state(run) == "verified"
    assert node.read(CONTAINERD) == later + bare["containerd"]
    assert loaded(node) is None

    added = node.packages().keys() - bare["packages"].keys()
    # The firmware of the driver that an administrator installed by hand is theirs.
    assert [name for name in added if name not in run.out] == ["nvidia-firmware-570-570.172.08"]
    assert not [name for name in added if name.startswith(("nvidia-driver", "nvidia-fabric", "nvidia-container"))]

    files = node.snapshot()
    differing = {path for path in files.keys() | bare["files"].keys() if files.get(path) != bare["files"].get(path)}
    owned = set(node.out(f"dpkg-query --listfiles {' '.join(added)}").splitlines()) if added else set()
    # The new kernel stays.
    differing -= {"/boot/grub/grub.cfg", "/proc/sys/kernel/osrelease", *(p for p in differing if "6.8.0-52" in p)}
    assert {path for path in differing - owned if not path.startswith(THEIRS)} == {CONTAINERD}
    assert "iommu=pt" not in node.read("/boot/grub/grub.cfg") + node.read("/proc/cmdline")
