"""Settings that keep a module from loading at the next boot."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine import grub
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError

AMDGPU = {"type": "kernel_module", "name": "amdgpu"}
THE_IMAGES = {"id": "driver_at_boot", "type": "probe", "probe": "next_boot", "module": "amdgpu"}
DROP_IN = "/etc/systemd/system/systemd-modules-load.service.d/accel-fleet-tuning.conf"
KERNEL = "6.8.0-51-generic"


def boots_with(scratch, arguments):
    scratch.put(f"/boot/vmlinuz-{KERNEL}", "")
    scratch.put(f"/lib/modules/{KERNEL}/modules.dep", "")
    scratch.put(
        "/boot/grub/grub.cfg", f"menuentry 'Linux' 'simple' {{\n\tlinux /boot/vmlinuz-{KERNEL} ro {arguments}\n}}\n"
    )


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("/etc/modprobe.d/blacklist.conf", "blacklist nouveau\nblacklist amdgpu\n"),
        ("/usr/lib/modprobe.d/azure.conf", "\ufeff\tblacklist  amdgpu # for the guest\r\n"),
        ("/usr/local/lib/modprobe.d/site.conf", "blacklist \\\n amdgpu"),
        ("/proc/cmdline", "ro modprobe.blacklist=nouveau,amdgpu quiet\n"),
        ("/proc/cmdline", "ro rd.driver.blacklist=amdgpu\n"),
        ("/etc/default/grub.d/50-site.cfg", 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX modprobe.blacklist=amdgpu"\n'),
    ],
)
def test_a_blacklisted_module_is_loaded_by_name_and_the_blacklist_is_named_and_kept(scratch, path, text):
    scratch.put(path, text)
    result = scratch.converges(AMDGPU)
    assert "ExecStartPre=-modprobe -a amdgpu\n" in (scratch.read(DROP_IN) or "")
    assert ("command line" if path == "/proc/cmdline" else path) in " ".join(result["notes"])
    assert result["needs"] == "none" and scratch.read(path) == text


def test_the_drop_in_keeps_the_modules_order_and_goes_with_the_blacklist(scratch):
    names = ["habanalabs_compat", "habanalabs", "habanalabs_cn"]
    modules = [{**AMDGPU, "id": name, "name": name} for name in names]
    blacklist = scratch.put("/etc/modprobe.d/site.conf", "blacklist habanalabs-cn\n")
    scratch.converges(*modules)
    assert scratch.read(DROP_IN).endswith(f" -a {' '.join(names)}\n")
    blacklist.unlink()
    assert scratch.converges(*modules)["needs"] == "none" and scratch.read(DROP_IN) is None


@pytest.mark.parametrize(
    "files",
    [
        {"/etc/modprobe.d/site.conf": "#blacklist amdgpu\nblacklist amdgpu_extra\noptions amdgpu noretry=0\n"},
        {"/etc/modprobe.d/site.conf.disabled": "blacklist amdgpu\n"},
        {"/usr/lib/modprobe.d/site.conf": "blacklist amdgpu\n", "/etc/modprobe.d/site.conf": ""},
        {"/etc/modprobe.d/site.conf": "install amdgpu /sbin/modprobe -i amdgpu\ninstall amdgpu /bin/false"},
        {"/etc/modprobe.d/accel-fleet-driver.conf": "blacklist amdgpu\n"},
        {
            "/etc/default/grub": 'GRUB_CMDLINE_LINUX_DEFAULT="module_blacklist=amdgpu"\n',
            "/etc/default/grub.d/50-cloudimg.cfg": 'GRUB_CMDLINE_LINUX_DEFAULT="console=ttyS0"\n',
        },
    ],
)
def test_what_has_no_effect_is_passed_over(scratch, files):
    for path, text in files.items():
        scratch.put(path, text)
    assert scratch.converges(AMDGPU)["notes"] == [] and scratch.read(DROP_IN) is None


@pytest.mark.parametrize(
    "line",
    ["install amdgpu /bin/false", "install amdgpu /usr/bin/true", "alias amdgpu off", "install amdgpu logger no"],
)
def test_a_line_that_stops_every_modprobe_is_refused_before_any_change(scratch, line):
    scratch.put("/etc/modprobe.d/hardening.conf", f"{line}\n")
    before = scratch.files()
    with pytest.raises(FleetError, match=f"`{line}` in /etc/modprobe.d/hardening.conf keeps the module amdgpu"):
        scratch.run(AMDGPU)
    assert scratch.files() == before


def test_a_blacklist_is_refused_where_nothing_could_load_the_module_by_name(scratch):
    scratch.put("/etc/modprobe.d/site.conf", "blacklist amdgpu\n")
    (scratch.put("/etc/systemd/system/x", "").parent / "systemd-modules-load.service").symlink_to("/dev/null")
    with pytest.raises(FleetError, match="is masked"):
        scratch.run(AMDGPU)


def test_the_next_command_line_counts_though_the_present_one_is_clean(scratch):
    scratch.put("/proc/cmdline", "ro\n")
    boots_with(scratch, "module_blacklist=amdgpu")
    with pytest.raises(FleetError, match=r"`module_blacklist=amdgpu` in /boot/grub/grub.cfg.*update the boot loader"):
        scratch.run(AMDGPU, check=True)


def test_a_ban_that_only_the_running_kernel_has_asks_for_a_reboot(scratch):
    scratch.put("/proc/cmdline", "ro module_blacklist=amdgpu\n")
    boots_with(scratch, "")
    assert scratch.run(AMDGPU)["needs"] == "reboot"


@pytest.mark.parametrize("module", [AMDGPU, THE_IMAGES])
def test_an_image_that_loads_the_module_late_itself_is_left_to_do_so(scratch, module):
    scratch.put("/sys/module/amdgpu/version", "6.14.14\n")
    scratch.put("/etc/modprobe.d/blacklist.conf", "blacklist amdgpu\n")
    scratch.put("/etc/systemd/system/multi-user.target.wants/late.service", "[Service]\nExecStart=/opt/late.sh\n")
    scratch.put("/opt/late.sh", "#!/bin/sh\nmodprobe -r hyperv_drm; sudo modprobe amdgpu noretry=0\n").chmod(0o755)
    result = scratch.run(module)
    assert result["verified"] and "late.service, which loads it" in " ".join(result["notes"])
    assert scratch.read(DROP_IN) is None


@pytest.mark.parametrize("script", ["", "# modprobe amdgpu", "modprobe -r amdgpu", "modprobe amdgpu_extra"])
def test_an_images_module_that_nothing_would_load_again_is_not_verified(scratch, script):
    scratch.put("/sys/module/amdgpu/version", "6.14.14\n")
    scratch.put("/etc/modprobe.d/blacklist.conf", "blacklist amdgpu\n")
    scratch.put("/etc/rc.local", f"#!/bin/sh\n{script}\n")
    with pytest.raises(FleetError, match=r"/etc/modprobe.d/blacklist.conf keeps.*driver_at_boot"):
        scratch.run(THE_IMAGES)


def test_a_module_that_the_site_does_without_is_only_named(scratch):
    scratch.put("/etc/modprobe.d/ethernet-only.conf", "blacklist mlx5_ib\n")
    result = scratch.run({**THE_IMAGES, "module": "mlx5_ib"})
    assert result["verified"] and "ethernet-only.conf keeps mlx5_ib from loading" in " ".join(result["notes"])


def test_a_ban_on_what_a_loaded_module_needs_counts_only_if_it_stops_every_modprobe(scratch):
    scratch.put("/sys/module/ib_core/holders/ib_uverbs", "")
    scratch.put("/sys/module/ib_uverbs/holders/amdgpu", "")
    scratch.put("/etc/modprobe.d/hardening.conf", "blacklist ib_core\n")
    assert scratch.run(AMDGPU)["notes"] == []
    scratch.put("/etc/modprobe.d/hardening.conf", "install ib_core /bin/true\n")
    with pytest.raises(FleetError, match=r"`install ib_core /bin/true` in .* keeps the module amdgpu"):
        scratch.run(AMDGPU)


def with_gpu(scratch):
    for name, value in {"vendor": "0x1002", "device": "0x74a1"}.items():
        scratch.put(f"/sys/bus/pci/devices/0000:18:00.0/{name}", f"{value}\n")
    return {"type": "probe", "probe": "bound", "driver": "amdgpu", "addresses": ["0000:18:00.0"]}


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("/etc/modprobe.d/vfio.conf", "options vfio-pci disable_vga=1 ids=8086:1521,1002:74A1\r\n"),
        ("/etc/modprobe.d/vfio.conf", 'options vfio_pci ids="1002:74a1:1002:74a1"\n'),
        ("/etc/default/grub", 'GRUB_CMDLINE_LINUX="iommu=pt vfio-pci.ids=1002:74a1"\n'),
        ("/etc/default/grub", "GRUB_CMDLINE_LINUX_DEFAULT=pci-stub.ids=1002:74a1\n"),
    ],
)
def test_a_setting_that_would_give_the_hosts_gpu_to_a_guest_is_named(scratch, path, text):
    scratch.put(path, text)
    (note,) = scratch.run(with_gpu(scratch))["notes"]
    assert path in note and "0000:18:00.0" in note and "next boot" in note


@pytest.mark.parametrize("text", ["options vfio-pci ids=1002:74a0\n", "# options vfio-pci ids=1002:74a1\n"])
def test_one_for_other_devices_is_not(scratch, text):
    scratch.put("/etc/modprobe.d/vfio.conf", text)
    assert scratch.run(with_gpu(scratch))["notes"] == []


def test_the_boot_menu_is_read_as_often_for_many_modules_as_for_one(scratch, monkeypatch):
    boots_with(scratch, "quiet")
    readings, menu = [], grub.menu
    monkeypatch.setattr(grub, "menu", lambda host: readings.append(host) or menu(host))

    def count(names):
        modules = [{**AMDGPU, "id": name, "name": name} for name in names]
        scratch.converges(*modules)
        readings.clear()
        scratch.run(*modules, check=True)
        return len(readings)

    assert count(["one"]) == count(["one", "two", "three"]) > 0
