import subprocess

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine import grub
from ansible_collections.accel.fleet.plugins.module_utils._engine.step import Run
from ansible_collections.accel.fleet.plugins.module_utils._engine.values import ValueUndo
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.module_utils._state import State

ARGUMENTS = {"type": "kernel_arguments", "arguments": ["iommu=pt", "hugepagesz=2M hugepages=8192"]}
OURS = "iommu=pt hugepagesz=2M hugepages=8192"


def command_line(scratch):
    """What grub-mkconfig would make of the files: it has a shell read them in this order."""
    script = 'for f in "$0"/grub "$0"/grub.d/*.cfg; do [ -f "$f" ] && . "$f"; done; '
    script += "echo $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT"
    return subprocess.run(
        ["sh", "-c", script, scratch.root / "etc/default"], capture_output=True, text=True
    ).stdout.strip()


def test_a_providers_drop_in_survives_and_ours_appear_once(scratch):
    scratch.put(grub.DEFAULTS, 'GRUB_CMDLINE_LINUX="iommu=pt"\n')
    scratch.put(f"{grub.DROP_INS}/provider.cfg", 'GRUB_CMDLINE_LINUX_DEFAULT="consoleblank=0"\n')
    assert scratch.converges(ARGUMENTS)["needs"] == "reboot"
    assert command_line(scratch) == "iommu=pt consoleblank=0 hugepagesz=2M hugepages=8192"


@pytest.mark.parametrize("boot", ["grub.d", "grubby"])
def test_taking_the_arguments_away_writes_the_menu_anew(scratch, boot):
    scratch.put(grub.DEFAULTS, 'GRUB_CMDLINE_LINUX="quiet"\n')
    scratch.converges(ARGUMENTS, boot=boot)
    (undo,) = (change for change in scratch.remove(boot=boot)["plan"] if "grub" in change["name"])
    assert undo["change"].endswith("then run update-grub") and undo["needs"] == "reboot"


def test_arguments_that_the_kernel_already_has_need_no_reboot(scratch):
    scratch.put("/proc/cmdline", f"ro {OURS}\n")
    assert scratch.run(ARGUMENTS)["needs"] == "none"


def test_another_count_for_the_same_page_size_is_refused(scratch):
    scratch.put("/proc/cmdline", "ro hugepagesz=2M hugepages=100\n")
    with pytest.raises(FleetError, match="already boots with hugepagesz=2M hugepages=100"):
        scratch.run(ARGUMENTS)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('A=1\nGRUB_CMDLINE_LINUX="quiet" # why\nB=2', f'A=1\nGRUB_CMDLINE_LINUX="quiet {OURS}" # why\nB=2'),
        ("GRUB_CMDLINE_LINUX_DEFAULT=''\r\n", f"GRUB_CMDLINE_LINUX_DEFAULT='{OURS}'\r\n"),
        ("GRUB_CMDLINE_LINUX=quiet\n", f'GRUB_CMDLINE_LINUX="quiet {OURS}"\n'),
        ('\ufeffGRUB_CMDLINE_LINUX="iommu=pt"\n', f'\ufeffGRUB_CMDLINE_LINUX="{OURS}"\n'),
        ('#GRUB_CMDLINE_LINUX="x"', f'#GRUB_CMDLINE_LINUX="x"\nGRUB_CMDLINE_LINUX="{OURS}"\n'),
    ],
)
def test_the_defaults_file_keeps_every_other_byte(scratch, before, after):
    scratch.put(grub.DEFAULTS, before)
    scratch.converges(ARGUMENTS, boot="defaults")
    assert scratch.read(grub.DEFAULTS) == after
    scratch.remove()
    assert scratch.read(grub.DEFAULTS) == before


@pytest.mark.parametrize("comment", ["", f"# Once tried: {OURS}\n"])
def test_an_argument_that_the_profile_drops_leaves_the_defaults_file(scratch, comment):
    scratch.put(grub.DEFAULTS, comment + 'GRUB_CMDLINE_LINUX="quiet"\n')
    scratch.run(ARGUMENTS, boot="defaults")
    scratch.converges({**ARGUMENTS, "arguments": ["iommu=pt"]}, boot="defaults")
    assert command_line(scratch) == "quiet iommu=pt"


def test_the_real_ubuntu_cloud_files(shared, scratch):
    folder = shared / "samples/grub/ubuntu-cloud"
    for path in (folder / "grub", *folder.glob("grub.d/*")):
        scratch.put(f"/etc/default/{path.relative_to(folder)}", path.read_text())
    before = scratch.files()
    scratch.converges(ARGUMENTS)
    assert before.items() <= scratch.files().items()
    assert command_line(scratch) == f"console=tty1 console=ttyS0 {OURS}"


@pytest.mark.parametrize("name", ["grub.correct", "grub.correct_puppet"])
def test_the_real_rhel_files(shared, scratch, name):
    text = (shared / "samples/grub/rhel" / name).read_text()
    scratch.put(grub.DEFAULTS, text)
    before = command_line(scratch)
    scratch.converges(ARGUMENTS, boot="grubby")
    assert scratch.read(grub.DEFAULTS).replace(f" {OURS}", "") == text
    assert command_line(scratch) == f"{before} {OURS}"


def test_the_real_broken_file_is_refused_with_the_cause(shared, scratch):
    scratch.put(grub.DEFAULTS, (shared / "samples/grub/rhel/grub.wrong").read_text())
    with pytest.raises(FleetError, match=r"line 6: 'console=ttyS0.*outside the quotes"):
        scratch.run(ARGUMENTS, boot="grubby")


MENU = """function load_video {
  insmod all_video
}
menuentry 'Linux' --class os $menuentry_id_option 'simple' {
  linux /boot/vmlinuz-6.8.0-100-generic ro
}
submenu 'Advanced' $menuentry_id_option 'advanced' {
  menuentry 'Linux 100' $menuentry_id_option 'linux-6.8.0-100-generic' {
    linux /boot/vmlinuz-6.8.0-100-generic ro
  }
  menuentry 'Linux 99' $menuentry_id_option 'linux-6.8.0-99-generic' {
    linux /boot/vmlinuz-6.8.0-99-generic ro
  }
}
"""


@pytest.mark.parametrize(
    ("default", "environment", "patch"),
    [
        ("0", "", 100),
        ('"1>1"', "", 99),
        ("saved", "saved_entry=advanced>linux-6.8.0-99-generic", 99),
        ("saved", "", 100),
        ("0", "next_entry=1>1", 99),
    ],
)
def test_the_kernel_that_boots_next(scratch, default, environment, patch):
    for release in ("6.8.0-99-generic", "6.8.0-100-generic"):
        scratch.put(f"/boot/vmlinuz-{release}", "")
        scratch.put(f"/lib/modules/{release}/modules.dep", "")
    scratch.put("/boot/grub/grub.cfg", MENU)
    scratch.put("/boot/grub/grubenv", f"# GRUB Environment Block\n{environment}\n####")
    scratch.put(grub.DEFAULTS, f"GRUB_DEFAULT={default}\n")
    assert grub.next_kernel(Host(str(scratch.root))) == f"6.8.0-{patch}-generic"


def sysctl(**more):
    return {"type": "sysctl", "settings": {"vm.swappiness": "1", **more}, "optional": ["kernel.sched_*"]}


def test_an_absent_key_is_skipped_if_optional_and_refused_if_not(scratch):
    scratch.put("/proc/sys/vm/swappiness", "60\n")
    before = scratch.files()
    with pytest.raises(FleetError, match=r"no sysctl vm\.swapiness"):
        scratch.run(sysctl(**{"vm.swapiness": "1"}))
    assert scratch.files() == before
    result = scratch.converges(sysctl(**{"kernel.sched_latency_ns": "1000000"}))
    assert result["notes"] == ["Skipped the optional sysctl kernel.sched_latency_ns: this kernel lacks it."]
    assert scratch.read("/etc/sysctl.d/zz-accel-fleet-tuning.conf").splitlines()[1:] == ["vm.swappiness = 1"]
    assert scratch.read("/proc/sys/vm/swappiness") == "60\n"


def test_our_file_beats_a_cloud_images_and_a_later_one_is_named(scratch):
    scratch.put("/etc/sysctl.d/cloud-optimization.conf", "vm.swappiness = 60\n")
    assert scratch.converges(sysctl())["verified"]
    scratch.put("/usr/lib/sysctl.d/zzz.conf", "\ufeff-vm/swappiness=30\r\n")
    with pytest.raises(FleetError, match=r"/usr/lib/sysctl.d/zzz.conf sets vm.swappiness to 30"):
        scratch.run(sysctl())


def test_a_tuned_profile_that_wins_is_named(scratch):
    scratch.run(sysctl())
    scratch.put("/etc/tuned/active_profile", "site\n")
    scratch.put("/etc/tuned/site/tuned.conf", "[main]\ninclude=virtual-guest\n")
    scratch.put("/usr/lib/tuned/virtual-guest/tuned.conf", "[sysctl]\nvm.swappiness = 30\n")
    assert scratch.run(sysctl(), check=True)["verified"]
    scratch.put("/etc/tuned/tuned-main.conf", "reapply_sysctl = 0\n")
    assert "tuned profile virtual-guest sets vm.swappiness to 30" in scratch.run(sysctl(), check=True)["problems"][0]


@pytest.mark.parametrize(
    ("ours", "now", "after"),
    [
        ("1", "1", "before"),
        ("1", "10", "10"),
        ("never", "always [never]", "before"),
        ("never", "[always] never", "[always] never"),
    ],
)
def test_undo_sets_a_value_back_only_while_it_is_ours(scratch, ours, now, after):
    scratch.put("/sys/setting", f"{now}\n")
    files, running = Host(str(scratch.root)), Host(str(scratch.root))
    running.live, running.path, running.resolve = True, files.path, files.resolve
    run = Run(running, State(files), {})
    run.state.records["value:setting"] = {"value": ours, "before": {"/sys/setting": "before"}}
    ValueUndo(run, {"scope": "tuning"}, "setting").apply()
    assert scratch.read("/sys/setting") == f"{after}\n"


def test_a_blacklist_rebuilds_the_initramfs_and_needs_a_reboot(scratch):
    result = scratch.converges({"type": "kernel_module", "name": "nouveau", "blacklist": True})
    assert result["needs"] == "reboot"
    assert result["plan"][0]["change"] == "write, then run dracut -f"
    assert scratch.read("/etc/modprobe.d/accel-fleet-tuning.conf").endswith("\nblacklist nouveau\n")


@pytest.mark.parametrize("boot", ["grub.d", "defaults"])
def test_the_hosts_own_value_of_a_key_wins_unless_the_user_names_ours(scratch, boot):
    theirs = "pci=noaer,realloc=on iommu=off console=ttyS0"
    scratch.put(grub.DEFAULTS, f'GRUB_CMDLINE_LINUX_DEFAULT="{theirs}"\n')
    profile = {**ARGUMENTS, "arguments": ["pci=realloc=off", "iommu=pt", "init_on_alloc=0", "console=tty0"]}
    assert "Kept this host's iommu=off" in " ".join(scratch.converges(profile, boot=boot)["notes"])
    assert command_line(scratch) == f"{theirs} init_on_alloc=0 console=tty0"
    scratch.converges({**profile, "chosen": ["iommu=pt"]}, boot=boot)
    assert "iommu=pt" in command_line(scratch).split()
