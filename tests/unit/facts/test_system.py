import json
import os
from pathlib import Path

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._facts.foreign import read_foreign
from ansible_collections.accel.fleet.plugins.module_utils._facts.gather import gather
from ansible_collections.accel.fleet.plugins.module_utils._host import Host

MINT = 'ID=linuxmint\nID_LIKE="ubuntu debian"\nVERSION_ID="22"\nVERSION_CODENAME=wilma\nUBUNTU_CODENAME=noble\n'
SAVED = {
    "plain": MINT,
    "crlf": MINT.replace("\n", "\r\n"),
    "byte-order-mark": "\ufeff" + MINT,
    "single-quotes": MINT.replace('"', "'"),
    "comments-and-blanks": "# ours\n\n" + MINT.replace("\n", "  # why\n"),
    "unpaired-quote": MINT.replace('"22"', '"22'),
    "latin-1": MINT.encode() + b'NAME="Caf\xe9"',
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_derivatives_os_release_however_it_was_saved(tree, text):
    system = tree.write({"/etc/os-release": text}).facts()["os"]
    found = [system[key] for key in ("id", "version", "family", "like", "codename")]
    assert found == ["linuxmint", "22", "debian", ["ubuntu", "debian"], "noble"]
    assert system["name"] in ("linuxmint", "Caf\ufffd")


def test_an_absolute_link_stays_beneath_the_root(tree):
    tree.write({"/usr/lib/os-release": "ID=sles\n"}).link("/etc/os-release", "/usr/lib/os-release")
    assert tree.facts()["os"]["family"] == "suse"


IMMUTABLE = {
    "bottlerocket": ({"/etc/os-release": "ID=bottlerocket"}, True),
    "talos": ({"/etc/os-release": "ID=talos"}, True),
    "rhcos": ({"/etc/os-release": "ID=rhcos"}, True),
    "newer-rhcos": ({"/etc/os-release": "ID=rhel\nVARIANT_ID=coreos"}, True),
    "ostree": ({"/etc/os-release": "ID=rhel", "/run/ostree-booted": ""}, True),
    "rhel": ({"/etc/os-release": "ID=rhel\nVARIANT_ID=server"}, False),
}


@pytest.mark.parametrize(("files", "expected"), IMMUTABLE.values(), ids=IMMUTABLE)
def test_immutable_systems(tree, files, expected):
    assert tree.write(files).facts()["os"]["immutable"] is expected


GUEST, METAL, ARM = "flags\t: fpu hypervisor", "flags\t: fpu vmx", "Features\t: fp"
EC2 = {"sys_vendor": "Amazon EC2"}
PLATFORMS = {
    "server": ({"sys_vendor": "Dell Inc."}, METAL, ("metal", True, None)),
    "server-with-an-unlucky-uuid": ({"sys_vendor": "HPE", "product_uuid": "ec2a"}, METAL, ("metal", True, None)),
    "guest-with-its-hosts-dmi": ({"sys_vendor": "Dell Inc.", "chassis_type": 1}, GUEST, ("vm", False, None)),
    "no-dmi": ({}, GUEST, ("vm", False, None)),
    "arm-guest": ({"sys_vendor": "QEMU"}, ARM, ("vm", False, None)),
    "hyper-v": ({"product_name": "Virtual Machine"}, GUEST, ("vm", False, None)),
    "aws": ({**EC2, "product_name": "p5.48xlarge"}, GUEST, ("aws", False, "p5.48xlarge")),
    "aws-metal": ({**EC2, "product_name": "g5g.metal"}, ARM, ("aws", True, "g5g.metal")),
    "aws-sized-metal": ({**EC2, "product_name": "c7i.metal-24xl"}, METAL, ("aws", True, "c7i.metal-24xl")),
    "aws-xen": ({"sys_vendor": "Xen", "product_name": "HVM domU", "product_uuid": "EC2A"}, GUEST, ("aws", False, None)),
    "gcp": ({"product_name": "Google Compute Engine"}, GUEST, ("gcp", False, None)),
    "azure": ({"chassis_asset_tag": "7783-7084-3265-9085-8269-3286-77"}, ARM, ("azure", False, None)),
    "oci-guest": ({"chassis_asset_tag": "OracleCloud.com", "sys_vendor": "QEMU"}, GUEST, ("oci", False, None)),
    "oci-metal": ({"chassis_asset_tag": "OracleCloud.com", "sys_vendor": "Oracle"}, METAL, ("oci", True, None)),
}


@pytest.mark.parametrize(("dmi", "cpuinfo", "expected"), PLATFORMS.values(), ids=PLATFORMS)
def test_platforms(tree, dmi, cpuinfo, expected):
    facts = tree.dmi(**dmi).write({"/proc/cpuinfo": cpuinfo}).facts()
    assert (facts["platform"], facts["bare_metal"], facts["instance_type"]) == expected


@pytest.mark.parametrize(
    ("path", "image"),
    [
        ("/etc/dgx-release", "dgx"),
        ("/opt/azurehpc/component_versions.txt", "azure-hpc"),
        ("/opt/aws/dlami/bin/init", "aws-dlami"),
        ("/etc/eks/nvidia-kmod-load.sh", "eks"),
        ("/etc/os-release", None),
    ],
)
def test_a_vendor_image_is_known_by_its_files_and_not_by_the_hardware(tree, path, image):
    assert tree.dmi(product_name="DGXH100").write({path: ""}).facts()["vendor_image"] == image


def test_processors_memory_and_identity(tree):
    facts = tree.dmi(product_uuid="AB-12").write(
        {
            "/proc/cpuinfo": "processor\t: 0\nvendor_id\t: AuthenticAMD\n\nprocessor\t: 1\n",
            "/proc/meminfo": "MemTotal:    1024 kB\nHugepagesize:     524288 kB\n",
            "/proc/sys/kernel/arch": "x86_64\n",
            "/sys/kernel/mm/hugepages/hugepages-524288kB/nr_hugepages": "0",
            "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages": "0",
            "/lib/modules/6.8.0-9-generic/modules.dep": "",
            "/lib/modules/6.8.0-51-generic/modules.dep": "",
        }
    ).facts()  # fmt: skip
    assert (facts["cpu"], facts["memory_kb"]) == ({"count": 2, "vendor": "amd"}, 1024)
    assert facts["hugepages"] == {"default_kb": 524288, "sizes_kb": [2048, 524288]}
    assert (facts["system_uuid"], facts["kernel"]) == ("ab-12", "6.8.0-51-generic")


def test_the_running_kernel():
    """A real procfs refuses reads that a plain file allows."""
    facts = gather(Host())
    assert facts["boot_id"] == Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    assert (facts["kernel"], facts["hostname"]) == (os.uname().release, os.uname().nodename)


SWITCH = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
LOCKED = {SWITCH: b"\6\0\0\0\1", "/sys/kernel/security/lockdown": "none [integrity] confidentiality\n"}
KEYED = {**LOCKED, "/var/lib/dkms/mok.pub": b"0\x82ours"}
MOK = "/sys/firmware/efi/mok-variables/MokListRT"
SECURE_BOOT = {
    "bios": ({}, (False, "none", False, False)),
    "off": ({SWITCH: b"\6\0\0\0\0"}, (False, "none", False, False)),
    "variables-not-mounted": ({"/sys/firmware/efi/systab": ""}, (None, "none", False, False)),
    "enforced-by-argument": ({"/sys/module/module/parameters/sig_enforce": "Y\n"}, (False, "none", True, False)),
    "key-not-enrolled": ({**KEYED, MOK: b"..0\x82theirs"}, (True, "integrity", True, False)),
    "key-enrolled": ({**KEYED, MOK: b"..0\x82theirs..0\x82ours"}, (True, "integrity", True, True)),
    "site-key": (
        {**KEYED, MOK: b"site", "/etc/dkms/framework.conf": 'mok_certificate="/k.der"', "/k.der": b"site"},
        (True, "integrity", True, True),
    ),
}


@pytest.mark.parametrize(("files", "expected"), SECURE_BOOT.values(), ids=SECURE_BOOT)
def test_secure_boot(tree, files, expected):
    assert tuple(tree.write(files).facts()["secure_boot"].values()) == expected


def as_a_user(function):
    """The function's result from a process without privileges."""
    if os.geteuid():
        return function()
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.setuid(65534)
            os.write(writer, json.dumps(function()).encode())
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    with open(reader) as pipe:
        return json.load(pipe)


def test_what_a_user_may_not_read_is_unknown_and_never_taken_as_empty(tree, monkeypatch):
    tree.dmi(product_uuid="ab").write({**KEYED, MOK: b"0\x82ours", "/etc/docker/daemon.json": "{}"})
    tree.device("0000:18:00.0", "10de:2901", "0302")
    tree.device("0000:05:00.0", "15b3:1021", "0207", vpd=b"SW_MNG")
    for name in ("product_uuid", "MokListRT", "vpd", "daemon.json"):
        next(tree.root.rglob(name)).chmod(0)
    # pytest's folders are private, so the user starts inside the tree.
    tree.root.chmod(0o755)
    monkeypatch.chdir(tree.root)
    host = Host(str(tree.root))
    host.root = "."

    def look():
        facts = gather(host)
        with pytest.raises(FleetError, match=r"daemon\.json.*become: true"):
            read_foreign(host, facts)
        return facts

    facts = as_a_user(look)
    assert facts["accelerators"][0]["model"] == "b200"
    assert (facts["system_uuid"], facts["nvlink_management_nics"]) == (None, None)
    assert facts["secure_boot"]["dkms_key_enrolled"] is None


@pytest.mark.parametrize(("platform", "left_alone"), [("azure", ["0000:01:00.0"]), ("hyper-v", [])])
def test_accelerated_networking_is_not_the_hosts_rdma_card(tree, platform, left_alone):
    tree.dmi(**PLATFORMS[platform][0])
    tree.device("0000:01:00.0", "15b3:101a", "0200")
    tree.device("0000:02:00.0", "15b3:101e", "0207")
    assert [device["address"] for device in tree.facts()["left_alone"]] == left_alone
