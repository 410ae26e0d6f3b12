"""The table of accelerator vendors, and the series into which their chips fall."""

from __future__ import annotations

from dataclasses import dataclass

UP_TO_KEPLER, MAXWELL_TO_VOLTA = "up-to-kepler", "maxwell-to-volta"
TURING_TO_HOPPER, FROM_BLACKWELL = "turing-to-hopper", "from-blackwell"
BEFORE_GAUDI, FROM_GAUDI = "before-gaudi", "from-gaudi"
BEFORE_VEGA, VEGA, FROM_NAVI = "before-vega", "vega", "from-navi"
BEFORE_TURING = (UP_TO_KEPLER, MAXWELL_TO_VOLTA)


@dataclass(frozen=True)
class Vendor:
    name: str
    pci_vendor: str
    # The PCI classes in which a device that the table of models lacks is still an accelerator.
    pci_classes: tuple[str, ...]
    # Each series by its first device id, since vendors number their chips in blocks.
    series: dict[str, str]

    # On a host: its kernel module, a pattern for its device files under /dev, and its container toolkit's package.
    module: str
    device_files: str
    toolkit: str
    # Its files in _recipe/data, in the order in which they apply.
    recipes: tuple[str, ...]
    # The first numbers of its driver's versions, by which a mixed fleet's one accel_driver_version finds its vendor.
    # Where another vendor has them, it is range(0), and `version_setting` names a variable of its own.
    majors: range

    # In a cluster: the resource of one whole device, and a pattern for the start of any that its plugin offers.
    resource: str
    resource_prefixes: str
    # A pattern for every resource that stands for an accelerator or a part of one. It must suit Python and RE2.
    resource_pattern: str
    # The environment variable through which its runtime gives a container devices.
    visible_devices: str
    # Labels that say that a Node has its accelerators.
    labels: tuple[str, ...]
    # The label that says how many.
    count_label: str | None = None

    # The file in _health, without .py, whose `read` asks its tools. NVIDIA's checks are part of the checkup itself.
    health_reader: str | None = None
    # The setting, without `accel_`, that names its driver's version.
    version_setting: str = "driver_version"


_NFD = "feature.node.kubernetes.io/"
_ROWS = (
    Vendor(
        name="nvidia",
        pci_vendor="10de",
        pci_classes=("0300", "0302"),
        # The last driver is 470 up to Kepler and 580 up to Volta. The open module starts with Turing, and from
        # Blackwell on there is no other.
        series={"0000": UP_TO_KEPLER, "1340": MAXWELL_TO_VOLTA, "1e00": TURING_TO_HOPPER, "2900": FROM_BLACKWELL},
        module="nvidia",
        device_files=r"nvidia\d+",
        toolkit="nvidia-container-toolkit",
        recipes=("nvidia", "nvidia_packages"),
        majors=range(100, 100_000),
        resource="nvidia.com/gpu",
        resource_prefixes=r"nvidia\.com/(gpu|mig-)",
        resource_pattern="nvidia[.]com/(gpu([.].+)?|mig-.+)",
        visible_devices="NVIDIA_VISIBLE_DEVICES",
        labels=(
            "nvidia.com/gpu.present",
            f"{_NFD}pci-10de.present",
            f"{_NFD}pci-0300_10de.present",
            f"{_NFD}pci-0302_10de.present",
        ),
        count_label="nvidia.com/gpu.count",
    ),
    Vendor(
        name="intel",
        health_reader="gaudi",
        pci_vendor="1da3",
        pci_classes=("1200",),
        series={"0000": BEFORE_GAUDI, "1000": FROM_GAUDI},
        module="habanalabs",
        device_files=r"accel/accel\d+",
        toolkit="habanalabs-container-runtime",
        recipes=("gaudi",),
        majors=range(1, 2),
        resource="habana.ai/gaudi",
        resource_prefixes=r"habana\.ai/gaudi",
        resource_pattern="habana[.]ai/gaudi",
        visible_devices="HABANA_VISIBLE_DEVICES",
        labels=(f"{_NFD}pci-1da3.present", f"{_NFD}pci-1200_1da3.present"),
        count_label="habana.ai/device.count",
        version_setting="gaudi_version",
    ),
    Vendor(
        name="amd",
        health_reader="amd",
        pci_vendor="1002",
        # The VGA class is left out: it holds desktop cards and the display chips of server boards.
        pci_classes=("0380", "1200"),
        series={
            "0000": BEFORE_VEGA,
            "66a0": VEGA,
            "66b0": BEFORE_VEGA,
            "6860": VEGA,
            "6880": BEFORE_VEGA,
            "69a0": VEGA,
            "69b0": BEFORE_VEGA,
            "7310": FROM_NAVI,
            "7800": BEFORE_VEGA,
        },
        module="amdgpu",
        device_files="kfd",
        toolkit="amd-container-toolkit",
        recipes=("amd",),
        majors=range(5, 100),
        resource="amd.com/gpu",
        resource_prefixes=r"amd\.com/gpu",
        resource_pattern="amd[.]com/(gpu|[a-z]px_nps[0-9])",
        visible_devices="AMD_VISIBLE_DEVICES",
        # The PCI vendor alone would also match a Radeon that only drives a console.
        labels=(f"{_NFD}amd-gpu", f"{_NFD}amd-vgpu", f"{_NFD}pci-1200_1002.present", f"{_NFD}pci-0380_1002.present"),
        version_setting="amd_version",
    ),
)
VENDORS = {vendor.name: vendor for vendor in _ROWS}
