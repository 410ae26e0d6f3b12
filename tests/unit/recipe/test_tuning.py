import pytest

from tests.unit.recipe.machines import COS, facts

ARP = {
    f"net.ipv4.conf.{where}.arp_{what}": value
    for where in ("all", "default")
    for what, value in (("announce", "2"), ("ignore", "1"))
}
GB = {
    "fs.inotify.max_user_instances": "65535",
    "fs.inotify.max_user_watches": "524288",
    "kernel.threads-max": "16512444",
    "vm.min_free_kbytes": "65536",
    "vm.overcommit_memory": "1",
}
QUEUES = {
    "net.core.netdev_max_backlog": "10000",
    "net.ipv4.tcp_max_syn_backlog": "8192",
    "net.core.default_qdisc": "fq",
}
NET = {
    **QUEUES,
    "net.core.rmem_max": "536870912",
    "net.core.wmem_max": "536870912",
    "net.core.rmem_default": "134217728",
    "net.core.wmem_default": "134217728",
    "net.ipv4.tcp_rmem": "4096 87380 268435456",
    "net.ipv4.tcp_wmem": "4096 65536 268435456",
}
BBR = {"net.ipv4.tcp_congestion_control": "bbr"}
SWAP = {"vm.swappiness": "1"}
SCHED = {"kernel.sched_latency_ns": "1000000", "kernel.sched_min_granularity_ns": "100000"}
H100 = "init_on_alloc=0 iommu=pt pci=realloc=off"
GRACE = "init_on_alloc=0 iommu.passthrough=1 numa_balancing=disable earlycon default_hugepagesz=2M"
GRACE_PAGES = f"{GRACE} hugepagesz=2M hugepages=5128 hugepagesz=1G hugepages=2"
INFERENCE_PAGES = "hugepagesz=2M hugepages=8192"

PROFILES = [
    ("h100", None, "none", ARP, H100),
    ("h100", "inference", "none", ARP | SWAP | SCHED, f"{H100} {INFERENCE_PAGES}"),
    ("h100", "inference", "eks", ARP | SWAP, f"{H100} {INFERENCE_PAGES}"),
    ("h100", "inference", "aks", ARP | SWAP, f"{H100} {INFERENCE_PAGES}"),
    ("h100", "inference", "gke", ARP | SWAP, ""),
    ("h100", "multiNodeTraining", "none", ARP | NET | BBR, H100),
    ("h100", "multiNodeTraining", "oke", ARP | NET | BBR, H100),
    ("h100", "multiNodeTraining", "gke", ARP | NET, ""),
    ("gb200", None, "none", ARP | GB, GRACE_PAGES),
    ("gb200", "inference", "none", ARP | GB | SWAP, f"{GRACE} {INFERENCE_PAGES}"),
    ("gb200", "multiNodeTraining", "eks", ARP | GB | NET | BBR, GRACE_PAGES),
    ("gb200", "multiNodeTraining", "gke", ARP | GB | NET | {"vm.max_map_count": "262144"}, ""),
    ("gb300", "inference", "none", ARP | GB, GRACE_PAGES),
    ("gb300", "multiNodeTraining", "none", ARP | GB, GRACE_PAGES),
    ("a100", "inference", "eks", SWAP | BBR | QUEUES, ""),
    ("gaudi3", None, "none", {"vm.nr_hugepages": "17601"}, ""),
    ("mi300x", None, "none", {"kernel.numa_balancing": "0"}, "pci=realloc=off iommu=pt intel_iommu=on"),
]


@pytest.mark.parametrize(("model", "intent", "service", "sysctls", "arguments"), PROFILES)
def test_profiles(recipe, model, intent, service, sysctls, arguments):
    resolved = recipe(facts(model=model), intent=intent, service=service)
    assert resolved["tuning"]["settings"] == sysctls
    assert sorted(" ".join(resolved.get("boot", {}).get("arguments", [])).split()) == sorted(arguments.split())


def test_the_scheduler_keys_of_gb200_are_for_ubuntu_22_04_alone(recipe):
    assert SCHED.items() <= recipe(facts("ubuntu-22.04", "gb200"), intent="inference")["tuning"]["settings"].items()


@pytest.mark.parametrize("model", ["h100", "gb200", "gb300", "l4", "gaudi2", "mi300x"])
def test_no_profile_touches_the_console_or_acs(recipe, model):
    for intent in (None, "inference", "multiNodeTraining"):
        for service in ("none", "eks", "gke", "aks", "oke", "openshift"):
            boot = recipe(facts(model=model), intent=intent, service=service).get("boot", {})
            assert not [a for a in boot.get("arguments", []) if a.startswith(("console=", "isolcpus")) or "acs" in a]


def test_huge_page_sizes_and_limits_follow_the_machine(recipe):
    pages = {"default_kb": 524288, "sizes_kb": [2048, 524288, 16777216]}
    resolved = recipe(facts(model="gb200", hugepages=pages, engine={"name": "rke2", "unit": "rke2-server.service"}))
    assert [a for a in resolved["boot"]["arguments"] if a.startswith("hugepagesz")] == [
        "hugepagesz=2M hugepages=5128",
        "hugepagesz=512M hugepages=4",
    ]
    assert resolved["stack"]["unit"] == "rke2-server.service"
    asked = recipe(facts(hugepages=pages), kernel_arguments="hugepagesz=1G hugepages=2")
    assert "hugepagesz=1G" not in str(asked["boot"]["arguments"])
    assert "Skipped hugepagesz=1G hugepages=2: this kernel has no huge pages of that size." in asked["notes"]


def test_a_read_only_system_gets_sysctls_alone(recipe):
    assert recipe(facts(COS), intent="multiNodeTraining")["tuning"]["settings"] == ARP | NET


def test_the_users_layers_go_on_top_and_are_named(recipe):
    layer = {"name": "site", "when": {"model": "h100"}, "resources": {"tuning": {"settings": {"vm.dirty_ratio": 5}}}}
    resolved = recipe(
        facts(),
        intent="inference",
        layers=[layer, {"when": {"model": "l4"}, "resources": {"tuning": None}}],
        sysctls={"vm.swappiness": 10, "net.ipv4.conf.all.arp_ignore": None, "kernel.domainname": "{vendor}"},
        kernel_arguments=["iommu=off", "hugepagesz=2M", "hugepages=16"],
    )
    settings, origins = resolved["tuning"]["settings"], resolved["origins"]
    assert (settings["vm.dirty_ratio"], settings["vm.swappiness"], settings["kernel.domainname"]) == (
        "5",
        "10",
        "{vendor}",
    )
    assert "net.ipv4.conf.all.arp_ignore" not in settings
    assert resolved["boot"]["arguments"] == [
        "init_on_alloc=0",
        "iommu=off",
        "pci=realloc=off",
        "hugepagesz=2M hugepages=16",
    ]
    assert origins["tuning.settings.vm.dirty_ratio"] == "accel_layers: site"
    assert origins["tuning.settings.net.ipv4.conf.all.arp_announce"] == "tuning: NVIDIA's base"


def test_a_users_layer_chooses_by_traits_that_the_data_sets(recipe):
    layers = [{"name": "site", "when": {"system": "ubuntu", "release": "24.04"}, "set": {"profile": "vr200"}}]
    resolved = recipe(facts(model="unknown"), layers=layers)
    assert resolved["tuning"]["settings"] == ARP | GB
    assert resolved["origins"]["choices.profile"] == "accel_layers: site"
    assert recipe(facts("debian-12", "unknown"), layers=layers)["choices"]["profile"] == "generic"


def test_the_eks_parts_are_each_optional(recipe):
    machine = facts(platform="aws", kubelet={"present": True}, nics=[{"vendor": "amazon", "model": "efa"}])
    assert {"mac_policy", "ofi_libraries"} <= set(recipe(machine))
    assert not {"chrony", "kernel"} & set(recipe(machine))
    assert {"time_server", "kernel"} <= set(recipe(machine, aws_chrony=True, kernel="6.14.0-1018-aws"))
    assert "ofi_libraries" not in recipe(machine, aws_ofi=False)
    assert "rdma" not in recipe(machine, rdma_stack="none")


def test_huge_pages_may_not_take_the_whole_memory(refusal):
    assert "16384 MiB of this host's 16384 MiB" in refusal(facts(memory_kb=16 << 20), intent="inference")
