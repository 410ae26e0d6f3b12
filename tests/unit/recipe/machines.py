"""Facts of made-up machines, in a line each."""

from ansible_collections.accel.fleet.plugins.module_utils._facts.system import describe_os

_RHEL = {"ID": "rhel", "ID_LIKE": "fedora"}
SYSTEMS = {
    "ubuntu-22.04": ({"ID": "ubuntu", "ID_LIKE": "debian", "VERSION_ID": "22.04"}, "5.15.0-130-generic"),
    "ubuntu-24.04": ({"ID": "ubuntu", "ID_LIKE": "debian", "VERSION_ID": "24.04"}, "6.8.0-51-generic"),
    "ubuntu-26.04": ({"ID": "ubuntu", "ID_LIKE": "debian", "VERSION_ID": "26.04"}, "7.0.0-14-generic"),
    "debian-12": ({"ID": "debian", "VERSION_ID": "12"}, "6.1.0-28-amd64"),
    "debian-13": ({"ID": "debian", "VERSION_ID": "13"}, "6.12.43+deb13-amd64"),
    "rhel-8": ({**_RHEL, "VERSION_ID": "8.10"}, "4.18.0-553.el8_10.x86_64"),
    "rhel-9": ({**_RHEL, "VERSION_ID": "9.6"}, "5.14.0-570.17.1.el9_6.x86_64"),
    "rhel-10": ({**_RHEL, "VERSION_ID": "10.0"}, "6.12.0-55.el10_0.x86_64"),
    "amazon-2023": ({"ID": "amzn", "ID_LIKE": "fedora", "VERSION_ID": "2023"}, "6.12.40-63.114.amzn2023.x86_64"),
    "sles-15": ({"ID": "sles", "ID_LIKE": "suse", "VERSION_ID": "15.7"}, "6.4.0-150700.51-default"),
    "azurelinux-3": ({"ID": "azurelinux", "VERSION_ID": "3.0"}, "6.6.96.2-1.azl3"),
}
COS = ({"ID": "cos", "VERSION_ID": "117"}, "6.6.56+")
CONNECTX = [{"address": "0000:19:00.0", "vendor": "mellanox", "model": "connectx-7", "bridges": ["0000:10:01.0"]}]
EFA = [{"address": "0000:19:00.0", "vendor": "amazon", "model": "efa"}]


def accelerator(model, **more):
    vendor = "intel" if model.startswith("gaudi") else "amd" if model.startswith("mi") else "nvidia"
    return {"address": "0000:18:00.0", "vendor": vendor, "model": model, **more}


def facts(system="ubuntu-24.04", model="h100", **more):
    """`system` is a name above, or os-release fields with a kernel."""
    fields, kernel = SYSTEMS[system] if isinstance(system, str) else system
    return {
        "os": describe_os(fields),
        "arch": "x86_64",
        "kernel": kernel,
        "platform": "metal",
        "bare_metal": True,
        "cpu": {"count": 160, "vendor": "intel"},
        "hugepages": {"default_kb": 2048, "sizes_kb": [2048, 1048576]},
        "accelerators": [accelerator(model)],
        "nics": [],
        **more,
    }
