"""gres.conf from real captures of nvidia-smi, on made-up sockets."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._gpus.cards import read_cards
from ansible_collections.accel.fleet.plugins.module_utils._host import Host, Output
from ansible_collections.accel.fleet.plugins.module_utils._slurm import devices
from ansible_collections.accel.fleet.plugins.module_utils._slurm.client import NodeState

from tests.captures import SHARED
from tests.lab.guest.files import attributes, link, put

needs_captures = pytest.mark.skipif(not SHARED.exists(), reason="the real captures are absent")


class Captured(Host):
    """Answers nvidia-smi with a text for each first option."""

    def __init__(self, root, **answers):
        super().__init__(str(root))
        self.answers = answers

    def ask(self, *argv):
        return Output(0, self.answers.get(argv[1].strip("-"), ""), "")


def sample(path):
    return (SHARED / "samples" / path).read_text()


def node(sockets=2, cores=4):
    return NodeState("gpu", "gpu", "idle", str(sockets), str(cores), "(null)", "Unknown", "none")


def report(*minors):
    gpus = (
        f'<gpu id="00000000:{at + 1:02X}:00.0"><minor_number>{n}</minor_number></gpu>' for at, n in enumerate(minors)
    )
    return f"<nvidia_smi_log>{''.join(gpus)}</nvidia_smi_log>"


def gpus(count, vendor="nvidia", model="h100"):
    return [
        {"address": f"0000:{at + 1:02x}:00.0", "vendor": vendor, "model": model, "numa": at * 3 % 4}
        for at in range(count)
    ]


def sockets(root):
    """Two sockets of four cores with two threads each. Their processors interleave, and each has two NUMA nodes."""
    for cpu in range(16):
        folder = root / f"sys/devices/system/cpu/cpu{cpu}"
        attributes(folder, {"topology/physical_package_id": cpu % 2, "topology/core_id": cpu // 2 % 4})
        link(root / f"sys/devices/system/node/node{cpu % 2 * 2 + cpu // 4 % 2}/cpu{cpu}", folder)


@pytest.mark.parametrize(
    ("shape", "cores"),
    [((2, 4), ["0-3", "4-7"]), ((4, 2), ["0-3", "4-7"]), ((16, 1), [None, None]), ((1, 8), [None, None])],
)
def test_files_go_by_the_minor_number_and_cores_by_whole_sockets_as_slurm_counts_them(tmp_path, shape, cores):
    sockets(tmp_path)
    lines = devices.describe(Captured(tmp_path, q=report(3, 1)), gpus(2), node(*shape)).lines
    assert lines == [
        f"Name=gpu Type=h100 File=/dev/nvidia{minor}{f' Cores={each}' if each else ''} Flags=nvidia_gpu_env"
        for minor, each in zip((3, 1), cores, strict=True)
    ]


@needs_captures
@pytest.mark.parametrize(
    ("capture", "second"),
    [("aws-p3.16xlarge", "1,-1,2,1,0,2,0,0"), ("gce-8gpu-8nic", "18,-1,18,18,18,18,18,18"), ("aws-g5.48xlarge", None)],
)
def test_links_are_those_of_the_real_matrix(tmp_path, capture, second):
    host = Captured(tmp_path, q=report(*range(8)), topo=sample(f"nvidia-smi-topo/{capture}.txt"))
    lines = devices.describe(host, gpus(8), node()).lines
    assert (f" Links={second} " in lines[1]) if second else ("Links" not in "".join(lines))
    assert devices.same_devices(lines, devices.describe(host, gpus(8), node(), with_links=False).lines)


@needs_captures
def test_a_real_a100s_instances_have_the_files_of_its_minor_number(tmp_path):
    text = sample("nvidia-smi-xml/a100-sxm4-v12.xml")
    listing = "".join(f"|   0  MIG 1g.20gb    15    {number}    {2 * number - 6}:2 |\n" for number in range(3, 7))
    minors = (f"gpu1/gi{n}/access {138 + 9 * n}\ngpu1/gi{n}/ci0/access {139 + 9 * n}\n" for n in range(3, 7))
    put(tmp_path / "proc/driver/nvidia-caps/mig-minors", "".join(minors))
    address = text.split('<gpu id="0000')[1][:12].lower()
    gpu = {**gpus(1, model="a100")[0], "address": address}
    lines = devices.describe(Captured(tmp_path, q=text, mig=listing), [gpu], node()).lines
    files = "/dev/nvidia1,/dev/nvidia-caps/nvidia-cap165,/dev/nvidia-caps/nvidia-cap166"
    assert (len(lines), devices.cards_in(lines)) == (4, 1)
    assert lines[0] == f"Name=gpu Type=a100_1g.20gb MultipleFiles={files} Flags=nvidia_gpu_env"


@needs_captures
@pytest.mark.parametrize(
    ("name", "watts", "mhz", "mig"),
    [
        ("t4", (60, 70), 1590, None),
        ("l40s", (100, 350), 2520, None),
        ("a100", (100, 400), 1410, False),
        ("h100", (200, 700), 1980, False),
        ("b200", (200, 1000), 1965, False),
        ("gb200", (200, 1200), 2062, False),
    ],
)
def test_ranges_are_read_from_real_cards(tmp_path, name, watts, mhz, mig):
    text = sample(f"nvidia-smi-xml/qx-{name}.xml")
    address = text.split('<gpu id="0000')[1][:12].lower()
    (card,) = read_cards(Captured(tmp_path, q=text), "nvidia", [address])
    assert ((card.least_watts, card.most_watts), card.watts, card.most_mhz) == (watts, watts[1], mhz)
    assert (card.mig, card.ecc, card.compute_mode) == (mig, True, "default") and 0 < card.least_mhz < 600
    assert bool(card.domain) or name != "gb200"


def test_amd_and_gaudi_have_their_own_files_and_none_of_nvidias_variables(tmp_path):
    folder = tmp_path / "sys/bus/pci/devices/0000:01:00.0"
    attributes(folder, {"drm/card1/dev": "226:1", "drm/renderD129/dev": "226:129"})
    for name in ("accel5", "accel_controlD5"):
        link(tmp_path / f"sys/class/accel/{name}/device", folder)
    described = [
        devices.describe(Host(str(tmp_path)), gpus(1, *kind), node()).lines
        for kind in (("amd", "mi300x"), ("intel", "gaudi3"))
    ]
    assert described == [
        ["Name=gpu Type=mi300x File=/dev/dri/renderD129 Flags=amd_gpu_env"],
        ["Name=gpu Type=gaudi3 File=/dev/accel/accel5 Flags=no_gpu_env"],
    ]
